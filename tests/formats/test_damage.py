"""Every format under damage, and at its limits."""

import gzip
import re
from contextlib import suppress
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.decoding import blocks, decode, in_table
from tests.support.records import delete, insert, move, record
from tests.support.writers import FORMATS
from trailfold.errors import ChunkError
from trailfold.formats import limits

TYPES = {"ID": "long", "NOTE": "string"}
TABLES = {"S.T": {"key": ["ID"], "columns": list(TYPES)}}
LOG = in_table(
    insert(1, 1, NOTE="één"),
    move(2, 1, 2, NOTE=None),
    delete(3, 2),
    record("T", 4),
    insert(5, 3, NOTE="last"),
)
# Arrow's reader is not ours to fuzz. Its input passes our reader of the footer first.
OURS = [name for name in FORMATS if not name.startswith("parquet")]


@cache
def written(format_):
    return FORMATS[format_].write(LOG, TYPES, 0)


def read(format_, data):
    return blocks(data, tables=TABLES, **FORMATS[format_].settings)


def delivered(format_, data):
    """What came before any fault, and the fault."""
    changes = []
    try:
        for block in read(format_, data):
            changes += [(c.op, c.position, c.before, c.after) for c in block.changes]
    except ChunkError as error:
        return changes, str(error)
    return changes, None


@pytest.mark.parametrize("format_", FORMATS)
def test_a_file_cut_anywhere_names_the_offset_and_delivers_no_shortened_value(format_):
    data = written(format_)
    whole, fault = delivered(format_, data)
    assert (len(whole) >= len(LOG), fault) == (True, None)
    unnoticed = set()
    for size in range(1, len(data), 1 + len(data) // 1500):
        changes, fault = delivered(format_, data[:size])
        assert changes == whole[: len(changes)]
        assert fault is None or re.search(r"byte \d", fault), fault
        if fault is None:
            unnoticed.add(size)
    # Only a cut between two records can pass. XML has a line break and a prolog there.
    assert len(unnoticed) <= 4 * len(whole)


EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 6),
        st.binary(max_size=4)
        | st.sampled_from([b'"', b"\n", b"\xff\xff", b"<", b"]]>", b"{", b",", b"\x01"]),
        st.booleans(),
    ),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("format_", OURS)
@settings(max_examples=400)
@given(EDITS)
def test_damage_gives_a_chunk_error_and_never_a_crash(format_, edits):
    data = written(format_)
    for share, removed, inserted, overwrites in edits:
        at = int(share * len(data))
        data = data[:at] + inserted + data[at + (len(inserted) if overwrites else removed) :]
    with suppress(ChunkError):
        assert sum(len(block.changes) for block in read(format_, data)) <= len(LOG) + 1


@pytest.mark.parametrize("format_", FORMATS)
def test_a_long_file_comes_in_short_blocks(format_, read_by):
    read_by(16 * 1024)
    log = in_table(*(insert(n, n, NOTE=f"n{n}") for n in range(1, 5001)))
    counts = [len(block.changes) for block in read(format_, FORMATS[format_].write(log, TYPES, 0))]
    assert (sum(counts), max(counts) <= 1000) == (5000, True)


def test_nothing_of_a_gzip_file_is_delivered_before_its_checksum_is_known():
    data = gzip.compress(written("json") * 2000, compresslevel=0).replace(b"last", b"lost", 1)
    changes, fault = delivered("json", data)
    assert (changes, "cut off or corrupt" in fault) == ([], True)


@pytest.mark.parametrize("format_", ["avro_op_ocf", "delimitedtext", "xml", "trail"])
def test_any_streamed_format_may_be_gzipped_in_several_members(format_):
    data = written(format_)
    packed = gzip.compress(data[:100]) + gzip.compress(data[100:])
    assert delivered(format_, packed) == delivered(format_, data)


def test_a_gzip_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1 << 20)
    with pytest.raises(ChunkError, match="over 500 times its size"):
        decode(gzip.compress(b"\n" * (20 << 20)))


@pytest.mark.parametrize(
    "format_", ["json", "json_row", "delimitedtext", "delimitedtext_op, quoted", "xml"]
)
def test_a_record_past_the_limit_is_refused(format_, monkeypatch):
    data = FORMATS[format_].write(in_table(insert(1, 1, NOTE="x" * (1 << 21)), *LOG), TYPES, 0)
    assert delivered(format_, data)[1] is None
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1 << 20)
    assert "(byte 0): no record ends within 1 MiB" in delivered(format_, data)[1]


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"PK\x03\x04", "ZIP"),
        (gzip.compress(b"PAR1"), "Parquet within gzip"),
        (b"just some words", "none of the formats"),
        (b"<html><body></body></html>", "not an <operation>"),
    ],
)
def test_other_files_are_refused_by_name(data, named):
    with pytest.raises(ChunkError, match=named):
        decode(data)
