from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from tests.support.decoding import blocks, decode, in_table
from tests.support.records import delete, insert, record, update
from trailfold.changes.change import Op
from trailfold.errors import ChunkError
from trailfold.formats import limits
from trailfold.local.file_writer import avro_op_chunk, avro_row_chunk

TYPES = {"ID": "long", "A": "string", "B": "double"}


def test_the_operation_layout_keeps_missing_null_and_value_apart():
    records = in_table(insert(1, 1, A="a", B=None), update(2, 1, A=None), delete(3, 1))
    changes = decode(avro_op_chunk(records, TYPES))
    assert [(c.op, c.before, c.after) for c in changes] == [
        (Op.INSERT, {}, {"ID": 1, "A": "a", "B": None}),
        (Op.UPDATE, {}, {"ID": 1, "A": None}),
        (Op.DELETE, {"ID": 1}, {}),
    ]
    assert (changes[0].table.name, changes[0].table.key) == ("S.T", ("ID",))


@pytest.mark.parametrize("layout", [avro_op_chunk, avro_row_chunk])
@pytest.mark.parametrize(
    ("avro", "written", "read", "declared"),
    [
        ("int", -(2**31), -(2**31), "int"),
        ("long", 2**63 - 1, 2**63 - 1, "bigint"),
        ("double", 0.1, 0.1, "double"),
        ("double", float("nan"), "NaN", "double"),
        ("boolean", False, False, "boolean"),
        ("bytes", b"\x00\xff", b"\x00\xff", "binary"),
        ("string", "a\x00é", "a\x00é", "None"),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 3},
            Decimal("9" * 35 + ".125"),
            Decimal("9" * 35 + ".125"),
            "decimal(38,3)",
        ),
        (
            {"type": "long", "logicalType": "timestamp-micros"},
            datetime(9999, 12, 31, 23, 59, 59, 999_999, UTC),
            "9999-12-31 23:59:59.999999",
            "timestamp",
        ),
        (
            {"type": "long", "logicalType": "timestamp-nanos"},
            -1,
            "1969-12-31 23:59:59.999999999",
            "timestamp",
        ),
        (
            {"type": "long", "logicalType": "local-timestamp-millis"},
            datetime(2024, 1, 2, 3, 4, 5, 6000),
            "2024-01-02 03:04:05.006000",
            "timestamp",
        ),
        ({"type": "long", "logicalType": "time-micros"}, time(1, 2, 3), "01:02:03", "None"),
        (
            {"type": "fixed", "name": "d", "size": 4, "logicalType": "decimal", "precision": 9},
            Decimal(-5),
            Decimal(-5),
            "decimal(9,0)",
        ),
        ({"type": "int", "logicalType": "date"}, date(1, 1, 1), "0001-01-01", "date"),
    ],
)
def test_each_type_arrives_whole(layout, avro, written, read, declared):
    [change] = decode(layout(in_table(insert(1, 1, A=written)), {"ID": "long", "A": avro}))
    assert change.after == {"ID": 1, "A": read}
    assert str(change.table.types.get("A")) == declared


@pytest.mark.parametrize(
    "records",
    [[update(1, 1, A="a")], [delete(1, 2), insert(1, 1, A="a")]],
    ids=["update", "key change"],
)
def test_a_null_in_a_row_update_is_refused_until_a_setting_says_what_it_means(records):
    data = avro_row_chunk(in_table(*records), TYPES)
    with pytest.raises(ChunkError, match=r"null in B.*null_in_update"):
        decode(data)
    assert decode(data, null_in_update="null")[-1].after == {"ID": 1, "A": "a", "B": None}
    assert decode(data, null_in_update="missing")[-1].after == {"ID": 1, "A": "a"}


def test_the_row_layout_needs_no_setting_for_what_is_not_ambiguous():
    records = [insert(1, 1), update(2, 1, A="a", B=1.0), delete(3, 1), record("T", 4)]
    changes = decode(avro_row_chunk(in_table(*records), TYPES))
    assert [change.op for change in changes] == list("IUDT")
    assert changes[2].before["ID"] == 1


LONG = avro_op_chunk(in_table(*(insert(n, n, A="x" * 50) for n in range(1, 1000))), TYPES)


def test_a_cut_off_file_names_the_offset_after_its_whole_blocks_were_delivered():
    delivered = []
    with pytest.raises(ChunkError, match=r"byte \d{6}: .*cut off"):
        delivered.extend(change for block in blocks(LONG[:-100]) for change in block.changes)
    assert 500 < len(delivered) < 999


@pytest.mark.parametrize("codec", ["deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_every_codec_is_read_up_to_the_limit(codec, monkeypatch):
    data = avro_op_chunk(in_table(insert(1, 1, A="x" * (2 << 20))), TYPES, codec)
    assert len(decode(data)[0].after["A"]) == 2 << 20
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(ChunkError, match="block is larger than 1 MiB"):
        decode(data)


def test_a_value_beyond_its_logical_type_is_neither_rounded_nor_fatal():
    money = {"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": 2}
    types = {"ID": "long", "A": money, "B": {"type": "long", "logicalType": "timestamp-millis"}}
    data = avro_op_chunk(in_table(insert(1, 1, A=(1234567).to_bytes(3), B=-(10**15))), types)
    assert decode(data)[0].after == {
        "ID": 1,
        "A": Decimal("12345.67"),
        "B": f"{-(10**15)} millis from 1970",
    }


def test_snappys_checksum_is_checked():
    data = avro_op_chunk(in_table(insert(1, 1, A="original")), TYPES, "snappy")
    with pytest.raises(ChunkError, match="corrupt"):
        decode(data.replace(b"original", b"mangled!"))


def test_an_unknown_codec_or_a_nested_column_is_refused_by_name():
    with pytest.raises(ChunkError, match="codec 'lzo!'"):
        decode(LONG.replace(b"codec\x08null", b"codec\x08lzo!"))
    endless = {"ID": "long", "A": {"type": "array", "items": "null"}}
    with pytest.raises(ChunkError, match="A has the type array"):
        decode(avro_op_chunk(in_table(insert(1, 1)), endless))
