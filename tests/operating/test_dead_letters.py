import json

import pytest

from tests.support.records import delete, insert, move, update


@pytest.fixture
def strict(site):
    """Its column N takes only integers."""
    site.declare(N="int")
    site.deliver([insert(1, 1, A="a", N=1)])
    return site


def listed(command, site):
    return command(site, "dead-letters", "--json").lines()


def test_letters_are_listed_without_their_rows_and_shown_with_them(strict, command):
    strict.deliver([insert(2, 2, A="private", N="x"), insert(3, 3, N="y")])
    first, _ = listed(command, strict)
    table = command(strict, "dead-letters").out
    assert (first["key"], first["id"] in table, "private" in table) == ("2", True, False)
    shown = json.loads(command(strict, "dead-letters", "show", "--json", first["id"]).out)
    assert shown["row"]["values"] == {"ID": 2, "A": "private", "N": "x"}
    assert command(strict, "dead-letters", "--table", "OTHER.*").out.startswith("There are no")
    assert "no dead letter 123" in command(strict, "dead-letters", "show", "123").err


def test_a_replayed_letter_that_fails_again_is_still_a_letter(strict, command):
    strict.deliver([insert(2, 2, A="b", N="x")])
    before = strict.letters()
    done = command(strict, "dead-letters", "replay")
    assert (done.status, done.out) == (3, "Settled 0 of 1 dead letter.\n")
    assert strict.letters() == before
    strict.merge()
    strict.assert_holds({"ID": 1, "A": "a", "N": 1})


def test_a_replay_needs_no_chunk_and_overwrites_nothing_newer(strict, command):
    bad = [insert(pos, pos, A="held", B="held", N="x") for pos in (2, 3, 4)]
    strict.deliver(chunk := strict.upload(bad))
    strict.bucket.delete(chunk.name)
    strict.deliver([update(10, 2, A="newer", N=2), delete(11, 3)])
    assert command(strict, "dead-letters", "replay").out.startswith("Settled 2 of 3")
    strict.configure(drop=("N",))
    assert command(strict, "dead-letters", "replay").status == 0
    strict.merge()
    assert strict.letters() == []
    strict.assert_holds(
        {"ID": 1, "A": "a", "N": 1},
        {"ID": 2, "A": "newer", "B": "held", "N": 2},
        {"ID": 4, "A": "held", "B": "held"},
    )


def test_a_letter_of_the_first_release_is_replayed_once_its_value_is_corrected(strict, command):
    strict.deliver([insert(2, 2, N="x")])
    [path] = (strict.root / "state" / "dead-letters").rglob("*.json")
    letter = json.loads(path.read_text())
    del letter["source"], letter["key_columns"], letter["id_form"]
    letter["row"]["values"]["N"] = 2
    path.write_text(json.dumps(letter)[:-1])
    assert "Correct it, or discard the letter" in command(strict, "dead-letters").err
    assert command(strict, "status").status == 3
    path.write_text(json.dumps(letter))
    assert command(strict, "dead-letters", "replay").status == 0
    strict.merge()
    strict.assert_holds({"ID": 1, "A": "a", "N": 1}, {"ID": 2, "N": 2})


def test_a_replay_during_an_outage_keeps_the_letter(search, proxy, command):
    search.declare(N="int")
    search.apply([insert(1, 1, N="x")])
    search.configure(drop=("N",))
    search.settings.opensearch.retry_seconds = 0
    proxy.on(f"{search.index}/_bulk", lambda _: (503, {}, b"{}"))
    assert (command(search, "dead-letters", "replay").status, len(search.letters())) == (1, 1)
    assert command(search, "dead-letters", "replay").status == 0
    search.assert_holds({"ID": 1})


def test_a_letter_whose_chunk_lacked_the_values_is_not_settled_by_a_replay(search, command):
    search.apply([insert(1, 1, A="a", B="b")])
    search.apply([move(5, 1, 2, A="a")])
    done = command(search, "dead-letters", "replay")
    assert (done.status, "cannot be replayed" in done.err, len(search.letters())) == (3, True, 1)


def test_a_discard_frees_a_held_table_and_the_chunk_does_not_bring_the_letter_back(strict, command):
    strict.configure(types={"N": "int"}, on_bad_row="hold")
    chunks = [strict.upload([insert(2, 2, N="x"), insert(3, 3)]), strict.upload([insert(4, 4)])]
    assert all("dead-letters replay" in strict.try_apply(c).errors()[0] for c in chunks)
    done = command(strict, "status")
    assert (done.status, '`on_bad_row` is "hold"' in done.out) == (4, True)

    assert "Give IDs, --table or --all" in command(strict, "dead-letters", "discard").err
    assert command(strict, "dead-letters", "discard", "--all").out == "Discarded 1 dead letter.\n"
    strict.deliver(*chunks)
    assert strict.letters() == []
    strict.assert_holds({"ID": 1, "A": "a", "N": 1}, {"ID": 3}, {"ID": 4})


def test_a_replay_is_not_held_by_the_letters_that_it_settles(strict, command):
    strict.configure(types={"N": "int"}, on_bad_row="hold")
    strict.try_apply([insert(2, 2, N="x")])
    strict.configure(drop=("N",), on_bad_row="hold")
    assert command(strict, "dead-letters", "replay").status == 0
    strict.deliver([insert(3, 3)])
    strict.assert_holds({"ID": 1, "A": "a", "N": 1}, {"ID": 2}, {"ID": 3})


def test_only_letters_that_the_source_has_wholly_overwritten_are_pruned(strict, command):
    strict.deliver([insert(pos, pos, A="held", N="x") for pos in (2, 3, 4)])
    strict.deliver([delete(10, 2), update(11, 3, A="a", N=3), update(12, 4, N=4)])
    assert "and 2 dead letters" in command(strict, "prune").out
    assert [letter["key"] for letter in strict.letters()] == ["4"]
