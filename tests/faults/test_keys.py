"""Keys that change, look alike or are spelt in several ways."""

from decimal import Decimal

import pytest

from tests.support.records import delete, insert, move, record, update


@pytest.mark.parametrize("order", [list, reversed], ids=["in order", "key change first"])
def test_a_key_change_that_lacks_a_column_lands_and_is_listed(site, order):
    site.deliver(*order([[insert(1, 1, A=1, B=2)], [move(2, 1, 2, A=1)]]))
    site.assert_holds({"ID": 2, "A": 1})
    [letter] = site.letters()
    assert (letter["key"], int(letter["position"])) == ("2", 2)
    assert "without B" in letter["reason"]


def test_a_row_that_moves_onto_a_key_still_in_use_is_not_lost_in_silence(site):
    site.deliver([insert(1, 1, A="first"), insert(2, 2, A="second")])
    site.deliver([move(3, 1, 2, A="first"), move(4, 2, 3, A="second")])
    site.assert_holds({"ID": 3, "A": "second"})
    [letter] = site.letters()
    assert (letter["key"], letter["row"]["values"]) == ("2", {"ID": 2, "A": "first"})


@pytest.mark.parametrize("before", [{"before": {}}, {}], ids=["empty", "absent"])
def test_the_after_image_gives_the_key_where_the_before_image_cannot(both, before):
    changes = [update(3, 1, A=3), record("D", 4, after={"ID": 2})]
    bare = [{name: v for name, v in change.items() if name != "before"} for change in changes]
    both.deliver([insert(1, 1, A=1, B=1), insert(2, 2)], [change | before for change in bare])
    both.assert_holds({"ID": 1, "A": 3, "B": 1})
    assert both.letters() == []


def test_composite_keys_that_look_alike_are_distinct_rows(both):
    keys = [("1", "23"), ("12", "3"), ("a_b", "c"), ("a", "b_c"), ("a", None), ("a", "~null")]

    def chunk(op, start):
        return [
            record(op, start + n, after={"A": a, "B": b, "N": start + n}, primary_keys=["A", "B"])
            for n, (a, b) in enumerate(keys)
        ]

    both.deliver(chunk("I", 10), chunk("U", 20))
    both.assert_holds(*(change["after"] for change in chunk("U", 20)))


def test_keys_too_long_for_an_id_land_beside_the_others(both):
    keys = ["a", "k" * 600, "k" * 601, "é" * 300, "", None]
    both.deliver([insert(n, key, A=1) for n, key in enumerate(keys, start=1)])
    both.deliver([update(9, "k" * 601, A=2)])
    both.assert_holds(*({"ID": key, "A": 2 if key == "k" * 601 else 1} for key in keys))
    assert both.letters() == []


@pytest.mark.parametrize(
    ("first", "second"),
    [(1200, Decimal("1.2E+3")), ("1994-09-30:15:33:00", "1994-09-30 15:33:00.000")],
    ids=["number", "time"],
)
def test_two_spellings_of_a_key_are_one_row(both, first, second):
    both.deliver([insert(1, first, A=1, B=1)], [update(2, second, A=2)])
    both.assert_holds({"ID": second, "A": 2, "B": 1})
    both.deliver([delete(3, first)])
    both.assert_holds()
