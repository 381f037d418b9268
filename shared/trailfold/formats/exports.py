"""An export of one table, as CSV with a header or as Parquet. Each row is a record's `after`."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from io import BufferedIOBase
from itertools import chain

from trailfold.errors import ChunkError
from trailfold.formats import limits
from trailfold.formats.origin import Origin
from trailfold.formats.records import UNTYPED, Record, Run
from trailfold.formats.text import BOM, Text, wrong_encoding

_DELIMITERS = ",;\t|"
_RUN_ROWS = 1000
_EXPORT_AGAIN = "Export the table again as CSV, with the columns' names in its first line"


def read_export(stream: BufferedIOBase, origin: Origin, null: str) -> Iterator[Run]:
    """All values of a CSV file are text, and those that are `null` are None."""
    magic = stream.read(4)
    stream.seek(0)
    if magic == b"PAR1":
        from trailfold.formats.parquet import read_parquet

        return read_parquet(stream, origin, 0, is_export=True)
    if magic.startswith(b"\x1f\x8b"):
        from trailfold.formats.gzipped import open_gzip

        stream = open_gzip(stream, is_verified=False)
        magic = stream.read(4)
    return _read_csv(_lines(Text(stream, magic, origin.format.encoding)), null)


def _lines(text: Text) -> Iterator[str]:
    for stretch in text.stretches(lambda data: data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1, 0):
        data = stretch.text if stretch.offset else stretch.text.removeprefix(BOM)
        try:
            data.decode()
        except UnicodeDecodeError as error:
            raise wrong_encoding().at(stretch.place(error.start)) from None
        yield from map(bytes.decode, data.splitlines(keepends=True))


def _read_csv(lines: Iterator[str], null: str) -> Iterator[Run]:
    top, first = next(((n, line) for n, line in enumerate(lines) if line.strip()), (0, ""))
    # A spreadsheet's way to name its delimiter.
    if re.fullmatch(r"sep=.\s*", first):
        top, first = top + 1, next(lines, "")
    csv.field_size_limit(limits.MAX_RECORD_BYTES)
    delimiter = max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", first).count)
    reader = csv.reader(chain([first], lines), delimiter=delimiter, strict=True)
    records, ends, size = list[Record](), list[int](), 0
    try:
        header = _header(next(reader, []))
        width = len(header)
        for row in reader:
            if len(row) != width and (len(row) < width or any(row[width:])):
                if not "".join(row).strip():
                    continue
                raise ChunkError(
                    f"it has {len(row)} fields, and the header {width}",
                    "Quote values that hold the delimiter, and remove titles and totals",
                )
            if length := sum(map(len, row)):
                values = [None if value == null else value for value in row]
                records.append(Record(after=dict(zip(header, values, strict=False))))
                ends.append(top + reader.line_num)
                size += length
            if len(records) >= _RUN_ROWS or size >= limits.RUN_BYTES:
                yield Run(UNTYPED, records, size, partial(_place, ends), 0)
                records, ends, size = [], [], 0
    except csv.Error as error:
        raise ChunkError(f"line {top + reader.line_num}: {error}", _EXPORT_AGAIN) from None
    except ChunkError as error:
        raise error.at(f"line {top + max(reader.line_num, 1)}") from None
    yield Run(UNTYPED, records, size, partial(_place, ends), 0)


def _header(fields: list[str]) -> list[str]:
    names = [name.strip() for name in fields]
    while names and not names[-1]:
        names.pop()
    if not (names and all(names)):
        raise ChunkError("a column has no name", _EXPORT_AGAIN)
    times = Counter(names)
    for number, name in enumerate(names, 1):
        if times[name] > 1 or not name.isprintable():
            fault = "another's too" if times[name] > 1 else "not text"
            raise ChunkError(f"the name of column {number} is {fault}", _EXPORT_AGAIN)
    return names


def _place(ends: Sequence[int], number: int) -> str:
    return f"line {ends[number]}"
