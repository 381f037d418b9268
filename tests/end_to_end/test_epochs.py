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
def test_a_second_trail_in_one_epoch_is_refused_whichever_comes_first(warehouse, chunks):
    warehouse.apply(chunks[0])
    [error] = warehouse.try_apply(chunks[1]).errors()
    assert "different trails" in error
    assert "`epoch`" in error
    warehouse.apply(chunks[0])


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
