import json
from decimal import Decimal

import pytest

from tests.support.decoding import blocks, decode, images, in_table
from tests.support.records import delete, insert, record, truncate, update
from tests.support.writers import json_row_chunk
from trailfold.changes.position import pos_of
from trailfold.errors import ChunkError
from trailfold.local.file_writer import json_chunk

LOOKS_LIKE_A_BOUNDARY = '}{"table": },\n{"table" }{'
RECORDS = in_table(*(insert(n, n, NOTE=LOOKS_LIKE_A_BOUNDARY + "é" * n) for n in range(1, 200)))
LINES = [json.dumps(r, ensure_ascii=False) for r in RECORDS]
FRAMINGS = {
    "lines": "\n".join(LINES) + "\n",
    "no final newline": "\n".join(LINES),
    "windows": "\ufeff" + "\r\n".join(LINES) + "\r\n",
    "blank lines": "\n \n" + "\n\n".join(LINES) + "\n\n",
    "no separator": "".join(LINES),
    "pretty": "\n".join(json.dumps(r, indent=2) for r in RECORDS),
    "files run together": "".join(f"\ufeff{line}\n" for line in LINES),
    "array": json.dumps(RECORDS),
    "pretty array": "\ufeff" + json.dumps(RECORDS, indent=2, sort_keys=True) + "\n",
}


@pytest.mark.parametrize("block_bytes", [7, 1000, 1 << 20])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_every_framing_gives_the_same_changes(framing, block_bytes, read_by):
    read_by(block_bytes)
    assert [c.after for c in decode(FRAMINGS[framing].encode())] == [r["after"] for r in RECORDS]


@pytest.mark.parametrize("framing", FRAMINGS)
def test_every_framing_is_streamed(framing, read_by):
    read_by(1000)
    assert max(block.size for block in blocks(FRAMINGS[framing].encode())) < 8000


@pytest.mark.parametrize("data", [b"", b"\n", b"[]"])
def test_an_empty_file_has_no_changes(data):
    assert decode(data) == []


def test_missing_null_and_every_digit_are_kept():
    wide = Decimal("12345678901234567890123456789012345.670")
    [change] = decode(json_chunk(in_table(update(2**70, 10**30 + 1, A=None, B=wide, C=True))))
    assert change.after == {"ID": 10**30 + 1, "A": None, "B": wide, "C": True}
    assert str(change.after["B"]) == str(wide)
    assert int(pos_of(change.position)) == 2**70


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (b'{"table":"S.T","op_type":"I","pos":"3","after":{"ID":"secret', "truncated"),
        (b'{"table":"S.T","op_type":"I","pos":"3","after":{"ID":secret}}', "malformed"),
        (b'{"table":"S.T","op_type":"I","pos":"3","after":{"ID":"secret\xe9"}}', "UTF-8"),
        (b'{"table":"S.T","op_type":"I","pos":"3","before":{},"after":"secret"}', "after"),
        (b'{"table":"S.T","op_type":"I","after":{"ID":1}}', "metaColumnsTemplate"),
        (b'{"table":"S.T","pos":"3","after":{"ID":1}}', "metaColumnsTemplate"),
        (b'{"op_type":"I","pos":"3","after":{"ID":1}}', "`table`"),
        (b'{"table":"S.T","op_type":"I","pos":"3.5","after":{"ID":1}}', "integer"),
        (b'{"table":"S.T","op_type":"X","pos":"3","after":{"ID":1}}', "'X'"),
        (b'{"table":"..","op_type":"I","pos":"3","after":{"ID":1}}', "table's name"),
        (b'{"table":"S.U","op_type":"I","pos":"3","after":{"ID":1}}', "--key S.U="),
        (b'{"after":{"A":' + b"[" * 100_000, "nested"),
        (b'{"after":{"A":' + b"[" * 101 + b"]" * 101 + b"}}", "over 100 levels"),
        (b'{"table":"S.T","op_type":"I","pos":"3","after":{"ID":"secret\\ud800"}}', "surrogate"),
        (b'{"table":["S"],"op_type":"I","pos":"3","after":{"ID":1}}', "`table`"),
        (b'{"table":"S.T","op_type":"I","pos":"3","primary_keys":[1],"ID":1}', "`primary_keys`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named_by_line_after_the_good_ones_were_delivered(line, named):
    good = json_chunk(in_table(insert(1, 1), insert(2, 2)))
    delivered = []
    with pytest.raises(ChunkError) as refusal:
        delivered.extend(change for block in blocks(good + line) for change in block.changes)
    assert f"line 3 (byte {len(good)})" in str(refusal.value)
    assert named in str(refusal.value)
    assert "secret" not in str(refusal.value)
    assert len(delivered) == 2


@pytest.mark.parametrize("ending", ["", ","])
def test_an_array_that_is_cut_between_records_is_not_taken_for_whole(ending):
    with pytest.raises(ChunkError):
        decode(("[" + ",".join(LINES) + ending).encode())


def test_a_value_may_nest_as_deep_as_the_limit():
    deep = json.loads("[" * 100 + "]" * 100)
    [change] = decode(json_chunk(in_table(insert(1, 1, A=deep, B="{" * 500))))
    assert change.after["A"] == deep


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_says_the_encoding(encoding):
    assert images(FRAMINGS["windows"].encode(encoding)) == images(FRAMINGS["lines"])


def test_another_encoding_is_read_once_it_is_named():
    data = FRAMINGS["lines"].encode("cp1252")
    with pytest.raises(ChunkError, match=r"line 1 .*format\.encoding"):
        decode(data)
    assert images(data, format={"encoding": "windows-1252"}) == images(FRAMINGS["lines"])


@pytest.mark.parametrize("join", ["\n".join, lambda rows: f"[{','.join(rows)}]"])
def test_row_json_keeps_missing_null_and_value_apart(join, read_by):
    read_by(50)
    rows = [insert(1, 1, A="a", B=None), update(2, 1, A=None), delete(3, 1), truncate(4)]
    data = join(json_row_chunk(in_table(*rows)).decode().splitlines())
    assert images(data) == images(json_chunk(in_table(*rows)))
    assert images(data, null_in_update="missing")[1] == ("U", {}, {"ID": 1})


def test_flattened_images_are_still_images():
    data = '{"table":"S.T","op_type":"U","pos":1,"primary_keys":["ID"],"tokens.R":"",'
    data += '"before.ID":1,"after.ID":2}'
    assert images(data) == [("U", {"ID": 1}, {"ID": 2})]


def test_a_declared_key_wins_and_may_be_typed_in_any_case():
    data = json_chunk(in_table(truncate(1), insert(2, 1, SKU="a"), delete(3, 1)))
    assert decode(data, tables={"s.t": {"key": ["sku"]}})[1].table.key == ("SKU",)
    with pytest.raises(ChunkError, match=r"columns are \(ID, SKU\)"):
        decode(data, tables={"S.T": {"key": ["SKV"]}})


def test_a_record_without_primary_keys_uses_the_chunks_earlier_ones():
    data = json_chunk(in_table(insert(1, 1), record("D", 2, {"ID": 1}, primary_keys=None)))
    assert decode(data)[1].table.key == ("ID",)
