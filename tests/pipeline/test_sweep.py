"""Whatever becomes of the events, the timer sees to every chunk, at a bounded cost."""

import shutil
from datetime import UTC, datetime

import pytest

from tests.support.records import insert
from trailfold.config.functions import FunctionSettings
from trailfold.errors import StorageOutageError
from trailfold.local.file_writer import json_chunk
from trailfold.pipeline import suspects, sweep
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk, find_chunks
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import Board
from trailfold.storage.folder import FolderStorage


@pytest.fixture
def listed(monkeypatch):
    """The names that listings have given."""
    names, entries = [], FolderStorage.entries

    def counting(*arguments, **options):
        for entry in entries(*arguments, **options):
            names.append(entry.name)
            yield entry

    monkeypatch.setattr(FolderStorage, "entries", counting)
    return names


def fill(site, count, series="T_2027", start=0):
    folder = site.root / "bucket"
    folder.mkdir(exist_ok=True)
    for n in range(start, start + count):
        (folder / f"{series}{n:05}").write_bytes(json_chunk(site.named([insert(n + 1, n)])))


def test_a_backlog_is_sent_a_few_calls_at_a_time(search, workers, monkeypatch):
    monkeypatch.setattr(suspects, "_ERRAND_CHUNKS", 5)
    monkeypatch.setattr(sweep, "MAX_WAITING", 15)
    search.settings.sweep.calls, search.settings.sweep.max_listed = 2, 10
    fill(search, 42)
    assert [workers.tick().sent for _ in range(4)] == [10, 0, 0, 0]
    assert len(workers.queue) == 2
    assert workers.tick().listed == 0
    workers.drain()
    assert sum(workers.settle() for _ in range(5)) == 32
    search.assert_holds(*({"ID": n} for n in range(42)))


def test_a_new_chunk_is_left_to_its_event_for_a_while(search, workers):
    search.settings.sweep.grace_seconds = 60
    announced, _ = search.upload([insert(1, 1)]), search.upload([insert(2, 2)])
    assert workers.tick().sent == 0
    workers.announce(announced)
    workers.wait(61)
    assert workers.settle() == 1


def test_a_tick_costs_the_same_for_ten_times_the_finished_chunks(search, workers, listed):
    search.settings.sweep.max_listed = 20
    costs = []
    for start, count in ((0, 150), (150, 1350)):
        fill(search, count, start=start)
        search.apply(*find_chunks(str(search.root / "bucket"), search.settings))
        shutil.rmtree(search.root / "state/timer", ignore_errors=True)
        listed.clear()
        assert workers.tick().sent == 0
        costs.append(len(listed))
    assert costs[0] == costs[1] < 200


def test_the_receipts_of_deleted_chunks_are_leapt_over(search, workers, listed):
    fill(search, 1500)
    search.apply(*find_chunks(str(search.root / "bucket"), search.settings))
    for path in sorted((search.root / "bucket").iterdir())[5:-5]:
        path.unlink()
    listed.clear()
    assert workers.tick().sent == 0
    assert len(listed) < 300


def test_a_lost_event_is_found_without_waiting_for_the_pass(search, workers):
    search.settings.sweep.max_listed = 10
    fill(search, 50, "A_2027")
    fill(search, 50, "B_2027")
    search.apply(*find_chunks(str(search.root / "bucket"), search.settings))
    for _ in range(12):
        workers.tick()
    fill(search, 1, "B_2027", start=50)
    assert workers.tick().sent == 1


def test_a_chunk_that_always_fails_blocks_nothing_and_waits_ever_longer(search, workers):
    bad = search.upload(b'{"table":')
    search.upload([insert(1, 1)])
    minutes = []
    for minute in range(0, 300, 3):
        report = workers.tick()
        minutes += [minute] * any(r.failures for r in workers.drain())
        workers.wait(180)
    search.assert_holds({"ID": 1})
    assert minutes == [0, 9, 24, 48, 93, 156, 219, 282]
    assert "line 1" in report.failing[bad.location]

    search.bucket.delete(bad.name)
    workers.tick()
    workers.wait(3600)
    assert (workers.tick().failing, workers.receipts()[1:]) == ({}, [])


def test_an_outage_is_no_fault_of_the_chunks_and_delays_them_little(search, workers, proxy):
    search.settings.opensearch.retry_seconds = 0
    proxy.on("/", lambda call: (503, {}, b""), times=10_000)
    fill(search, 3)
    for _ in range(20):
        report = workers.tick()
        workers.drain()
        workers.wait(180)
    assert (report.waiting, report.failing) == (3, {})
    assert report.longest_wait > 19 * 180
    proxy.heal()
    workers.tick()
    workers.wait(301)
    workers.settle()
    search.assert_holds({"ID": 0}, {"ID": 1}, {"ID": 2})


