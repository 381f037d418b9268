import random
import shutil
from decimal import Decimal

import pytest

from tests.support.history import history
from tests.support.records import delete, insert, truncate, update
from tests.support.tampering import age_state, put_document, stage_files, tamper
from tests.support.views import FAMILY, SiteView
from trailfold.pipeline import rounds

ROWS = [insert(1, 1, A="a", B="b"), insert(2, 2, A="a", B=None), insert(3, 3, A="a", B="b")]
HELD = [record["after"] for record in ROWS]


def verify(command, site, *arguments, path=None):
    """The exit status, and each row that was listed."""
    done = command(site, "verify", path or site.root / "bucket", "--json", *arguments)
    assert done.status != 1, done.err
    rows = {(r["verdict"], r["key"], *r["columns"]) for r in done.lines("row")}
    return done.status, rows


def test_a_shuffled_history_that_is_folded_in_many_rounds_equals_both_targets(
    both, command, monkeypatch
):
    log, rows = history(chance := random.Random(3), 200)
    chunks = [log[start : start + 25] for start in range(0, len(log), 20)]
    chance.shuffle(chunks)
    both.apply(*chunks)
    both.merge()
    monkeypatch.setattr(rounds, "ROUND_CHANGES", 10)
    done = command(both, "verify", both.root / "bucket")
    assert done.status == 0
    assert done.out.splitlines() == [
        f"{target} {both.table}: {len(rows)} rows compared, all equal."
        for target in ("opensearch", "warehouse")
    ]


@pytest.mark.parametrize("is_pruned", [False, True], ids=["kept", "pruned"])
def test_missing_extra_and_different_rows_are_listed_and_repaired(both, command, is_pruned):
    both.deliver([*ROWS[:2], update(5, 3, A="a")], [ROWS[2]])
    if is_pruned:
        age_state(both, 15)
        command(both, "prune")
        assert stage_files(both) == []
    tamper(both)
    wrong = {("missing", "1"), ("different", "2", "A", "B"), ("extra", "9")}
    for target in ("opensearch", "warehouse"):
        assert verify(command, both, "--target", target) == (4, wrong)
    assert "wrong" not in command(both, "verify", both.root / "bucket").out

    done = command(both, "verify", both.root / "bucket", "--repair")
    assert (done.status, done.out.count("3 repaired, all equal")) == (0, 2)
    both.assert_holds(*HELD)


def test_a_repair_keeps_what_came_later_and_lets_a_late_chunk_in(both, command):
    first = both.upload(ROWS)
    both.deliver(first, [update(10, 2, B="later"), insert(11, 4, A="later"), delete(12, 3)])
    both.deliver([insert(13, 3, A="again")])
    tamper(both)
    done = command(both, "verify", first.location, "--repair")
    assert done.status == 5
    assert "not the whole history: later changes were applied, up to 1:000" in done.out
    both.deliver([update(7, 1, A="late")])
    for rows in (both.table_rows(), both.documents().values()):
        found = {row["ID"]: row["A"] for row in rows}
        assert [found[id_] for id_ in (1, 2, 3, 4)] == ["late", "a", "again", "later"]


def test_a_write_between_the_comparison_and_the_repair_stays(search, proxy, command):
    chunk = search.upload(ROWS)
    search.apply(chunk)
    tamper(search)

    def live_traffic(call):
        search.apply([update(8, 2, A="live"), delete(9, 1), insert(10, 9, A="live")])
        return call.forward()

    proxy.on("tombstones/_bulk", live_traffic)
    command(search, "verify", chunk.location, "--repair")
    search.assert_holds({"ID": 2, "A": "live"}, HELD[2], {"ID": 9, "A": "live"})


@pytest.mark.parametrize("is_pruned", [False, True], ids=["kept", "pruned"])
def test_rows_of_a_chunk_that_was_not_given_are_never_removed_or_put_back(both, command, is_pruned):
    given = [both.upload(ROWS), both.upload([update(20, 3, A="c")])]
    both.deliver(given[0], [insert(10, 4, A="d"), update(11, 1, A="d"), delete(12, 2)], given[1])
    if is_pruned:
        age_state(both, 15)
        command(both, "prune")
    done = command(both, "verify", *(chunk.location for chunk in given), "--repair")
    assert (done.status, done.out.count("3 undecided")) == (5, 2)
    assert "they lack the change at 1:00000000000000000010" in done.out
    both.assert_holds(
        {"ID": 1, "A": "d", "B": "b"}, {"ID": 3, "A": "c", "B": "b"}, {"ID": 4, "A": "d"}
    )


