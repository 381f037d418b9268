import json
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.decoding import blocks, decode, in_table
from tests.support.records import delete, insert, record, truncate, update
from trailfold.changes.position import pos_of
from trailfold.config.settings import TableSettings
from trailfold.errors import ChunkError
from trailfold.formats import op_json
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
    "array": json.dumps(RECORDS),
    "pretty array": "\ufeff" + json.dumps(RECORDS, indent=2, sort_keys=True) + "\n",
}


@pytest.mark.parametrize("block_bytes", [7, 1000, 1 << 20])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_every_framing_gives_the_same_changes(framing, block_bytes, monkeypatch):
    monkeypatch.setattr(op_json, "_BLOCK_BYTES", block_bytes)
    assert [c.after for c in decode(FRAMINGS[framing].encode())] == [r["after"] for r in RECORDS]


@pytest.mark.parametrize("framing", FRAMINGS)
def test_every_framing_is_streamed(framing, monkeypatch):
    monkeypatch.setattr(op_json, "_BLOCK_BYTES", 1000)
    assert max(block.size for block in blocks(FRAMINGS[framing].encode())) < 4000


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
        (b'{"table":"S.T","op_type":"I","pos":"3","after":"secret"}', "after"),
        (b'{"table":"S.T","op_type":"I","after":{"ID":1}}', "metaColumnsTemplate"),
        (b'{"table":"S.T","pos":"3","after":{"ID":1}}', "metaColumnsTemplate"),
        (b'{"op_type":"I","pos":"3","after":{"ID":1}}', "`table`"),
        (b'{"table":"S.T","op_type":"I","pos":"3.5","after":{"ID":1}}', "integer"),
        (b'{"table":"S.T","op_type":"X","pos":"3","after":{"ID":1}}', "'X'"),
        (b'{"table":"..","op_type":"I","pos":"3","after":{"ID":1}}', "table's name"),
        (b'{"table":"S.U","op_type":"I","pos":"3","after":{"ID":1}}', "--key S.U="),
        (b'{"after":{"A":' + b"[" * 100_000, "nested"),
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


def test_a_record_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(op_json, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(ChunkError, match="no record ends within 1 MiB"):
        decode(json_chunk(in_table(insert(1, 1, A="x" * (1 << 21)), insert(2, 2))))


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"\x1f\x8b\x08", "gzip"),
        (LINES[0].encode("utf-16"), "UTF-16"),
        (b"I\x01S.T\x01", "neither JSON"),
        (b'{"table":"S.T","op_type":"I","pos":"1","primary_keys":["ID"],"ID":1}', "row JSON"),
    ],
    ids=["gzip", "utf-16", "delimited", "row"],
)
def test_other_formats_are_refused_by_name(data, named):
    with pytest.raises(ChunkError, match=named):
        decode(data)


def test_a_declared_key_wins_and_may_be_typed_in_any_case():
    data = json_chunk(in_table(truncate(1), insert(2, 1, SKU="a"), delete(3, 1)))
    assert decode(data, tables={"s.t": TableSettings(key=("sku",))})[1].table.key == ("SKU",)
    with pytest.raises(ChunkError, match=r"columns are \(ID, SKU\)"):
        decode(data, tables={"S.T": TableSettings(key=("SKV",))})


def test_a_record_without_primary_keys_uses_the_chunks_earlier_ones():
    data = json_chunk(in_table(insert(1, 1), record("D", 2, {"ID": 1}, primary_keys=None)))
    assert decode(data)[1].table.key == ("ID",)


@given(
    st.sampled_from(["lines", "array"]),
    st.integers(0, 600),
    st.integers(0, 9),
    st.binary(max_size=4),
)
def test_damage_gives_a_chunk_error_and_never_a_crash(framing, at, removed, inserted):
    data = FRAMINGS[framing].encode()
    with suppress(ChunkError):
        assert len(decode(data[:at] + inserted + data[at + removed :])) == len(RECORDS)
