"""Plans, leases and crashes, on the real engine."""

import json
import random
import shutil
import subprocess
import sys
import threading

import fastavro
import pytest

from tests.support.history import history
from tests.support.merges import before_next_merge
from tests.support.records import delete, insert, of, truncate, update
from trailfold.errors import StorageError, TableError
from trailfold.local.sail import SailEngine
from trailfold.pipeline.merge import merge_tick
from trailfold.pipeline.merge_commands import merge_all
from trailfold.storage.folder import FolderStorage
from trailfold.warehouse.merge import TableMerge
from trailfold.warehouse.plan import Load


@pytest.fixture
def plans(monkeypatch):
    """The number of stage files in each MERGE."""
    sizes, take = [], SailEngine.take

    def counting(self, step, until):
        if isinstance(step, Load):
            sizes.append(len(step.files))
        take(self, step, until)

    monkeypatch.setattr(SailEngine, "take", counting)
    return sizes


def test_a_backlog_with_a_truncate_is_one_commit(warehouse):
    warehouse.deliver([insert(1, 1)])
    commits = warehouse.table_folder() / "_delta_log"
    before = len(list(commits.glob("*.json")))
    for chunk in ([insert(4, 4)], [truncate(3)], [insert(2, 2)]):
        warehouse.apply(chunk)
    warehouse.merge()
    assert len(list(commits.glob("*.json"))) == before + 1
    warehouse.assert_holds({"ID": 4})


def test_a_late_chunk_replays_what_follows_it_and_nothing_before(warehouse, plans):
    warehouse.deliver(*([update(pos, 1, A=pos)] for pos in (1, 2, 4, 5, 3)))
    assert plans == [1, 1, 1, 1, 3]
    warehouse.assert_holds({"ID": 1, "A": 5})


def test_an_idle_tick_starts_no_engine(warehouse, monkeypatch):
    warehouse.deliver([insert(1, 1)])
    monkeypatch.setattr(SailEngine, "__init__", None)
    assert warehouse.merge().merged == {}


def test_a_repeat_stages_the_same_plain_avro_file(warehouse):
    chunk = warehouse.upload([insert(10, 1, A="a"), update(11, 1, B=None), delete(12, 2)])
    warehouse.apply(chunk)
    warehouse.apply(chunk)
    [path] = (warehouse.root / "state" / "tables").rglob("*.avro")
    assert path.name.startswith("v1-01502100-01502121--")
    with path.open("rb") as file:
        assert [list(record.values()) for record in fastavro.reader(file)] == [
            ["01502100", "1", "01502111", "a", "01502101", None, "01502111"],
            ["01502120", "2", "", None, "", None, ""],
        ]


def test_a_deleted_table_is_built_again_from_the_stage(warehouse):
    warehouse.deliver([insert(1, 1)])
    shutil.rmtree(warehouse.table_folder())
    warehouse.deliver([insert(2, 2)])
    warehouse.assert_holds({"ID": 1}, {"ID": 2})


def fail():
    raise TableError("the engine failed", "Try again")


def test_a_rebuild_that_fails_halfway_starts_from_scratch_again(warehouse, monkeypatch):
    warehouse.deliver([insert(1, 1)])
    shutil.rmtree(warehouse.table_folder())
    warehouse.apply([insert(2, 2)])
    before_next_merge(monkeypatch, fail)
    assert merge_tick(warehouse.settings).errors
    warehouse.merge()
    warehouse.assert_holds({"ID": 1}, {"ID": 2})


def test_a_restored_table_catches_up(warehouse):
    warehouse.deliver([insert(1, 1)])
    backup = shutil.copytree(warehouse.table_folder(), warehouse.root / "backup")
    warehouse.deliver([insert(2, 2)])
    shutil.rmtree(warehouse.table_folder())
    backup.rename(warehouse.table_folder())
    warehouse.deliver([insert(3, 3)])
    warehouse.assert_holds({"ID": 1}, {"ID": 2}, {"ID": 3})


def test_another_state_bucket_cannot_roll_a_table_back(warehouse):
    warehouse.deliver([insert(1, 1, A=1)], [update(2, 1, A=2)])
    warehouse.settings.state += "-other"
    warehouse.apply([insert(1, 1, A=1)])
    assert "another state bucket" in merge_tick(warehouse.settings).errors[0]
    warehouse.assert_holds({"ID": 1, "A": 2})


def test_a_table_can_start_afresh_as_the_manual_says(warehouse):
    warehouse.deliver([insert(1, 1, A="a", B="b")])
    for prefix in ("tables", "pending", "history"):
        shutil.rmtree(warehouse.root / "state" / prefix)
    shutil.rmtree(warehouse.table_folder())
    warehouse.deliver([insert(2, 2, B=2, A=1)], [insert(1, 1, B=4, A=3)])
    warehouse.assert_holds({"ID": 1, "A": 3, "B": 4}, {"ID": 2, "A": 1, "B": 2})


