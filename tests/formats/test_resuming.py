"""Reading can begin at the start of any run, and at any cut, in every format."""

import gzip
import json

import pytest

from tests.support.decoding import in_table, opened
from tests.support.records import delete, insert, update
from tests.support.writers import FORMATS, delimited_chunk, xml_chunk
from trailfold.changes.change import Op
from trailfold.errors import ChunkError
from trailfold.formats import avro_ocf, parquet
from trailfold.local.file_writer import json_chunk
from trailfold.pipeline.spans import WHOLE, Span

TYPES = {"ID": "long", "A": "string"}
TABLES = {"S.T": {"key": ["ID"], "columns": list(TYPES)}}
# Values that look like the end of a record, to one who begins in the middle.
TRAPS = ['}{"table":"S.T"}', "</operation><operation ", "é€"]
RECORDS = in_table(
    *(
        change
        for n in range(700)
        for change in (
            insert(3 * n + 1, n, A=f"x{TRAPS[n % 3]}"),
            update(3 * n + 2, n, A="b"),
            delete(3 * n + 3, n),
        )
    )
)
PLAIN = delimited_chunk(RECORDS, TYPES, tokens=False)
FILES = {
    **{name: (kind.write(RECORDS, TYPES, 1), kind.settings) for name, kind in FORMATS.items()},
    "json array": (json.dumps(RECORDS, indent=1).encode(), {}),
    "json on one line": (json_chunk(RECORDS).replace(b"\n", b""), {}),
    "json, UTF-16": (json_chunk(RECORDS).decode().encode("utf-16"), {}),
    "xml, wrapped": (b"<all>%b</all>" % xml_chunk(RECORDS, TYPES), {}),
    "avro, gzip": (gzip.compress(FORMATS["avro_op_ocf"].write(RECORDS, TYPES, 1)), {}),
    "delimited, header": (b"op_type\1table\1op_ts\1current_ts\1pos\1ID\1A\n" + PLAIN, {}),
    "delimited, windows": (PLAIN.replace(b"\n", b"\r\n"), {}),
}
SPLITTABLE = {
    *("json", "json_row", "json on one line", "avro_op_ocf", "avro_row_ocf, snappy"),
    *("delimitedtext", "delimited, header", "delimited, windows"),
}


@pytest.fixture(params=FILES)
def chunk(request, read_by, monkeypatch):
    read_by(8000)
    monkeypatch.setattr(avro_ocf, "_RUN_RECORDS", 70)
    monkeypatch.setattr(parquet, "_RUN_ROWS", 300)
    data, settings = FILES[request.param]
    with opened(data, tables=TABLES, **settings) as found:
        yield found


def seen(blocks):
    return [(c.position, c.op, c.before, c.after) for block in blocks for c in block.changes]


def test_reading_from_a_runs_start_gives_all_from_that_run_on(chunk):
    blocks = list(chunk.blocks(WHOLE))
    starts = sorted({block.start for block in blocks})
    assert len(seen(blocks)) == len(RECORDS)
    assert len(starts) > 3
    for start in (*starts[1::7], starts[-1]):
        wanted = seen(block for block in blocks if block.start >= start)
        # An insert at the start is left to the reading before, which goes one block too far.
        assert seen(chunk.blocks(Span(start))) == wanted[wanted[0][1] is Op.INSERT :]


def test_the_parts_of_a_chunk_hold_all_of_it(chunk, request):
    whole = seen(chunk.blocks(WHOLE))
    parts = [seen(chunk.blocks(span)) for span in chunk.parts(5)]
    assert (len(parts) > 2) == (request.node.callspec.params["chunk"] in SPLITTABLE)
    reached = 0
    for number, part in enumerate(filter(None, parts)):
        start = whole.index(part[0])
        assert part == whole[start : start + len(part)]
        assert start <= reached if number else start == 0
        reached = start + len(part)
    assert reached == len(whole)


def test_a_fault_after_a_resumption_is_placed_by_its_byte():
    good = json_chunk(RECORDS[:2])
    with (
        pytest.raises(ChunkError, match=f"record at byte {2 * len(good)}: "),
        opened(2 * good + b'{"table":') as chunk,
    ):
        list(chunk.blocks(Span(len(good))))
