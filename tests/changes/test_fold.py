from hypothesis import given
from hypothesis import strategies as st

from tests.support.decoding import decode, in_table
from tests.support.records import delete, insert, move, record, truncate, update
from trailfold.changes.batch import Batch
from trailfold.changes.change import Table
from trailfold.changes.position import NOWHERE, floor_of, parse_position, pos_of
from trailfold.changes.state import RowState
from trailfold.local.file_writer import json_chunk

integers = st.integers(-(10**40), 10**40) | st.integers(-20, 20)


@given(integers, integers)
def test_positions_sort_as_integers_of_any_length(a, b):
    first, second = parse_position(f"{a:023}"), parse_position(str(b))
    assert (first < second, first == second) == (a < b, a == b)
    assert (first < floor_of(second)) == (a < b)
    assert int(pos_of(first)) == a


@st.composite
def states(draw):
    """A column's value follows from its position, as it does in any one log."""
    floor = draw(st.integers(0, 8))
    at = draw(st.dictionaries(st.sampled_from("abc"), st.integers(floor, 9)))
    base = parse_position(str(draw(st.integers(0, 9))))
    positions = {column: parse_position(str(pos)) for column, pos in at.items()}
    return RowState(
        floor_of(parse_position(str(floor))) if floor else NOWHERE,
        {column: f"{column}{pos}" for column, pos in at.items()},
        base,
        {column: position for column, position in positions.items() if position != base},
    )


def meaning(state):
    return state.floor, {c: (value, state.position(c)) for c, value in state.values.items()}


def joined(first, second):
    result = first.above(NOWHERE)
    result.join(second)
    return result


@given(states(), states(), states())
def test_the_join_is_commutative_associative_and_idempotent(a, b, c):
    assert meaning(joined(a, b)) == meaning(joined(b, a))
    assert meaning(joined(joined(a, b), c)) == meaning(joined(a, joined(b, c)))
    assert meaning(joined(a, a)) == meaning(a)


@given(states(), states())
def test_the_join_says_whether_it_changed_anything_and_leaves_the_other_alone(a, b):
    before_a, before_b = meaning(a), meaning(b)
    assert a.join(b) == (meaning(a) != before_a)
    assert meaning(b) == before_b


def fold(*chunks):
    batch = Batch(Table("S.T", ()))
    for number, records in enumerate(chunks):
        for change in decode(json_chunk(in_table(*records))):
            batch.fold(f"chunk-{number}", change.table, [change])
    return batch


def rows(batch):
    states = {key: state.above(batch.truncated) for key, state in batch.rows.items()}
    return {key: state.values for key, state in states.items() if state.values}


keys = st.integers(1, 3)
values = st.none() | st.integers(0, 5)


@given(st.lists(st.tuples(st.sampled_from("IUUDMT"), keys, keys, values), min_size=1), st.randoms())
def test_any_order_and_repetition_folds_to_what_the_log_does_in_order(steps, chance):
    table, log = {}, []
    for pos, (op, key, other, value) in enumerate(steps, start=1):
        if op == "T":
            table.clear()
            log.append(truncate(pos))
        elif key not in table:
            table[key] = {"A": value, "B": pos}
            log.append(insert(pos, key, **table[key]))
        elif op == "D":
            del table[key]
            log.append(delete(pos, key))
        elif op == "M" and other not in table:
            table[other] = table.pop(key)
            log.append(move(pos, key, other, **table[other]))
        else:
            table[key]["AB"[other % 2]] = value
            log.append(update(pos, key, **{"AB"[other % 2]: value}))
    deliveries = [[change] for change in log + chance.sample(log, len(log) // 2)]
    chance.shuffle(deliveries)

    batch = fold(*deliveries)

    assert rows(batch) == {str(key): {"ID": key, **row} for key, row in table.items()}
    assert batch.dead_letters() == []


def test_the_key_comes_from_whichever_image_has_it():
    batch = fold(
        [
            record("U", 1, before={}, after={"ID": 1, "A": 1}),
            record("U", 2, before={"ID": 2}, after={"A": 2}),
            record("D", 3, after={"ID": 1}),
        ]
    )
    assert rows(batch) == {"2": {"ID": 2, "A": 2}}


def test_a_key_change_takes_unchanged_columns_from_its_before_image():
    batch = fold([record("U", 5, {"ID": 1, "A": "kept", "B": "old"}, {"ID": 2, "B": "new"})])
    assert rows(batch) == {"2": {"ID": 2, "A": "kept", "B": "new"}}


def test_a_change_without_its_key_is_a_dead_letter_that_names_its_place():
    batch = fold([insert(1, 1)], [insert(2, 2), record("U", 3, after={"A": 1})])
    [letter] = batch.dead_letters()
    assert (letter.chunk, int(letter.position), letter.row.values) == ("chunk-1", 3, {"A": 1})
    assert "'ID'" in letter.reason
    assert set(rows(batch)) == {"1", "2"}


def test_two_rows_under_one_key_are_told_by_their_images():
    [letter] = fold([move(1, 1, 2, A="first"), move(2, 2, 3, A="second")]).dead_letters()
    assert (letter.key, letter.row.values) == ("2", {"ID": 2, "A": "first"})


def test_two_rows_under_one_key_are_noticed_whatever_other_chunks_came_first():
    batch = fold([update(9, 2, A="later")], [move(1, 1, 2, A="first"), move(2, 2, 3, A="second")])
    assert [letter.key for letter in batch.dead_letters()] == ["2"]


def test_a_change_with_no_values_at_all_is_a_dead_letter():
    [letter] = fold([insert(1, 1), record("D", 2, before={})]).dead_letters()
    assert int(letter.position) == 2


def test_two_identical_rows_under_one_key_are_told_by_the_chunks_own_history():
    batch = fold([insert(1, 1, A=0), insert(2, 2, A=0), move(3, 1, 2, A=0), move(4, 2, 3, A=0)])
    assert [letter.key for letter in batch.dead_letters()] == ["2"]


def test_two_rows_under_one_key_are_noticed_in_a_flat_layout():
    def flat(pos, old, new, value):
        return record("D", pos, before={"ID": old, "A": value}), insert(pos, new, A=value)

    batch = fold([*flat(1, 1, 2, "first"), *flat(2, 2, 3, "second")])
    assert [letter.key for letter in batch.dead_letters()] == ["2"]


def test_one_row_that_moves_twice_is_ordinary_however_often_it_is_delivered():
    chunk = [insert(1, 1, A=1), move(2, 1, 2, A=1), update(3, 2, A=5), move(4, 2, 3, A=5)]
    batch = fold(chunk, chunk)
    assert (rows(batch), batch.dead_letters()) == ({"3": {"ID": 3, "A": 5}}, [])
