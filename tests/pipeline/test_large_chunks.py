"""A chunk that no one call can finish."""

import os
import random
import time

import pytest

from tests.support.records import delete, insert, update
from tests.support.writers import FORMATS, json_row_chunk
from trailfold.config.functions import FunctionSettings
from trailfold.config.load import validated
from trailfold.errors import OutageError
from trailfold.formats import avro_ocf
from trailfold.local.file_writer import json_chunk
from trailfold.pipeline import job, rounds
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.worker import work_on
from trailfold.storage.folder import FolderStorage

pytestmark = pytest.mark.usefixtures("short_runs")

TYPES = {"ID": "long", "A": "string"}


def history(rows, value="new"):
    """Changes, and the rows that they leave."""
    changes = [
        *(insert(n + 1, n, A="old") for n in range(rows)),
        *(update(rows + n + 1, n, A=value) for n in range(rows)),
        *(delete(2 * rows + n + 1, n) for n in range(0, rows, 2)),
    ]
    return changes, [{"ID": n, "A": value} for n in range(1, rows, 2)]


CHANGES, ROWS = history(120)


@pytest.mark.parametrize("format_", FORMATS)
def test_calls_with_no_time_at_all_still_finish_it_between_them(search, workers, format_):
    changes, rows = history(600 if format_.startswith(("avro", "parquet")) else 60)
    read = validated(FORMATS[format_].settings, "the test")
    search.settings.null_in_update, search.settings.format = read.null_in_update, read.format
    search.configure(key=("ID",), columns=tuple(TYPES), types={"ID": "bigint"})
    chunk = search.upload(FORMATS[format_].write(search.named(changes), TYPES, 1))

    reports = [workers.announce(chunk, seconds=0), *workers.drain(seconds=0)]
    assert len(reports) > 2
    assert not any(report.failures for report in reports)
    search.assert_holds(*rows)
    assert [name.split("_")[0] for name in workers.receipts()] == ["0-end"]
    assert workers.announce(chunk).repeats == 1


def test_a_call_stops_in_time_when_the_cluster_is_slow(search, workers, proxy):
    def slowly(call):
        time.sleep(call.body.count(b"\n") / 2000)
        return call.forward()

    changes, rows = history(1500)
    proxy.on("_bulk", slowly, times=10_000)
    first = workers.announce(search.upload(changes), seconds=1.5)
    assert 0 < first.changes < len(changes)
    assert first.left
    proxy.heal()
    workers.drain()
    search.assert_holds(*rows)


@pytest.mark.parametrize("format_", ["json", "avro_op_ocf"])
def test_its_parts_go_to_other_calls_and_may_run_in_any_order(
    search, workers, format_, monkeypatch
):
    monkeypatch.setattr(avro_ocf, "_RUN_RECORDS", 20)
    changes, rows = history(1200)
    search.settings.functions = FunctionSettings(part_bytes=1000)
    chunk = search.upload(FORMATS[format_].write(search.named(changes), TYPES, 1))
    own = workers.announce(chunk)
    assert len(workers.queue) == 3
    assert own.changes < len(changes) / 2
    random.Random(1).shuffle(workers.queue)
    assert sum(report.changes for report in [own, *workers.drain()]) < 1.1 * len(changes)
    search.assert_holds(*rows)
    assert len(workers.receipts()) == 1


def test_a_call_that_cannot_hand_on_keeps_the_parts_and_fails_for_the_rest(search, workers):
    def refuse(_errand):
        raise OutageError("the queue is down", "Wait")

    search.settings.functions = FunctionSettings(part_bytes=1000)
    changes, rows = history(40)
    chunk, attempts = search.upload(changes), 0
    while errors := work_on([chunk], Applier(search.settings), Deadline(0), refuse).errors():
        assert "the time ran out, and the queue is down" in errors[0]
        attempts += 1
    assert attempts > 2
    search.assert_holds(*rows)


def test_a_call_that_is_killed_leaves_a_checkpoint(search, workers, monkeypatch):
    class Killed(BaseException):
        pass

    def die_late(self, location, block, last):
        if block.start > 30_000:
            raise Killed
        take(self, location, block, last)

    chunk, take = search.upload(CHANGES), job.Job._take
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(rounds, "ROUND_CHANGES", 50)
        patch.setattr(job.Job, "_take", die_late)
        workers.announce(chunk)
    assert 0 < workers.announce(chunk).changes < len(CHANGES)
    search.assert_holds(*ROWS)


