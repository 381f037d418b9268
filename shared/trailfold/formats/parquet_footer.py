"""The few facts in a Parquet footer that the Arrow reader keeps to itself."""

from io import SEEK_END, BufferedIOBase, BytesIO
from typing import Any, NamedTuple

from trailfold.formats import limits

_INT96 = 3
_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = 1, 2, 3, 7, 8, 9, 10, 12
_INTEGERS = (4, 5, 6)
_LONG_LIST = 15


class Footer(NamedTuple):
    name: str
    int96_columns: list[str]
    widest_row: int
    """The mean unpacked size of a row, in the row group where it is highest."""


def read_footer(stream: BufferedIOBase) -> Footer:
    """Damage shows as ValueError, LookupError, TypeError or RecursionError."""
    end = stream.seek(-8, SEEK_END)
    size, magic = int.from_bytes(stream.read(4), "little"), stream.read(4)
    if magic != b"PAR1" or size > min(end, limits.MAX_RECORD_BYTES):
        raise ValueError
    stream.seek(end - size)
    # The numbers are the field ids of parquet.thrift.
    metadata = _struct(BytesIO(stream.read(size)))
    root, *columns = metadata[2]
    widest_row = 1
    for group in metadata[4]:
        packed, unpacked = (sum(chunk[3][id_] for chunk in group[1]) for id_ in (7, 6))
        limits.require_sane_expansion(packed, unpacked)
        widest_row = max(widest_row, unpacked // max(group[3], 1))
    if widest_row > limits.MAX_RECORD_BYTES:
        raise limits.too_large("the rows of a row group are larger than")
    int96 = [column[4].decode() for column in columns if column.get(1) == _INT96]
    return Footer(root[4].decode(), int96, widest_row)


def _struct(data: BytesIO) -> dict[int, Any]:
    """In Thrift's compact protocol."""
    fields, id_ = {}, 0
    while header := data.read(1)[0]:
        step, kind = divmod(header, 16)
        id_ = id_ + step if step else _signed(data)
        fields[id_] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(data, kind)
    return fields


def _value(data: BytesIO, kind: int) -> Any:
    if kind in _INTEGERS:
        return _signed(data)
    if kind == _STRUCT:
        return _struct(data)
    if kind == _BINARY:
        return data.read(min(_unsigned(data), limits.MAX_RECORD_BYTES))
    if kind in (_LIST, _SET):
        count, item = divmod(data.read(1)[0], 16)
        return [
            _value(data, item) for _ in range(_unsigned(data) if count == _LONG_LIST else count)
        ]
    if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        return data.read(8 if kind == _DOUBLE else 1)[0]
    raise ValueError


def _unsigned(data: BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = data.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError


def _signed(data: BytesIO) -> int:
    number = _unsigned(data)
    return (number >> 1) ^ -(number & 1)