def test_an_overlapping_timer_leaves_the_table_to_the_lease_holder(warehouse, monkeypatch):
    warehouse.apply([insert(1, 1)])
    reports = []

    def overlap():
        warehouse.apply([insert(2, 2)])
        reports.append(merge_tick(warehouse.settings))

    before_next_merge(monkeypatch, overlap)
    warehouse.merge()
    assert reports[0].busy == [warehouse.table.lower()]
    warehouse.merge()
    warehouse.assert_holds({"ID": 1}, {"ID": 2})


def test_a_failed_plan_is_made_again_with_what_was_staged_since(warehouse, monkeypatch):
    warehouse.apply([insert(1, 1)])
    before_next_merge(monkeypatch, fail)
    assert len(merge_tick(warehouse.settings).errors) == 1
    warehouse.deliver([insert(2, 2)])
    warehouse.assert_holds({"ID": 1}, {"ID": 2})


def test_a_killed_merge_does_not_hold_its_lease(warehouse, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(warehouse.root))
    warehouse.apply([insert(1, 1)])
    program = (
        "import os, sys; from trailfold.cli.main import main; from trailfold.local import sail\n"
        "sail.SailEngine._fetched = lambda *_: os._exit(9)\n"
        "main(sys.argv[1:])"
    )
    places = ["--warehouse", warehouse.settings.warehouse.path, "--state", warehouse.settings.state]
    assert subprocess.run([sys.executable, "-c", program, "merge", *places]).returncode == 9
    warehouse.merge()
    warehouse.assert_holds({"ID": 1})


def test_a_crash_at_any_write_to_the_state_is_made_good_by_a_repeat(warehouse, monkeypatch):
    writes_left = None

    def mortal(operation):
        def attempt(*arguments):
            nonlocal writes_left
            if writes_left == 0:
                raise StorageError("crashed", "Try again")
            writes_left = writes_left and writes_left - 1
            return operation(*arguments)

        return attempt

    for name in ("write", "delete"):
        monkeypatch.setattr(FolderStorage, name, mortal(getattr(FolderStorage, name)))
    for survived in range(50):
        warehouse.table = f"{warehouse.schema}.RUN{survived}"
        warehouse.deliver([insert(1, 1, A=1), insert(2, 2, A=2), update(9, 1, A=9)])
        chunk = warehouse.upload([update(4, 1, A=4, B=4), delete(5, 2), insert(20, 3, A=3)])
        writes_left = survived
        unfinished = warehouse.try_apply(chunk).failures
        crashed = merge_tick(warehouse.settings).errors or unfinished
        writes_left = None
        warehouse.deliver([update(15, 3, A=0)], *([chunk] if unfinished else []))
        warehouse.assert_holds({"ID": 1, "A": 9, "B": 4}, {"ID": 3, "A": 3})
        if not crashed:
            break
    assert 5 < survived < 49


def test_a_backlog_and_a_replay_keep_to_the_cap_also_after_a_failure(warehouse, plans, monkeypatch):
    for pos in (1, 2, 4, 5, 6):
        warehouse.apply([update(pos, 1, A=pos, B=None)])
    before_next_merge(monkeypatch, fail)
    assert merge_tick(warehouse.settings).errors
    size = max(path.stat().st_size for path in (warehouse.root / "state").rglob("stage/*.avro"))
    warehouse.settings.warehouse.max_batch_bytes = 2.5 * size
    assert warehouse.merge().merged == {warehouse.table.lower(): 5}
    warehouse.deliver([update(3, 1, A=3, C=3)])
    assert plans == [5, 2, 2, 1, 2, 2]
    warehouse.assert_holds({"ID": 1, "A": 6, "C": 3})


def test_a_replay_in_pieces_goes_on_though_the_merge_before_it_tidies_late(warehouse, monkeypatch):
    with monkeypatch.context() as patch:
        late = []
        patch.setattr(FolderStorage, "delete", lambda *given: late.append(given))
        warehouse.deliver([update(3, 1, A=3)])
    warehouse.settings.warehouse.max_batch_bytes = 1
    warehouse.apply([insert(1, 1, A=1)])
    before_next_merge(monkeypatch, lambda: [state.delete(name) for state, name in late])
    warehouse.merge()
    warehouse.assert_holds({"ID": 1, "A": 3})


