"""A worker that fails between a write and its check is made good, whatever receipts others left."""

import time
from types import SimpleNamespace

import pytest

from tests.support.proxy import row_writes
from tests.support.records import delete, insert
from trailfold.pipeline import receipts
from trailfold.pipeline.chunk import find_chunks
from trailfold.pipeline.stats import read_stats
from trailfold.search import client
from trailfold.search.nodes import Nodes
from trailfold.storage.folder import FolderStorage


class Killed(BaseException):
    pass


def test_a_row_that_a_dying_twin_brings_back_is_removed_by_the_sweep(search, workers, monkeypatch):
    search.upload([insert(1, 1, A=1)])
    search.upload([delete(2, 1)])
    inserted, deleted = find_chunks(str(search.root / "bucket"), search.settings)
    send = Nodes.send

    def overtaken_and_killed(nodes, method, path, body):
        if not path.startswith(f"/{search.index}/_bulk"):
            return send(nodes, method, path, body)
        monkeypatch.setattr(Nodes, "send", send)
        workers.announce(inserted)
        workers.announce(deleted)
        send(nodes, method, path, body)
        raise Killed

    monkeypatch.setattr(Nodes, "send", overtaken_and_killed)
    with pytest.raises(Killed):
        workers.announce(inserted)
    assert workers.announce(inserted).repeats == 1
    search.assert_holds({"ID": 1, "A": 1})

    workers.wait(7502)
    assert workers.tick().sent == 1
    workers.drain()
    search.assert_holds()
    stats = read_stats(FolderStorage(search.root / "state"))
    assert stats[search.table].counts["opensearch"].inserts == 1


def held_up(proxy, search):
    """A gateway gives up on the next write of rows, which runs when the test says so."""
    calls = []
    proxy.on(row_writes(search), lambda call: calls.append(call) or (504, {}, b"{}"))
    return calls


def test_a_create_that_lands_after_its_retry_and_its_delete_is_removed(search, proxy, workers):
    search.upload([insert(1, 1, A=1)])
    search.upload([delete(2, 1)])
    calls = held_up(proxy, search)
    for chunk in find_chunks(str(search.root / "bucket"), search.settings):
        assert not workers.announce(chunk).failures
    calls[0].forward()
    search.assert_holds({"ID": 1, "A": 1})

    workers.wait(7502)
    assert workers.tick().sent == 1
    workers.drain()
    search.assert_holds()


def test_a_command_outlasts_a_create_that_got_no_answer(search, proxy, monkeypatch):
    calls = held_up(proxy, search)

    def meanwhile(seconds):
        if seconds == client.LATE_REQUEST_SECONDS:
            search.apply([delete(2, 1)])
            calls[0].forward()
            search.assert_holds({"ID": 1, "A": 1})

    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=meanwhile, monotonic=time.monotonic))
    search.apply([insert(1, 1, A=1)])
    search.assert_holds()


def test_intents_do_not_outlast_their_chunks_application(search, proxy, workers, monkeypatch):
    search.settings.opensearch.retry_seconds = 0
    search.upload([insert(1, 1)])
    [chunk] = find_chunks(str(search.root / "bucket"), search.settings)
    monkeypatch.setattr(receipts, "_INTENT_SECONDS", -2)
    proxy.on("", lambda _: (503, {}, b"{}"), times=3)
    for _ in range(3):
        assert workers.announce(chunk).failures
        assert ["_intent_" in name for name in workers.receipts()] == [True]
    workers.announce(chunk)
    assert ["_intent_" in name for name in workers.receipts()] == [False]
