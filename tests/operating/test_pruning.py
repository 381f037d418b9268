"""What pruning removes and keeps, and how `replay` makes up for it."""

import shutil

import pytest

from tests.support.records import delete, insert, of, truncate, update
from tests.support.tampering import age_state, overwrite_table, put_document, stage_files
from trailfold.config.source import PrefixedSource
from trailfold.config.warehouse import SparkSettings
from trailfold.pipeline import stats
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.merge import merge_tick
from trailfold.pipeline.suspects import Suspect, suspects_record
from trailfold.pipeline.upkeep import keep_up
from trailfold.storage.folder import FolderStorage
from trailfold.warehouse.table_names import claim_table


@pytest.fixture
def aged(warehouse):
    """Three merged files, all old enough to go."""
    warehouse.deliver([insert(10, 1, A=10, B=10)], [update(20, 1, A=20)], [update(30, 1, A=30)])
    age_state(warehouse, 15)
    return warehouse


def test_the_timer_closes_the_stage_and_deletes_an_hour_later(aged, command, monkeypatch):
    aged.apply([update(40, 1, B=40)])
    state = FolderStorage(aged.root / "state")
    for _ in range(2):
        assert (keep_up(aged.settings, state, Deadline()), len(stage_files(aged))) == ([], 4)
    assert "were pruned" in aged.try_apply([update(15, 1, A=15)]).errors()[0]
    monkeypatch.setattr("trailfold.pipeline.upkeep._PRUNE_EVERY_SECONDS", 0)
    assert (command(aged, "merge").status, len(stage_files(aged))) == (0, 1)
    aged.deliver([update(35, 1, A=35, B=35)])
    aged.assert_holds({"ID": 1, "A": 35, "B": 40})


def test_a_chunk_older_than_the_stage_is_refused_until_the_chunks_are_replayed(aged, command):
    assert command(aged, "prune").out.startswith("Deleted 3 stage files")
    late = aged.upload([update(15, 1, A=15, B=15)])
    [error] = aged.try_apply(late).errors()
    assert f"--table {aged.table} --target warehouse --from 1:00000000000000000015" in error

    replay = ("replay", aged.root / "bucket", "--from", "1:15")
    for name, position in (("chunk-1", 20), ("chunk-2", 30)):
        (aged.root / "bucket" / name).rename(aside := aged.root / "aside")
        assert f"lack the change to {aged.table} at 1:{position:020}" in command(aged, *replay).err
        aside.rename(aged.root / "bucket" / name)
    assert stage_files(aged) == []
    assert command(aged, *replay).out.startswith("Replayed 3 changes")
    aged.deliver(late)
    aged.assert_holds({"ID": 1, "A": 30, "B": 15})


def test_a_replay_that_stops_halfway_holds_the_merge(aged, command, monkeypatch):
    command(aged, "prune")
    with monkeypatch.context() as patch:
        patch.setattr("trailfold.operating.replay._reopen", lambda *_: None)
        command(aged, "replay", aged.root / "bucket")
    assert "trailfold replay" in merge_tick(aged.settings).errors[0]
    command(aged, "replay", aged.root / "bucket")
    assert aged.merge().merged


def test_applying_old_chunks_again_is_harmless_after_pruning(aged, command):
    command(aged, "prune")
    aged.upload([update(40, 1, B=40)])
    assert command(aged, "apply", aged.root / "bucket" / "chunk-0").status == 0
    assert command(aged, "apply", aged.root / "bucket").status == 0
    aged.merge()
    aged.assert_holds({"ID": 1, "A": 30, "B": 40})


