"""Races, lost replies and refusals, injected in front of a real OpenSearch."""

import json
from base64 import b64encode
from copy import deepcopy

import pytest

from tests.support.proxy import lose_reply, refuse, row_writes
from tests.support.records import delete, insert, truncate, update
from trailfold.pipeline.apply import Applier
from trailfold.search import pages, scan


def another_worker(search, *records):
    """A reply to a request that lets a second worker finish a chunk first."""
    settings = deepcopy(search.settings)
    settings.opensearch.url = search.url

    def respond(call):
        assert Applier(settings).apply([search.upload(records)]).errors() == []
        return call.forward()

    return respond


@pytest.mark.parametrize("removal", [delete(5, 1), truncate(5)], ids=["delete", "truncate"])
def test_a_removal_that_finishes_just_before_an_older_write_still_wins(search, proxy, removal):
    proxy.on(row_writes(search), another_worker(search, removal))
    search.apply([insert(1, 1), delete(9, 2)])
    search.assert_holds()


def test_a_write_between_our_read_and_our_write_is_not_lost(search, proxy):
    search.apply([insert(1, 1, A=1, B=1)])
    proxy.on(row_writes(search), another_worker(search, update(3, 1, B=3)))
    search.apply([update(2, 1, A=2, B=2)])
    search.assert_holds({"ID": 1, "A": 2, "B": 3})


def test_losing_the_race_to_map_a_column_is_no_error(search, proxy):
    search.apply([insert(1, 1)])
    conflict = {"error": {"reason": "mapper [A] cannot be changed from type [long] to [double]"}}
    proxy.on("_mapping", lambda call: call.forward(), times=2)
    proxy.on("_mapping", lambda call: (400, {}, json.dumps(conflict).encode()))
    search.apply([update(2, 1, A=1)])
    assert [call.method for call in proxy.sent("_mapping")].count("PUT") == 3
    search.assert_holds({"ID": 1, "A": 1})


def test_a_late_chunk_never_writes_a_deleted_row(search, proxy):
    search.deliver([delete(3, 1)], [insert(1, 1)])
    assert proxy.sent(row_writes(search)) == []


def test_a_repeat_changes_no_document(search):
    chunk = search.upload([insert(1, 1, A=1), update(2, 1, A=2), update(3, 2, A=3)])
    search.deliver(chunk, chunk)
    versions = [search.request("GET", f"/{search.index}/_doc/{id_}")["_version"] for id_ in "12"]
    assert versions == [1, 1]


def test_an_in_order_chunk_of_inserts_and_deletes_looks_up_no_tombstone(search, proxy):
    search.deliver([insert(1, 1), delete(2, 9)], [insert(3, 3), delete(4, 1), insert(5, 5)])
    reads = [json.loads(call.body)["ids"] for call in proxy.sent("tombstones/_mget")]
    assert {id_.partition("/")[0] for ids in reads for id_ in ids} == {search.index}


@pytest.mark.parametrize("applied", [False, True], ids=["before it lands", "after it lands"])
def test_a_crash_at_any_request_is_made_good_by_a_repeat(search, proxy, applied):
    search.settings.opensearch.retry_seconds = 0
    for survived in range(100):
        search.table = f"{search.schema}.RUN{survived}"
        search.apply([insert(1, 1, A=1), insert(4, 4, A=4), insert(5, 5, A=5)])
        chunk = search.upload([truncate(3), delete(6, 4), update(7, 5, B=7), insert(8, 8, A=8)])
        proxy.on("", lambda call: call.forward(), times=survived)
        proxy.on("", lose_reply if applied else lambda call: None, times=100)
        crashed = search.try_apply(chunk).failures
        proxy.heal()
        search.deliver([update(2, 1, B=2)], *([chunk] if crashed else []))
        search.assert_holds({"ID": 5, "A": 5, "B": 7}, {"ID": 8, "A": 8})
        if not crashed:
            break
    assert 10 < survived < 99


@pytest.mark.parametrize(
    "fault", [refuse(429), refuse(503), lose_reply], ids=["429", "503", "lost"]
)
@pytest.mark.parametrize("path", ["_bulk", "_mget", "_mapping"])
def test_a_passing_fault_is_retried(search, proxy, path, fault):
    proxy.on(path, fault, times=3)
    search.deliver([insert(1, 1), insert(2, 2)], [delete(3, 1), update(4, 2, A=1)])
    search.assert_holds({"ID": 2, "A": 1})


