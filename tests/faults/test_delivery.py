"""Refusals, lost replies and repeats on the way to a target."""

import json
import time

import pytest

from functions import lambda_apply
from tests.support.aws_events import Context, direct
from tests.support.proxy import lose_reply, refuse, row_writes
from tests.support.records import delete, insert, update
from trailfold.cloud.function import warm_applier
from trailfold.errors import TableError
from trailfold.local.file_writer import json_chunk
from trailfold.local.sail import SailEngine
from trailfold.pipeline.merge import merge_tick


def test_only_the_item_that_got_429_is_sent_again_after_growing_pauses(search, proxy, monkeypatch):
    def reject_last(call):
        others = b"".join(call.body.splitlines(keepends=True)[:-2])
        items = json.loads(call.forward(others)[2])["items"] if others else []
        busy = {"create": {"status": 429, "error": {"type": "rejected_execution_exception"}}}
        return 200, {}, json.dumps({"errors": True, "items": [*items, busy]}).encode()

    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    proxy.on(row_writes(search), reject_last, times=4)
    search.apply([insert(n, n) for n in (1, 2, 3)])
    search.assert_holds({"ID": 1}, {"ID": 2}, {"ID": 3})
    assert [call.body.count(b"create") for call in proxy.sent(row_writes(search))] == [3, *[1] * 4]
    assert len(pauses) == 4
    assert pauses[-1] > 2 * pauses[0] > 0


def test_413_splits_a_request_and_only_the_oversized_row_is_a_dead_letter(search, proxy):
    proxy.on("_bulk", lambda c: refuse(413)(c) if len(c.body) > 2000 else c.forward(), times=1000)
    search.apply([insert(n, n, A="x" * (5000 if n == 7 else 100)) for n in range(1, 41)])
    assert len(search.documents()) == 39
    [letter] = search.letters()
    assert (letter["key"], "413" in letter["reason"]) == ("7", True)


BEFORE = [insert(1, 1, A=1), insert(2, 2, A=2)]
CHANGES = [update(3, 1, B=3), delete(4, 2), insert(5, 5, A=5)]
AFTER = {"ID": 1, "A": 1, "B": 3}, {"ID": 5, "A": 5}


def test_a_write_whose_reply_is_lost_leaves_the_index_the_same(search, proxy):
    search.apply(BEFORE)
    proxy.calls.clear()
    proxy.on("tombstones/_bulk", lose_reply, times=2)
    proxy.on(row_writes(search), lose_reply)
    search.apply(CHANGES)
    bodies = [call.body for call in proxy.sent(row_writes(search))]
    assert bodies.count(bodies[0]) == 2
    search.assert_holds(*AFTER)
    assert search.letters() == []


def test_a_merge_whose_reply_is_lost_leaves_the_table_the_same(warehouse, monkeypatch):
    def take_and_fall_silent(self, step, until, take=SailEngine.take):
        take(self, step, until)
        if step.text.startswith("MERGE"):
            raise TableError("the reply was lost", "Try again")

    warehouse.deliver(BEFORE)
    warehouse.apply(CHANGES)
    with monkeypatch.context() as patch:
        patch.setattr(SailEngine, "take", take_and_fall_silent)
        assert merge_tick(warehouse.settings).errors
    warehouse.assert_holds(*AFTER)
    assert warehouse.merge().merged
    warehouse.assert_holds(*AFTER)


def test_an_oddly_named_object_is_read_and_read_again_when_it_is_replaced(
    both, s3, s3_bucket, monkeypatch
):
    both.settings.state = f"s3://{s3_bucket}/state"
    monkeypatch.setenv("TRAILFOLD_STATE", both.settings.state)
    monkeypatch.setenv("TRAILFOLD_OPENSEARCH_URL", both.url)
    monkeypatch.setenv("TRAILFOLD_WAREHOUSE_PATH", both.settings.warehouse.path)
    warm_applier.cache_clear()
    name = "a b+c=1.json"
    for records, rows in ((BEFORE, [change["after"] for change in BEFORE]), (CHANGES, AFTER)):
        stored = s3.put_object(Bucket=s3_bucket, Key=name, Body=json_chunk(both.named(records)))
        lambda_apply.handler(direct(s3_bucket, name, etag=stored["ETag"].strip('"')), Context())
        both.merge()
        both.assert_holds(*rows)


@pytest.mark.parametrize("has_landed", [False, True], ids=["before its write", "after it"])
def test_a_stalled_call_that_a_second_worker_overtakes_changes_nothing(
    search, proxy, workers, has_landed
):
    def stall(call):
        reply = has_landed and call.forward()
        overtaking.append(workers.announce(chunk))
        search.deliver([update(6, 1, B=6), delete(7, 5)])
        return reply or call.forward()

    search.settings.warehouse.path = str(search.root / "warehouse")
    search.deliver(BEFORE)
    chunk, overtaking = search.upload(CHANGES), []
    proxy.on(row_writes(search), stall)
    stalled = workers.announce(chunk)
    assert [(report.changes, report.errors()) for report in (stalled, *overtaking)] == [(3, [])] * 2
    search.merge()
    search.assert_holds({"ID": 1, "A": 1, "B": 6})
    assert workers.announce(chunk).repeats == 1