def test_a_restored_table_waits_for_a_replay_from_its_backup(warehouse, command):
    def at(day, record):
        return record | {"op_ts": f"2024-01-0{day} 00:00:00"}

    warehouse.deliver([at(1, insert(1, 1))])
    backup = shutil.copytree(warehouse.table_folder(), warehouse.root / "backup")
    warehouse.deliver([at(3, insert(2, 2)), at(3, delete(3, 1))])
    age_state(warehouse, 15)
    command(warehouse, "prune")
    shutil.rmtree(warehouse.table_folder())
    backup.rename(warehouse.table_folder())
    warehouse.bucket.delete("chunk-0")
    warehouse.apply([at(4, insert(4, 4))])
    assert "deleted or restored" in merge_tick(warehouse.settings).errors[0]

    assert "start later with --from" in command(warehouse, "replay", warehouse.root / "bucket").err
    done = command(warehouse, "replay", warehouse.root / "bucket", "--from", "2024-01-02")
    assert done.out.startswith("Replayed 3 changes")
    warehouse.merge()
    warehouse.assert_holds({"ID": 2}, {"ID": 4})


def test_a_replay_does_not_undo_a_load_that_has_been_pruned(aged, command, tmp_path):
    (tmp_path / "export.csv").write_text("ID,A,B\n2,2,2\n")
    command(aged, "load", aged.table, tmp_path / "export.csv", "--position", 35)
    aged.deliver([update(40, 2, B=40)])
    age_state(aged, 15)
    command(aged, "prune")
    assert stage_files(aged) == []
    assert command(aged, "replay", aged.root / "bucket").status == 0
    aged.merge()
    aged.assert_holds({"ID": 2, "A": 2, "B": 40})


def test_nothing_is_pruned_past_a_pending_file_or_a_dead_letter(aged, command):
    aged.apply([insert(25, 2, A="x"), insert(26, 3, A=3)])
    age_state(aged, 15)
    assert command(aged, "prune").out.startswith("Deleted 2 stage files")
    aged.merge()
    assert "Deleted 0 stage files" in (out := command(aged, "prune").out)
    assert "follow a dead letter" in out
    command(aged, "dead-letters", "discard", "--all")
    assert command(aged, "prune").out.startswith("Deleted 2 stage files")


def test_nothing_is_pruned_past_an_unfinished_chunk_or_a_declared_load(aged, command):
    record = suspects_record(FolderStorage(aged.root / "state"))
    found = min(path.stat().st_mtime for path in (aged.root / "state").rglob("*.avro"))
    record.update(lambda sweep: sweep.chunks.update(stuck=Suspect("", 1, found, 0)))
    assert "Deleted 0 stage files" in command(aged, "prune").out
    record.update(lambda sweep: sweep.chunks.clear())

    aged.settings.sources = [PrefixedSource(prefix=str(aged.root / "bucket/chunk-3*"), epoch=0)]
    assert "awaits the load" in command(aged, "prune").out
    aged.deliver([insert(99, 1, A=0, C=0), insert(99, 2, A=0, C=0)])
    assert "Deleted 0 stage files" in command(aged, "prune").out
    aged.assert_holds({"ID": 1, "A": 30, "B": 10}, {"ID": 2, "A": 0, "C": 0})
    age_state(aged, 15)
    assert "Deleted 4 stage files" in command(aged, "prune").out


def test_the_copies_for_a_remote_engine_go_too(warehouse, command):
    warehouse.settings.warehouse.path = None
    warehouse.settings.warehouse.spark = SparkSettings(stage_bucket=str(warehouse.root / "copies"))
    warehouse.apply([insert(1, 1)])
    # As a merge leaves it.
    shutil.rmtree(warehouse.root / "state" / "pending")
    claim_table(FolderStorage(warehouse.root / "state"), ("t",), warehouse.table.lower())
    age_state(warehouse, 15)
    warehouse.apply([insert(2, 2)])
    command(warehouse, "prune")
    assert (
        len(list((warehouse.root / "copies").rglob("*.avro"))) == len(stage_files(warehouse)) == 1
    )


def test_no_change_is_too_late_for_an_audit_log(warehouse, command):
    warehouse.configure(mode="audit")
    warehouse.deliver([insert(2, 1, A=2)])
    age_state(warehouse, 15)
    assert command(warehouse, "prune").out.startswith("Deleted 1 stage file")
    warehouse.deliver([insert(1, 1, A=1)])
    assert sorted(row["A"] for row in warehouse.table_rows()) == [1, 2]


