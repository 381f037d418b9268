"""A pass over a Parquet file for what the Arrow reader neither checks nor tells.

The numbers in brackets are the field ids of parquet.thrift.
"""

import zlib
from io import SEEK_END, BufferedIOBase, BytesIO
from typing import Any, NamedTuple

from trailfold.errors import ChunkError
from trailfold.formats import limits
from trailfold.formats.thrift import read_struct

_INT96 = 3
# Writers close a dictionary once it passes 1 MiB. Anything beyond may be one long value.
_USUAL_DICTIONARY_BYTES = 1200 * 1024


class Survey(NamedTuple):
    name: str
    int96_columns: list[str]
    widest_row: int
    """An estimate of a row's unpacked size, in the row group where it is highest."""


def survey(stream: BufferedIOBase) -> Survey:
    """Damage shows as ChunkError, ValueError, LookupError, TypeError or AttributeError."""
    end = stream.seek(-8, SEEK_END)
    size, magic = int.from_bytes(stream.read(4), "little"), stream.read(4)
    if magic != b"PAR1" or size > min(end, limits.MAX_RECORD_BYTES):
        raise ValueError
    stream.seek(end - size)
    footer = read_struct(BytesIO(stream.read(size)))
    (root, *columns), groups = footer[2], footer[4]
    widths = (
        sum(_value_bytes(stream, chunk[3]) for chunk in group[1]) for group in groups if group[3]
    )
    int96 = [column[4].decode() for column in columns if column.get(1) == _INT96]
    return Survey(root[4].decode(), int96, max(widths, default=1))


def _value_bytes(stream: BufferedIOBase, chunk: dict[int, Any]) -> int:
    """Checks the pages of one column in one row group, and estimates the size of a value."""
    values, packed = chunk[5], chunk[7]
    end = stream.seek(min(chunk[9], chunk.get(11) or chunk[9]) or chunk[11]) + packed
    unpacked = in_dictionary = 0
    while stream.tell() < end:
        page = read_struct(stream)
        page_unpacked, page_packed, checksum, dictionary = (
            page[2],
            page[3],
            page.get(4),
            page.get(7),
        )
        if min(page_unpacked, page_packed) < 0:
            raise ValueError
        if max(page_unpacked, page_packed) > limits.MAX_PAGE_BYTES:
            raise ChunkError(
                f"a Parquet page is larger than {limits.MAX_PAGE_BYTES >> 20} MiB",
                "Upload the Avro file that it was made from",
            )
        limits.require_sane_expansion(packed, unpacked := unpacked + page_unpacked)
        # A damaged value that was applied would stay for good: the sound one has its position.
        data = stream.read(page_packed)
        if checksum is not None and zlib.crc32(data) != checksum % 2**32:
            raise ChunkError("the page before has the wrong checksum", limits.UPLOAD_AGAIN)
        if dictionary:
            # Each row gets a copy of its entry.
            entry = page_unpacked // max(dictionary[1], 1)
            in_dictionary = max(entry, page_unpacked - _USUAL_DICTIONARY_BYTES)
    return max(1, in_dictionary, int(unpacked // max(values, 1)))