def test_requests_are_sized_in_bytes(search, proxy):
    search.settings.opensearch.max_request_bytes = 4000
    search.apply([insert(n, n, A="é" * 300) for n in range(1, 41)])
    assert 3000 < max(len(call.body) for call in proxy.sent("_bulk")) <= 4000
    assert len(search.documents()) == 40


def test_large_documents_are_read_a_few_at_a_time(search, proxy, monkeypatch):
    monkeypatch.setattr(pages, "_READ_BYTES", 10_000)
    search.deliver([insert(n, n, A="x" * 2000) for n in range(1, 41)])
    search.deliver([update(100 + n, n, B=n) for n in range(1, 41)])
    reads = [len(json.loads(call.body)["ids"]) for call in proxy.sent(f"{search.index}/_mget")]
    assert reads == [32, 4, 4]
    search.assert_holds(*({"ID": n, "A": "x" * 2000, "B": n} for n in range(1, 41)))


def test_a_blocked_index_fails_the_chunk_and_makes_no_dead_letters(search):
    search.apply([insert(1, 1)])
    search.request("PUT", f"/{search.index}/_settings", {"index.blocks.write": True})
    [error] = search.try_apply([insert(2, 2)]).errors()
    assert "403" in error
    assert search.letters() == []


def test_a_missing_ingest_pipeline_fails_the_chunk_and_makes_no_dead_letters(search):
    search.request("PUT", f"/{search.index}", {"settings": {"default_pipeline": "absent"}})
    assert search.try_apply([insert(1, 1)]).failures
    assert search.letters() == []


@pytest.mark.parametrize("body", [b'{"status": "ok"}', b"<html>"])
def test_a_server_that_is_not_opensearch_is_named_as_such(search, proxy, body):
    proxy.on("", lambda call: (200, {}, body))
    assert "does not answer as OpenSearch" in search.try_apply([insert(1, 1)]).errors()[0]


def test_a_truncate_reaches_unrefreshed_rows_even_if_a_page_is_lost(search, proxy, monkeypatch):
    monkeypatch.setattr(scan, "_PAGE_SIZE", 4)
    settings = {"refresh_interval": -1, "number_of_shards": 3}
    search.request("PUT", f"/{search.index}", {"settings": settings})
    search.apply([insert(n, n) for n in range(1, 30)])
    proxy.on("/_search/scroll", lose_reply)
    search.apply([truncate(29)])
    search.assert_holds({"ID": 29})


def test_a_failed_shard_fails_a_truncate(search, proxy):
    search.apply([insert(1, 1)])
    shards = {"_shards": {"total": 2, "successful": 1, "failed": 1}}
    proxy.on("_refresh", lambda call: (200, {}, json.dumps(shards).encode()))
    chunk = search.upload([truncate(2)])
    assert "shard" in search.try_apply(chunk).errors()[0]
    search.apply(chunk)
    search.assert_holds()


def test_documents_from_before_trailfold_count_as_oldest(search):
    for id_ in (1, 2, 3):
        search.request("PUT", f"/{search.index}/_doc/{id_}", {"ID": id_, "A": "old", "B": "old"})
    search.apply([update(1, 1, A="new"), delete(2, 2)])
    search.assert_holds({"ID": 1, "A": "new", "B": "old"}, {"ID": 3, "A": "old", "B": "old"})
    search.apply([truncate(3)])
    search.assert_holds()


def test_writes_through_an_alias_name_the_concrete_index(search, proxy):
    search.request("PUT", f"/{search.index}-v1", {"aliases": {search.index: {}}})
    search.apply([insert(1, 1)])
    assert len(proxy.sent(f"/{search.index}-v1/_bulk")) == 1
    search.assert_holds({"ID": 1})


def test_an_index_made_afresh_forgets_the_old_ones_deletes(search):
    search.apply([delete(9, 1), truncate(10)])
    search.request("DELETE", f"/{search.index}")
    search.apply([insert(1, 1)])
    search.assert_holds({"ID": 1})


def test_credentials_in_the_url_are_sent(search, proxy):
    search.settings.opensearch.url = proxy.url.replace("//", "//admin:p%40ss@")
    search.apply([insert(1, 1)])
    expected = f"Basic {b64encode(b'admin:p@ss').decode()}"
    assert {call.headers["Authorization"] for call in proxy.calls} == {expected}


def test_stored_documents_keep_their_format(search):
    search.apply([insert(10, 1, A=1, B=1), update(11, 1, B=2)])
    assert search.request("GET", f"/{search.index}/_source/1")["_trail"] == {
        "v": 1,
        "floor": "01502100",
        "at": "01502101",
        "except": {"ID": "01502111", "B": "01502111"},
    }
