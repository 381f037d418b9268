"""Thrift's compact protocol, in which Parquet writes its metadata."""

from io import BufferedIOBase
from typing import Any

from trailfold.formats import limits

_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = 1, 2, 3, 7, 8, 9, 10, 12
_INTEGERS = (4, 5, 6)
_LONG_LIST = 15


def read_struct(data: BufferedIOBase) -> dict[int, Any]:
    """By field id. Damage shows as ValueError, IndexError or RecursionError."""
    fields, id_ = {}, 0
    while header := data.read(1)[0]:
        step, kind = divmod(header, 16)
        id_ = id_ + step if step else _signed(data)
        fields[id_] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(data, kind)
    return fields


def _value(data: BufferedIOBase, kind: int) -> Any:
    if kind in _INTEGERS:
        return _signed(data)
    if kind == _STRUCT:
        return read_struct(data)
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


def _unsigned(data: BufferedIOBase) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = data.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError


def _signed(data: BufferedIOBase) -> int:
    number = _unsigned(data)
    return (number >> 1) ^ -(number & 1)
