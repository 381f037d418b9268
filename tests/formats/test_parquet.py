from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from io import BytesIO

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from tests.support.decoding import blocks, decode
from trailfold.config.settings import Settings
from trailfold.errors import ChunkError, StorageError
from trailfold.formats import limits
from trailfold.formats.parquet_survey import survey
from trailfold.pipeline.chunk import Chunk
from trailfold.storage.folder import FolderStorage
from trailfold.storage.object_file import ObjectFile


def written(column, **options):
    rows = len(column)
    metadata = {"table": "S.T", "op_type": "I", "pos": "1", "primary_keys": ["ID"], "ID": 1}
    file = BytesIO()
    table = pa.table({name: [value] * rows for name, value in metadata.items()} | {"A": column})
    parquet.write_table(table, file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("arrow", "value", "read", "declared"),
    [
        (pa.int16(), -5, -5, "int"),
        (pa.uint64(), 2**64 - 1, 2**64 - 1, "decimal(20,0)"),
        (pa.float64(), float("inf"), "Infinity", "double"),
        (pa.binary(), b"\0\xff", b"\0\xff", "binary"),
        (
            pa.decimal128(38, 3),
            Decimal("9" * 35 + ".125"),
            Decimal("9" * 35 + ".125"),
            "decimal(38,3)",
        ),
        (pa.decimal128(5, 2), Decimal("-0.05"), Decimal("-0.05"), "decimal(5,2)"),
        (pa.date32(), date(1, 1, 1), "0001-01-01", "date"),
        (pa.time64("us"), time(1, 2, 3), "01:02:03", "None"),
        (pa.timestamp("ms"), datetime(9999, 12, 31), "9999-12-31 00:00:00.000000", "timestamp"),
        (pa.timestamp("us", "Asia/Tokyo"), 1, "1970-01-01 00:00:00.000001", "timestamp"),
        (pa.timestamp("ns"), 123_456_789, "1970-01-01 00:00:00.123456789", "timestamp"),
        (pa.dictionary(pa.int32(), pa.string()), "é", "é", "None"),
        (pa.null(), None, None, "None"),
    ],
    ids=str,
)
def test_each_type_arrives_whole(arrow, value, read, declared):
    changes = decode(written(pa.array([value, None], arrow)))
    assert [change.after["A"] for change in changes] == [read, None]
    assert str(changes[0].table.types.get("A")) == declared


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_every_codec_and_row_group_is_read(codec):
    data = written(pa.array(range(1000)), compression=codec, row_group_size=300)
    assert [change.after["A"] for change in decode(data)] == list(range(1000))


def test_what_would_be_garbled_or_take_all_memory_is_refused(monkeypatch):
    with pytest.raises(ChunkError, match="A is an INT96"):
        decode(written(pa.array([datetime(9999, 1, 1)]), use_deprecated_int96_timestamps=True))
    with pytest.raises(ChunkError, match="A has the type"):
        decode(written(pa.array([[[1]]])))
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(ChunkError, match="over 500 times its size"):
        decode(written(pa.array(["x" * (4 << 20)]), compression="zstd"))


def test_nothing_is_delivered_from_a_file_with_a_wrong_page_checksum():
    data = written(pa.array(["1000 EUR"]), compression="none", write_page_checksum=True)
    assert decode(data)[0].after["A"] == "1000 EUR"
    with pytest.raises(ChunkError, match=r"byte \d+: .*wrong checksum"):
        next(blocks(data.replace(b"1000 EUR", b"9000 EUR")))


def test_rows_that_share_one_long_value_come_a_few_at_a_time():
    data = written(pa.array(["x" * (1 << 20)] * 40), compression="none")
    assert max(len(block.changes) for block in blocks(data)) <= 4


def test_a_failed_read_is_not_taken_for_damage(tmp_path, monkeypatch):
    def outage(*_):
        raise StorageError("the bucket is down", "Wait")

    data = written(pa.array([f"{n:099}" for n in range(40_000)]), compression="none")
    storage = FolderStorage(tmp_path)
    storage.write("chunk", data)
    reading = Chunk(storage, "chunk").blocks(Settings())
    next(reading)
    monkeypatch.setattr(ObjectFile, "readinto", outage)
    with pytest.raises(StorageError, match="is down"):
        list(reading)


SMALL = written(pa.array(["a"]))


@settings(max_examples=500)
@given(st.integers(1, len(SMALL)), st.binary(min_size=1, max_size=4))
def test_damage_raises_only_what_the_reader_expects(from_end, noise):
    at = len(SMALL) - from_end
    with suppress(ChunkError, ValueError, LookupError, TypeError, AttributeError):
        assert survey(BytesIO(SMALL[:at] + noise + SMALL[at + len(noise) :])).widest_row >= 1