def test_a_rebuild_in_pieces_goes_on_after_a_crash_between_two(warehouse, monkeypatch):
    warehouse.deliver([insert(1, 1), insert(5, 5)], [insert(2, 2)], [delete(3, 1)])
    shutil.rmtree(warehouse.table_folder())
    warehouse.settings.warehouse.max_batch_bytes = 1
    warehouse.apply([insert(6, 6)])
    with monkeypatch.context() as patch:
        patch.setattr(TableMerge, "_close", lambda *_: fail())
        assert merge_tick(warehouse.settings).errors
    warehouse.assert_holds({"ID": 1}, {"ID": 5})
    warehouse.merge()
    warehouse.assert_holds({"ID": 2}, {"ID": 5}, {"ID": 6})


@pytest.mark.parametrize("seed", range(3))
def test_late_chunks_that_overlap_are_replayed_a_piece_at_a_time(warehouse, seed):
    log, rows = history(chance := random.Random(seed), 40)
    chunks = [sorted(chance.sample(log, 3), key=log.index) for _ in range(2)]
    chunks += [log[start : start + 8] for start in range(0, len(log), 8)]
    chance.shuffle(chunks)
    warehouse.settings.warehouse.max_batch_bytes = 1
    warehouse.deliver(*chunks)
    warehouse.assert_holds(*rows)


def test_a_late_chunk_of_an_audit_log_replays_nothing(warehouse, plans):
    warehouse.configure(mode="audit")
    warehouse.deliver(*([update(pos, 1, A=pos)] for pos in (2, 3, 1, 2)))
    assert plans == [1, 1, 1, 1]
    assert sorted(row["A"] for row in warehouse.table_rows()) == [1, 2, 3]


def test_the_timer_keeps_to_the_interval_and_the_command_does_not(warehouse, skip_ahead):
    warehouse.settings.warehouse.merge_seconds = 600
    warehouse.deliver([insert(1, 1)], [insert(2, 2)])
    warehouse.assert_holds({"ID": 1})
    skip_ahead(590)
    warehouse.merge()
    warehouse.apply([insert(3, 3)])
    assert merge_all(warehouse.settings).merged
    warehouse.assert_holds({"ID": 1}, {"ID": 2}, {"ID": 3})


def test_tables_merge_side_by_side(warehouse, monkeypatch):
    all_three, take = threading.Barrier(3, timeout=30), SailEngine.take

    def together(self, step, until):
        if step.text.startswith("MERGE"):
            all_three.wait()
        take(self, step, until)

    monkeypatch.setattr(SailEngine, "take", together)
    warehouse.apply([insert(n, n) | {"table": f"S.T{n}"} for n in range(3)])
    assert len(warehouse.merge().merged) == 3


def test_a_tick_that_is_out_of_time_begins_no_merge(warehouse):
    warehouse.apply([insert(1, 1)])
    assert merge_tick(warehouse.settings, 0).under_way == [warehouse.table.lower()]
    assert not warehouse.table_folder().exists()


def test_a_dry_run_prints_the_sql_and_changes_nothing(warehouse, trailfold):
    warehouse.deliver([insert(1, 1, A="private")])
    warehouse.apply([update(2, 1, B="private"), *of("S.NEW", insert(3, 1))])

    def files():
        return {path: path.is_file() and path.read_bytes() for path in warehouse.root.rglob("*")}

    before = files()
    done = trailfold("merge", "--dry-run", "--warehouse", "warehouse", "--state", "state")
    assert (done.returncode, files()) == (0, before)
    assert [done.stdout.count(words) for words in ("MERGE INTO", "CREATE TABLE", "private")] == [
        2,
        1,
        0,
    ]


def test_a_ledger_and_a_schema_of_the_first_release_still_open(warehouse):
    warehouse.deliver([insert(1, 1, A=1), update(3, 1, A=3)])
    [folder] = (warehouse.root / "state" / "tables").glob("t*")
    ledger = json.loads((folder / "ledger.json").read_text())
    old = {key: ledger[key] for key in ("format", "id", "merges", "high_water", "created_here")}
    killed = {"holder": "a1", "attempts": {"a1": {"lease_ends": 2e9, "files": ["f"]}}}
    (folder / "ledger.json").write_text(json.dumps(old | killed))
    schema = json.loads((folder / "schema.json").read_text())
    del schema["is_log"], schema["columns"][0]["is_never_null"]
    (folder / "schema.json").write_text(json.dumps(schema))
    (folder.parent / "@names.json").unlink()
    warehouse.deliver([update(2, 1, A=2, B=2), insert(4, None, A=4)], [update(5, None, B=5)])
    warehouse.assert_holds({"ID": 1, "A": 3, "B": 2}, {"A": 4, "B": 5})
