"""Beside workers, crashes and other rebuilds, a row index still equals its source."""

import random
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.history import history
from tests.support.rebuilding import EVERY_REQUEST, SWAP, Run, indexes, polling
from tests.support.records import delete, insert, truncate, update
from trailfold.errors import TableError
from trailfold.search.rebuild.generations import OvertakenError


def shuffled(search, seed, length, size):
    chance = random.Random(seed)
    log, rows = history(chance, length)
    chunks = [search.upload(log[at : at + size]) for at in range(0, length, size)]
    chunks += chance.sample(chunks, len(chunks) // 5)
    chance.shuffle(chunks)
    return chunks, rows


@pytest.mark.parametrize("seed", range(20 if EVERY_REQUEST else 1))
def test_workers_never_fail_and_a_reader_sees_no_gap_through_two_rebuilds(search, seed):
    chunks, rows = shuffled(search, seed, 450, 5)
    steady = [insert(1000 + n, n, A=0, KEPT=True) for n in range(100, 150)]
    search.apply(steady, chunks[0])
    search.documents()
    search.declare(A="bigint")
    with (
        polling(search, search.index, {"term": {"KEPT": True}}) as seen,
        ThreadPoolExecutor(3) as pool,
    ):
        applied = pool.map(search.apply, chunks)
        first, second = Run(search).finish(), Run(search).finish()
        list(applied)
    assert set(seen) == {50}
    assert (first.changes, indexes(search, search.index)) == (
        ["A: double becomes long"],
        [second.name],
    )
    search.assert_holds(*rows, *(record["after"] for record in steady))


def test_a_chunk_between_each_two_requests_of_a_rebuild_is_not_lost(search):
    chunks, rows = shuffled(search, 3, 120, 3)
    search.apply(*chunks[:20])
    run = Run(search)

    def from_now_on():
        for number in range(1, 13):
            run.before(len(run.requests) + number, lambda: search.apply(chunks.pop()))

    run.before("/_refresh", from_now_on).finish()
    search.apply(*chunks[20:])
    search.assert_holds(*rows)


@pytest.mark.parametrize("removal", [delete(5, 1), truncate(5)], ids=["delete", "truncate"])
def test_a_row_that_goes_between_the_copys_read_and_its_write_stays_gone(search, removal):
    search.apply([insert(1, 1), insert(9, 2)])
    run = Run(search)
    run.before("/_search", lambda: run.before("/_bulk", lambda: search.apply([removal]))).finish()
    search.assert_holds({"ID": 2})


def test_a_truncate_after_the_copy_reaches_the_new_index(search):
    search.apply([insert(1, 1), insert(9, 2)])
    Run(search).before(SWAP, lambda: search.apply([truncate(5)])).finish()
    search.assert_holds({"ID": 2})


@pytest.mark.parametrize("earlier", [0, 1], ids=["an index", "an alias"])
def test_a_worker_that_stalls_through_a_swap_overwrites_nothing(search, proxy, earlier):
    """Its sequence number, 0, is also that of the newer row in the new index."""
    search.apply([insert(1, 1, A=1, B=1)])
    for _ in range(earlier):
        Run(search).finish()
    [old] = indexes(search, search.index)

    def rebuild_first(call):
        run = Run(search)
        run.before("/_refresh", lambda: search.apply([insert(3, 1, A=3, B=3)])).finish()
        return call.forward()

    proxy.on(f"/{old}/_bulk", rebuild_first)
    search.apply([update(2, 1, A=2), update(4, 1, C=4)])
    search.assert_holds({"ID": 1, "A": 3, "B": 3, "C": 4})
    assert old not in indexes(search, search.index)


def test_a_worker_that_began_before_the_rebuild_and_wrote_after_the_copy_is_not_lost(search, proxy):
    search.apply([insert(1, 1)])
    run, copied, written = Run(search), Event(), Event()
    run.before(SWAP, lambda: (copied.set(), written.wait(30)))
    with ThreadPoolExecutor(1) as pool:

        def copy_first(call):
            rebuilt.append(pool.submit(run.finish))
            assert copied.wait(30)
            return call.forward()

        rebuilt = []
        proxy.on(f"/{search.index}/_bulk", copy_first)
        search.apply([insert(2, 2)])
        written.set()
    rebuilt[0].result()
    search.assert_holds({"ID": 1}, {"ID": 2})


def test_a_worker_that_stalls_through_an_abandon_leaves_no_index(search, proxy):
    search.apply([insert(1, 1)])
    Run(search).dies("/_search")
    proxy.on(f"/{search.index}.", lambda call: call.forward(), times=1)
    proxy.on(f"/{search.index}.", lambda call: (Run(search).abandon(), call.forward())[1])
    search.apply([insert(2, 2)])
    assert indexes(search, search.index) == [search.index]
    search.assert_holds({"ID": 1}, {"ID": 2})


@pytest.mark.parametrize("when", ["/_close", "/_search", SWAP])
def test_of_two_rebuilds_at_once_the_later_one_wins(search, when):
    search.apply([insert(1, 1)])
    later = []
    run = Run(search).before(when, lambda: later.append(Run(search).finish()))
    with pytest.raises(OvertakenError):
        run.finish()
    search.apply([insert(2, 2)])
    assert indexes(search, search.index) == [later[0].name]
    search.assert_holds({"ID": 1}, {"ID": 2})


def test_an_abandon_that_comes_too_late_does_not_remove_the_index_in_use(search):
    search.apply([insert(1, 1)])
    first, listed, swapped = Run(search), Event(), Event()
    second = Run(search).before(SWAP, lambda: (listed.set(), swapped.wait(30)))
    with ThreadPoolExecutor(1) as pool:
        late = []
        first.before(
            SWAP, lambda: (late.append(pool.submit(second.abandon)), listed.wait(30))
        ).finish()
        swapped.set()
    with pytest.raises(TableError, match="another rebuild"):
        late[0].result()
    search.assert_holds({"ID": 1})


def test_a_swap_whose_reply_is_lost_is_no_failure(search):
    search.apply([insert(1, 1)])
    assert Run(search).repeating(SWAP).finish().documents == 1


@pytest.mark.parametrize("when", range(1, 60) if EVERY_REQUEST else ["/_close", "/_search", SWAP])
def test_after_a_crash_workers_go_on_and_the_next_run_ends_it(search, when):
    chunks, rows = shuffled(search, 7, 60, 10)
    search.apply(*chunks[:3])
    Run(search).dies(when)
    search.apply(*chunks[3:5])
    outcome = Run(search).finish()
    search.apply(*chunks[5:])
    search.assert_holds(*rows)
    assert indexes(search, search.index) == [outcome.name]
    assert search.request("GET", f"/{outcome.name}/_settings/index.hidden") == {}