def test_a_chunk_that_kills_its_calls_ends_up_alone(search, workers):
    fill(search, 30)
    board = Board(Applier(search.settings).state)
    for _ in range(12):
        report = workers.tick()
        while workers.queue:
            errand = workers.queue.popleft()
            if any(item.location.endswith("00007") for item in errand.errand):
                board.begin(errand.id, 300)
            else:
                workers.run(errand)
        workers.wait(3601)
    search.assert_holds(*({"ID": n} for n in range(30) if n != 7))
    assert [at[-5:] for at, error in report.failing.items() if "died" in error] == ["00007"]


def test_an_errand_that_is_lost_is_sent_again_and_its_late_copy_does_nothing(search, workers):
    fill(search, 1)
    workers.tick()
    lost = workers.queue.pop()
    workers.wait(1300)
    assert workers.tick().sent == 1
    assert workers.run(lost).chunks == 0
    workers.settle()
    search.assert_holds({"ID": 0})


def test_a_chunk_whose_hand_off_was_lost_is_taken_up_at_its_checkpoint(search, workers, short_runs):
    workers.announce(search.upload([insert(n + 1, n) for n in range(100)]), seconds=0)
    workers.queue.clear()
    assert workers.tick().sent == 0
    workers.wait(301)
    assert workers.tick().sent == 1
    reports = workers.drain(seconds=0)
    assert len(reports) > 1
    assert workers.tick().waiting == 0
    search.assert_holds(*({"ID": n} for n in range(100)))


def test_what_is_no_chunk_is_never_sent(search, workers):
    search.settings.state = str(search.root / "bucket")
    search.bucket.write("open.tmp", b"{")
    search.bucket.write("empty", b"")
    fill(search, 1)
    assert [workers.settle() for _ in range(2)] == [1, 0]


def test_late_chunks_beyond_the_cap_are_left_to_the_sweep_and_live_ones_are_not(search, workers):
    search.settings.functions = FunctionSettings(late_seconds=600)
    search.settings.sweep.calls = 1
    now = {"op_ts": f"{datetime.now(UTC):%F %T}"}
    board = Board(Applier(search.settings).state)
    assert workers.announce(search.upload([insert(1, 1)])).changes == 1
    assert board.post("another call", limit=1)

    unswept = Chunk(FolderStorage(search.root), "elsewhere")
    unswept.storage.write(unswept.name, json_chunk(search.named([insert(3, 3)])))
    assert workers.announce(search.upload([insert(2, 2)])).deferred == 1
    assert workers.announce(search.upload([insert(4, 4) | now]), unswept).changes == 2
    board.remove(["another call"])
    assert workers.settle() == 1
    search.assert_holds({"ID": 1}, {"ID": 2}, {"ID": 3}, {"ID": 4})


def test_a_good_chunk_is_freed_from_the_batch_of_one_that_is_refused(search, workers):
    search.apply([insert(1, 1)])
    bad = search.upload([insert(2, 2, A=1) | {"primary_keys": ["A"]}])
    search.upload([insert(3, 3)])
    for _ in range(6):
        report = workers.tick()
        workers.drain()
        workers.wait(3601)
    assert list(report.failing) == [bad.location]
    search.assert_holds({"ID": 1}, {"ID": 3})


def test_of_two_ticks_at_once_one_sends_the_chunk(search, workers):
    fill(search, 1)
    slow = sweep.Sweep(Applier(search.settings), Deadline(300), workers.queue.append)
    assert (workers.tick().sent, slow.run().sent, len(workers.queue)) == (1, 0, 1)
    assert len(Board(Applier(search.settings).state).read()) == 1


def test_a_bucket_that_is_down_is_no_fault_of_the_chunks(search, workers, monkeypatch):
    def down(*_):
        raise StorageOutageError("no answer", "Wait")

    fill(search, 1)
    workers.tick()
    monkeypatch.setattr(FolderStorage, "stream", down)
    assert workers.drain()[0].failures
    report = workers.tick()
    assert (report.waiting, report.failing) == (1, {})


def test_more_failing_chunks_than_are_remembered_are_not_retried_hot(search, workers, monkeypatch):
    monkeypatch.setattr(suspects, "_MAX_FAILING", 2)
    for _ in range(6):
        search.upload(b'{"table":')
    sent = []
    for _ in range(15):
        sent.append(workers.tick().sent)
        workers.drain()
        workers.wait(180)
    assert sent[0] == 6
    assert max(sent[1:]) == 2