@pytest.mark.parametrize("is_pruned", [False, True], ids=["kept", "pruned"])
def test_rows_of_an_initial_load_that_share_one_position_are_not_taken_for_extra(
    both, command, is_pruned
):
    both.settings.epoch = 0
    both.deliver(one := both.upload([insert(0, 1, A="a")]), [insert(0, 2, A="a")])
    if is_pruned:
        age_state(both, 15)
        command(both, "prune")
        assert stage_files(both) == []
    assert verify(command, both, "--repair", path=one.location) == (5, {("undecided", "2")})
    both.assert_holds({"ID": 1, "A": "a"}, {"ID": 2, "A": "a"})


def test_rows_from_before_trailfold_are_extra_only_below_a_truncate(search, command):
    put_document(search, 7, ID=7, A="old")
    put_document(search, 8, ID=8, A="old", B="old")
    search.apply([update(1, 8, A="new")])
    done = command(search, "verify", search.root / "bucket", "--repair")
    assert (done.status, len(search.documents())) == (5, 2)
    assert "they update 1 row(s) whose inserts they lack" in done.out

    search.upload([truncate(5)])
    assert verify(command, search, "--repair") == (0, {("extra", "7"), ("extra", "8")})
    search.assert_holds()


def test_a_stray_document_is_extra_in_an_index_that_began_empty(search, command):
    search.request("PUT", f"/{search.index}")
    search.apply(ROWS)
    put_document(search, "stray", A="x")
    assert verify(command, search, "--repair") == (0, {("extra", "stray")})
    search.assert_holds(*HELD)


def test_targets_that_lack_the_table_are_filled_by_a_repair(both, command):
    both.upload([*ROWS, delete(4, 3)])
    assert verify(command, both) == (4, {("missing", "1"), ("missing", "2")})
    assert not both.table_folder().exists()
    assert verify(command, both, "--repair")[0] == 0
    both.assert_holds(*HELD[:2])


def test_each_type_reads_alike_in_the_chunk_and_in_the_targets(both, command):
    both.settings.time_zone = "Asia/Tokyo"
    both.configure(
        key=("ID", "AT"),
        types={"AT": "timestamp", "DAY": "date", "F": "double", "RAW": "binary", "N": "int"},
        rename={"OLD": "NEW"},
        drop=("SSN",),
    )
    values = {"DAY": "2024-02-29", "F": Decimal("1E-7"), "RAW": "AAEC", "N": "12", "OK": True}
    values |= {"WIDE": Decimal("1234567890.1234567890"), "A.B": "", "OLD": [1], "SSN": "x"}
    both.deliver([insert(1, Decimal("1.50"), AT="2024-01-01:09:00:00.120", **values)])
    assert verify(command, both) == (0, set())


def test_a_row_with_a_dead_letter_is_told_apart(site, command):
    site.declare(A="int")
    site.deliver([insert(1, 1, A=1), insert(2, 2, A="text")])
    assert verify(command, site, "--repair") == (3, {("dead_letter", "2")})


def test_an_audit_log_is_verified_and_a_long_list_is_cut(site, command):
    site.configure(mode="audit")
    site.deliver([insert(1, 1, A=1), update(2, 1, A=2)])
    assert verify(command, site) == (0, set())
    site.upload([update(pos, 1, A=pos) for pos in range(3, 9)])
    done = command(site, "verify", site.root / "bucket", "--limit", "2")
    assert (done.out.count(": missing"), "6 missing" in done.out) == (2, True)
    assert verify(command, site, "--repair")[0] == 0


