"""`status`, `pause` and `resume`."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from tests.support.records import delete, insert, of, truncate, update
from tests.support.tampering import age_state
from tests.support.views import FAMILY, SiteView
from trailfold.pipeline import stats
from trailfold.pipeline.chunk import find_chunks
from trailfold.pipeline.merge import merge_tick
from trailfold.storage.folder import FolderStorage


def status(command, site, *arguments):
    """The exit status, and the lines by the last part of the table's name and by target."""
    done = command(site, "status", "--json", *arguments)
    lines = json.loads(done.out)["lines"]
    return done.status, {(o["table"].rpartition(".")[2], o["target"]): o for o in lines}


def counts(line):
    return [line[name] for name in ("inserts", "updates", "deletes", "truncates")]


def test_each_change_counts_once_and_the_warehouse_is_only_as_far_as_its_merge(both, command):
    first = both.upload(
        [truncate(1), insert(2, 1), update(3, 1, A=1), *of("S.OTHER", insert(4, 1))]
    )
    both.settings.exclude = ("S.OTHER",)
    both.deliver(first, first)
    now = f"{datetime.now(UTC):%F %T}"
    both.apply([insert(7, 2) | {"op_ts": now}, delete(8, 1) | {"op_ts": now}])
    code, lines = status(command, both)
    search, lake = lines["ITEMS", "opensearch"], lines["ITEMS", "warehouse"]
    assert (code, len(lines), counts(search), counts(lake)) == (0, 2, [2, 1, 1, 1], [2, 1, 1, 1])
    assert [int(search["position"]), int(lake["position"]), lake["pending_merges"]] == [8, 3, 1]
    assert search["lag_seconds"] == 0 < lake["lag_seconds"] < 600
    assert status(command, both, "--max-lag", "0")[0] == 4
    both.merge()
    assert int(status(command, both)[1]["ITEMS", "warehouse"]["position"]) == 8
    assert "1:00000000000000000008" in command(both, "status").out


def test_pending_and_failing_chunks_are_told_by_table(search, command):
    search.apply([insert(1, 1)])
    search.upload([insert(2, 2), *of(f"{search.schema}.NEW", insert(3, 1))])
    search.upload(b'{"op_type": ')
    code, lines = status(command, search, bucket := search.root / "bucket")
    assert (code, {table: line["pending_chunks"] for (table, _), line in lines.items()}) == (
        4,
        {"ITEMS": 1, "NEW": 1, "?": 1},
    )
    assert lines["ITEMS", "opensearch"]["state"] == "late"
    assert "chunk-2" in lines["?", "opensearch"]["held"][0]
    assert status(command, search, "--table", search.table, "--max-lag", 1e12, bucket)[0] == 4
    assert "no table S.TYPO" in command(search, "status", "--table", "S.TYPO").err
    assert "No chunks were looked for" in command(search, "status").out


def test_a_failing_merge_and_dead_letters_give_their_own_exit_statuses(warehouse, command):
    warehouse.declare(N="int")
    warehouse.settings.warehouse.create_table = False
    warehouse.apply([insert(1, 1, N=1), insert(2, 2, N="x")])
    assert merge_tick(warehouse.settings).errors
    done = command(warehouse, "status")
    assert (done.status, "its merge fails: the table does not exist" in done.out) == (4, True)
    warehouse.settings.warehouse.create_table = True
    warehouse.merge()
    code, lines = status(command, warehouse)
    assert (code, lines["ITEMS", "warehouse"]["dead_letters"]) == (3, 1)


def test_a_view_has_a_line_and_the_wrong_state_is_refused(search, command):
    assert "there is no state" in command(search, "status").err
    view = SiteView(search)
    view.declare(FAMILY)
    view.apply(OWNERS=[insert(1, 1, NAME="a")])
    code, lines = status(command, search, "--target", "view")
    assert (code, list(lines)) == (0, [(view.name, "view")])


def test_slips_are_added_up_once_whoever_tries_and_wherever_that_dies(warehouse, monkeypatch):
    for pos in range(1, 9):
        warehouse.apply([insert(pos, pos), *of("S.OTHER", delete(pos, pos))])
    state = FolderStorage(warehouse.root / "state")
    age_state(warehouse, 1)
    monkeypatch.setattr(stats, "_MAX_LANDMARKS", 4)
    with monkeypatch.context() as patch:
        patch.setattr(state, "delete", lambda _: None)
        stats.add_up_slips(state)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stats.add_up_slips, [state] * 4))
    stats.add_up_slips(state)
    totals = stats.read_stats(state)[warehouse.table]
    assert (totals.counts["warehouse"].inserts, len(totals.landmarks) <= 4) == (8, True)
    assert list(state.entries("history/@stats/slips/")) == []


def test_a_paused_table_waits_for_the_sweep_while_the_others_go_on(search, workers, command):
    other = f"{search.schema}.OTHER"
    search.apply([insert(1, 1)])
    assert command(search, "pause", "--table", search.table.lower(), "--reason", "why").err == ""
    search.upload([insert(2, 2), *of(other, insert(3, 1))])
    report = workers.announce(*find_chunks(str(search.root / "bucket"), search.settings))
    assert (report.errors(), report.deferred) == ([], 1)
    workers.tick()
    workers.drain()
    assert workers.tick().failing == {}
    search.assert_holds({"ID": 1})
    search.assert_holds({"ID": 1}, table=other)
    code, lines = status(command, search)
    assert (code, "is paused (why)" in lines["ITEMS", "opensearch"]["held"][0]) == (4, True)

    assert command(search, "resume", "--table", search.table).status == 0
    workers.wait(301)
    workers.settle()
    search.assert_holds({"ID": 1}, {"ID": 2})


def test_each_target_is_paused_by_itself(both, command):
    both.deliver([insert(1, 1)])
    command(both, "pause", "--target", "warehouse")
    both.deliver([insert(2, 2)])
    assert (len(both.documents()), len(both.table_rows())) == (2, 1)
    assert "warehouse is paused" in command(both, "merge").err
    assert "still holds" in command(both, "resume", "--table", both.table).err

    command(both, "resume")
    command(both, "pause", "--target", "opensearch")
    chunk = both.upload([insert(3, 3)])
    assert "opensearch is paused" in command(both, "apply", chunk.location).err
    both.merge()
    assert (len(both.documents()), len(both.table_rows())) == (2, 3)
    command(both, "resume", "--target", "opensearch")
    assert command(both, "apply", chunk.location, "--resume").status == 0
    both.assert_holds({"ID": 1}, {"ID": 2}, {"ID": 3})
    assert counts(status(command, both)[1]["ITEMS", "warehouse"]) == [3, 0, 0, 0]


def test_a_pause_of_a_misspelt_table_is_remarked_on(warehouse, command):
    warehouse.apply([insert(1, 1)])
    assert "is called S.ITMES" in command(warehouse, "pause", "--table", "S.ITMES").err


def test_a_table_that_only_its_index_tells_of_has_a_line(search, command):
    search.apply([insert(1, 1)])
    shutil.rmtree(search.root / "state" / "history")
    assert status(command, search) == (0, {})
    code, lines = status(command, search, "--table", search.table.lower())
    assert (code, list(lines)) == (0, [("ITEMS", "opensearch")])
    assert "no table" in command(search, "status", "--table", f"{search.schema}_ITEMS").err
