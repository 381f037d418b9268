"""A table's settings go by its name at the source, and hold under its name in the targets."""

import json

import pytest

from tests.support.records import insert, of
from trailfold.config.table import TableSettings


def rename(site, source="OLD", **settings):
    site.settings.tables[f"{site.schema}.{source}"] = TableSettings(target=site.table, **settings)


def at_source(site, *records, source="OLD"):
    return of(f"{site.schema}.{source}", *records)


def forget_sources(site):
    """Release 0.1.0 did not write them."""
    for path in (site.root / "state" / "dead-letters").rglob("*.json"):
        letter = json.loads(path.read_text())
        del letter["source"]
        path.write_text(json.dumps(letter))


@pytest.mark.parametrize("action", [("load",), ("verify", "--repair", "--export")])
def test_an_export_under_the_name_in_the_targets_writes_no_dropped_column(search, command, action):
    rename(search, drop=("SSN",))
    search.apply(at_source(search, insert(1, 1, A="a", SSN="secret")))
    (export := search.root / "export.csv").write_text("ID,A,SSN\n1,b,secret\n")
    done = command(search, *action, search.table.lower(), export, "--position", 5, "--whole-target")
    assert done.status == 0, done
    search.assert_holds({"ID": 1, "A": "b"})


def test_a_rebuild_under_the_name_in_the_targets_removes_a_dropped_column(search, command):
    rename(search)
    search.apply(at_source(search, insert(1, 1, SSN="secret")))
    rename(search, drop=("SSN",))
    assert command(search, "rebuild", search.table).status == 0
    search.assert_holds({"ID": 1})


def test_a_letter_that_lacks_its_source_is_replayed_by_the_settings_of_that(search, command):
    rename(search, types={"N": "int"}, on_bad_row="hold")
    search.try_apply(at_source(search, insert(1, 1, N="x", SSN="secret")))
    forget_sources(search)
    assert '`on_bad_row` is "hold"' in command(search, "status").out
    rename(search, drop=("N", "SSN"))
    rename(search, "OTHER")
    done = command(search, "dead-letters", "replay")
    assert (done.status, "whose settings differ" in done.err, len(search.letters())) == (1, True, 1)
    assert command(search, "status").status == 3
    rename(search, "OTHER", drop=("N", "SSN"))
    assert command(search, "dead-letters", "replay").status == 0
    search.assert_holds({"ID": 1})


def test_letters_of_tables_that_share_a_target_each_go_by_their_own_settings(search, command):
    for id_, source in enumerate(("OLD", "OTHER"), 1):
        rename(search, source, types={"N": "int"})
        search.apply(at_source(search, insert(id_, id_, N="x", SSN="given"), source=source))
    rename(search, drop=("N",))
    rename(search, "OTHER", drop=("N", "SSN"))
    assert command(search, "dead-letters", "replay").status == 0
    search.assert_holds({"ID": 1, "SSN": "given"}, {"ID": 2})