def test_a_view_is_verified_and_repaired(search, command):
    view = SiteView(search)
    view.declare(FAMILY)
    view.apply(
        OWNERS=[insert(1, 1, NAME="a"), insert(2, 2, NAME="b")], PETS=[insert(3, 1, OWNER=1)]
    )
    assert verify(command, search) == (0, set())
    search.request("POST", f"/{view.name}/_update/1", {"doc": {"pets": []}})
    search.request("DELETE", f"/{view.name}/_doc/2")
    assert verify(command, search, "--repair") == (
        0,
        {("different", "1", "pets"), ("missing", "2")},
    )
    assert view.family() == {1: {1: []}, 2: {}}


def test_a_key_cannot_steer_the_terminal(search, command):
    search.upload([insert(1, "a\x1b[2J\nb")])
    assert "missing a\\x1b[2J\\nb\n" in command(search, "verify", search.root / "bucket").out


def test_chunks_are_not_read_in_another_epoch_than_they_were_applied_in(search, command):
    search.settings.epoch = 0
    search.apply([insert(500, 1, A="loaded")])
    search.settings.epoch = 1
    search.apply([update(10, 1, A="live")])
    for action in (("verify", "--repair"), ("replay",)):
        assert "applied in epoch 0" in command(search, *action, search.root / "bucket").err
    search.assert_holds({"ID": 1, "A": "live"})


def test_half_of_a_key_change_does_not_make_the_moved_row_extra(search, command):
    search.apply(first := search.upload([insert(1, 1), delete(2, 1)]), [insert(2, 2)])
    assert verify(command, search, "--repair", path=first.location) == (5, {("undecided", "2")})


def test_a_row_that_is_put_back_from_part_of_its_history_is_not_called_equal(search, command):
    search.apply(first := search.upload([insert(1, 1, A=1)]), [update(2, 1, A=2)])
    search.request("DELETE", f"/{search.index}")
    done = command(search, "verify", first.location, "--repair")
    assert (done.status, "Run `trailfold replay`" in done.out) == (5, True)
    assert "repaired" not in done.out


def test_a_table_is_not_judged_by_another_state_and_a_misspelt_one_is_named(warehouse, command):
    warehouse.deliver(ROWS)
    bucket = warehouse.root / "bucket"
    assert "no change to S.TYPO" in command(warehouse, "verify", bucket, "--table", "S.TYPO").err
    warehouse.settings.state += "-other"
    assert "another state bucket" in command(warehouse, "verify", bucket).err


def test_a_repair_of_a_pruned_table_is_not_taken_for_a_later_change(warehouse, command):
    warehouse.deliver(ROWS)
    for is_pruned_again in (True, False, True):
        if is_pruned_again:
            age_state(warehouse, 15)
            command(warehouse, "prune")
            assert stage_files(warehouse) == []
        tamper(warehouse)
        wrong = {("missing", "1"), ("different", "2", "A", "B"), ("extra", "9")}
        assert verify(command, warehouse, "--repair") == (0, wrong)
    warehouse.assert_holds(*HELD)


def test_a_row_that_a_repair_leaves_undecided_is_not_counted_as_repaired(search, proxy, command):
    search.apply(chunk := search.upload(ROWS))
    tamper(search)

    def live_traffic(call):
        search.apply([update(8, 2, A="live")])
        return call.forward()

    proxy.on("tombstones/_bulk", live_traffic)
    assert "2 repaired, 1 undecided" in command(search, "verify", chunk.location, "--repair").out


@pytest.mark.parametrize("is_pruned", [False, True], ids=["kept", "pruned"])
def test_each_row_of_a_table_that_is_gone_is_missing(warehouse, command, is_pruned):
    warehouse.deliver(first := warehouse.upload(ROWS[:2]), [update(9, 1, A="later", B="later")])
    if is_pruned:
        age_state(warehouse, 15)
        command(warehouse, "prune")
    shutil.rmtree(warehouse.table_folder())
    missing = {("missing", "1"), ("missing", "2")}
    assert verify(command, warehouse, path=first.location) == (4, missing)
    # Part of the history must not stand in for what was pruned.
    status, _ = verify(command, warehouse, "--repair", path=first.location)
    assert (status, warehouse.table_folder().exists()) == ((4, False) if is_pruned else (5, True))