def test_a_replay_takes_only_its_tables_and_target_and_scans_for_a_truncate_again(both, command):
    other = f"{both.schema}.OTHER"
    both.deliver([insert(1, 1), truncate(2), insert(3, 3), *of(other, insert(4, 4))])
    # As a snapshot from before the truncate has it.
    put_document(both, 1, ID=1, _trail={"v": 1, "floor": "0150110", "at": "0150111"})
    for table, id_ in ((both.index, 3), (other.lower().replace(".", "_"), 4)):
        both.request("DELETE", f"/{table}/_doc/{id_}")
    choice = ("--table", both.table, "--target", "opensearch", "--from")
    done = command(both, "replay", both.root / "bucket", *choice, 2)
    assert done.out == "Replayed 2 changes to opensearch.\n"
    assert (list(both.documents()), both.documents(table=other)) == (["3"], {})
    assert both.merge().merged == {}
    assert command(both, "replay", both.root / "bucket", *choice, 9).status == 1


@pytest.mark.parametrize("is_counted", [True, False], ids=["counted", "by the first release"])
def test_a_missing_chunk_is_noticed_long_after(warehouse, command, monkeypatch, is_counted):
    monkeypatch.setattr(stats, "_MAX_LANDMARKS", 2)
    chunks = [[insert(10, 1, A=10)], [update(20, 1, A=20), insert(21, 3)], [insert(30, 2)]]
    if is_counted:
        warehouse.apply(*chunks)
        warehouse.merge()
    else:
        warehouse.deliver(*chunks)
        shutil.rmtree(warehouse.root / "state/history/@stats")
    warehouse.deliver([insert(40, 4)], [insert(50, 5)])
    age_state(warehouse, 15)
    stats.add_up_slips(FolderStorage(warehouse.root / "state"))
    command(warehouse, "prune")
    warehouse.bucket.delete("chunk-1")
    assert "lack the change" in command(warehouse, "replay", warehouse.root / "bucket").err
    assert command(warehouse, "verify", warehouse.root / "bucket", "--repair").status == 5
    assert [row["A"] for row in warehouse.table_rows() if row["ID"] in (1, 3)].count(20) == 1
    assert len(warehouse.table_rows()) == 5


def test_a_repair_after_pruning_does_not_outrank_a_late_chunk(aged, command):
    command(aged, "prune")
    overwrite_table(aged, [{"ID": 1, "A": 30, "B": 0}])
    assert command(aged, "verify", aged.root / "bucket", "--repair").status == 0
    late = aged.upload([update(15, 1, B=15)])
    command(aged, "replay", aged.root / "bucket")
    aged.deliver(late)
    aged.assert_holds({"ID": 1, "A": 30, "B": 15})


def test_a_repair_spares_the_rows_of_a_pruned_chunk_that_has_no_receipt(warehouse, command):
    first, second = warehouse.upload([insert(1, 1)]), warehouse.upload([insert(2, 2)])
    warehouse.deliver(first, second)
    shutil.rmtree(warehouse.root / "state" / "receipts")
    age_state(warehouse, 15)
    command(warehouse, "prune")
    assert command(warehouse, "verify", first.location, "--repair").status == 5
    warehouse.assert_holds({"ID": 1}, {"ID": 2})


@pytest.mark.parametrize("remedy", ["replay", "load"])
def test_a_file_that_is_pruned_before_its_note_is_written_is_not_lost(aged, command, remedy):
    aged.apply([update(40, 1, A=40)])
    (pending := aged.root / "state" / "pending").rename(aside := aged.root / "aside")
    aged.settings.warehouse.keep_days = 0
    assert command(aged, "prune").out.startswith("Deleted 4 stage files")
    aside.rename(pending)
    assert "trailfold replay" in merge_tick(aged.settings).errors[0]

    (export := aged.root / "export.csv").write_text("ID,A,B\n1,40,10\n")
    given = [aged.table, export, "--position", 40] if remedy == "load" else [aged.root / "bucket"]
    assert command(aged, remedy, *given).status == 0
    aged.merge()
    aged.assert_holds({"ID": 1, "A": 40, "B": 10})
