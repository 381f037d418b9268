"""Trails whose positions start again."""

import pytest

from tests.support.records import delete, insert, update
from trailfold.config.source import PrefixedSource
from trailfold.local.file_writer import json_chunk
from trailfold.pipeline.chunk import Chunk


def at(time, *records):
    return [record | {"op_ts": f"2024-03-{time}:00:00.000000"} for record in records]


OLD_TRAIL = at("01 12", insert(100, 1, A="old"), insert(900, 2, A="old"))
NEW_TRAIL = at("02 12", update(5, 1, A="new"), delete(6, 2))


@pytest.mark.parametrize("chunks", [(OLD_TRAIL, NEW_TRAIL), (NEW_TRAIL, OLD_TRAIL)])
def test_a_second_trail_is_refused_by_name_until_it_has_its_own_epoch(both, chunks):
    first, second = both.upload(chunks[0]), Chunk(both.bucket, "second/chunk")
    both.bucket.write(second.name, json_chunk(both.named(chunks[1])))
    both.deliver(first)
    [error] = both.try_apply(second).errors()
    assert all(words in error for words in ("different trails", "`epoch`", both.table))
    both.deliver(first)
    both.assert_holds(*(change["after"] for change in chunks[0] if change["after"]))

    # A finished chunk keeps its epoch, so the refused one is put after it or before.
    epoch = 2 if chunks[1] is NEW_TRAIL else 0
    both.settings.sources = [PrefixedSource(prefix=both.bucket.location("second/"), epoch=epoch)]
    both.deliver(second)
    both.assert_holds({"ID": 1, "A": "new"})


def test_a_clock_that_is_put_back_is_no_reset(warehouse):
    warehouse.deliver(at("01 03", insert(1, 1, A=1)), at("01 02", update(2, 1, A=2)))
    warehouse.assert_holds({"ID": 1, "A": 2})


def test_epochs_order_a_load_and_two_trails_whatever_their_positions(both):
    load = at("09 12", insert(-7, 1, A="load"), insert(9999, 2, A="load"), insert(1, 3, A="load"))
    both.settings.sources = [
        PrefixedSource(prefix=both.bucket.location("load/"), epoch=0),
        PrefixedSource(prefix=both.bucket.location("trail/2"), epoch=2),
    ]
    for name, records in {"trail/2/a": NEW_TRAIL, "trail/2a": OLD_TRAIL, "load/a": load}.items():
        both.bucket.write(name, json_chunk(both.named(records)))
        both.deliver(Chunk(both.bucket, name))
    both.assert_holds({"ID": 1, "A": "new"}, {"ID": 3, "A": "load"})