def test_an_object_that_is_replaced_between_calls_is_read_from_its_start(search, workers):
    chunk = search.upload(CHANGES[:120])
    workers.announce(chunk, seconds=0)
    # Its first changes lie before the checkpoint of the old version.
    search.bucket.write(chunk.name, json_chunk(search.named(CHANGES[::-1])))
    workers.drain()
    search.assert_holds(*ROWS)


def test_an_object_that_is_replaced_under_a_call_is_read_again(search, workers, monkeypatch):
    padded = [{**change, "tokens": {"pad": "x" * 12_000}} for change in CHANGES]
    chunk, stream = search.upload(padded[:120]), FolderStorage.stream

    def replace_after_one_piece(self, name, *rest):
        pieces = stream(self, name, *rest)
        yield next(pieces)
        monkeypatch.setattr(FolderStorage, "stream", stream)
        with open(chunk.location, "r+b") as file:  # noqa: PTH123
            file.write(json_chunk(search.named(padded[::-1])))
            os.fsync(file)
        yield from pieces

    monkeypatch.setattr(FolderStorage, "stream", replace_after_one_piece)
    assert not workers.announce(chunk).failures
    search.assert_holds(*ROWS)


@pytest.mark.parametrize("seconds", [0, 300], ids=["between calls", "between rounds"])
def test_no_cut_lets_half_a_key_change_pass_for_an_insert(search, workers, seconds, monkeypatch):
    """Its null means unchanged, which takes a dead letter wherever a batch happens to end."""
    monkeypatch.setattr(rounds, "ROUND_CHANGES", 1)
    search.settings.null_in_update = "missing"
    pad = "x" * 5000
    records = [insert(1, 1, A=pad, B=1), delete(2, 1), insert(2, 2, A=pad, B=None), delete(3, 9)]
    records[1]["before"]["A"] = pad
    chunk = search.upload(json_row_chunk(search.named(records)))
    workers.announce(chunk, seconds=seconds)
    assert bool(workers.drain(seconds)) == (not seconds)
    assert ["without B" in letter["reason"] for letter in search.letters()] == [True]


def test_wide_rows_make_shorter_rounds(warehouse, monkeypatch):
    monkeypatch.setattr(rounds, "ROUND_VALUES", 1000)
    columns = {f"C{n}": 1 for n in range(99)}
    warehouse.apply([insert(n + 1, n, **columns) for n in range(60)])
    assert 4 <= len(list(warehouse.root.rglob("stage/*.avro"))) <= 6


def test_a_call_that_fails_and_is_repeated_breeds_no_errands(search, workers):
    search.settings.functions = FunctionSettings(part_bytes=1000)
    bad, large = search.upload(b'{"table":'), search.upload(CHANGES)
    for _ in range(3):
        assert workers.announce(bad, large, seconds=0).failures.keys() == {
            bad.location,
            large.location,
        }
    assert not workers.queue


def test_parts_are_shared_out_once_however_often_their_call_fails(search, workers, proxy):
    search.settings.functions = FunctionSettings(part_bytes=1000)
    search.settings.opensearch.retry_seconds = 0
    proxy.on("/", lambda call: (503, {}, b""), times=10_000)
    chunk = search.upload(CHANGES)
    assert all(workers.announce(chunk).failures for _ in range(3))
    assert len(workers.queue) == 3
    proxy.heal()
    workers.announce(chunk)
    search.assert_holds(*ROWS)
    assert [report.changes for report in workers.drain()] == [0, 0, 0]


def test_of_a_replaced_objects_parts_just_one_starts_over(search, workers):
    search.settings.functions = FunctionSettings(part_bytes=1000)
    chunk = search.upload(CHANGES[:120])
    workers.announce(chunk)
    search.bucket.write(chunk.name, json_chunk(search.named(CHANGES)))
    assert sum(report.changes for report in workers.drain()) < 1.5 * len(CHANGES)
    search.assert_holds(*ROWS)
