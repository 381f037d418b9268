"""A trail's definition of a table, and the rows that it lets us read."""

import re
from collections.abc import Callable
from decimal import Decimal
from struct import Struct
from struct import error as StructError  # noqa: N812

from trailfold.changes.types import ColumnType, Kind
from trailfold.changes.values import Image, MisfitError, Value, number_from_text
from trailfold.config.table import TableSettings
from trailfold.errors import ChunkError
from trailfold.formats.text import wrong_encoding
from trailfold.formats.trail_tokens import damaged, tokens, unverified

_DEFINITION, _VERSION, _COLUMNS = 0x30, 1, 3
# Type, longest value, charset, sub-type, scale and flags, and between them what is not needed.
_COLUMN = Struct(">HI20xi2xH4xH2xH")
_COLUMN_LENGTHS = Struct(">HHH")
_CELL = Struct(">HHH")
_NULL = 0xFFFF

_FIXED_TEXT, _VARYING, _DATE_TIME = 0, 64, 192
_INTEGER_BYTES = {132: 4, 134: 8}
_PLAIN, _NUMBER_AS_TEXT, _FIXED_POINT = 0, 2, 3
_DATABASES_CHARSET = -1
_INTEGER_DIGITS = 19
_TO_THE_SECOND = re.compile(r"\d{4}-\d\d-\d\d:\d\d:\d\d:\d\d")
_TO_THE_SECOND_BYTES = 19


class TrailTable:
    def __init__(self, name: str, data: bytes, encoding: str, settings: TableSettings) -> None:
        self.name = name
        self.key: tuple[str, ...] = ()
        self.types: dict[str, ColumnType] = {}
        self._encoding = encoding
        self._columns: list[tuple[str, Callable[[bytes], Value]]] = []
        try:
            definition = tokens(tokens(data)[_DEFINITION])
            if (version := int.from_bytes(definition[_VERSION])) != 1:
                raise unverified(f"a table definition of version {version}")
            self._read_columns(definition[_COLUMNS], settings)
        except (KeyError, StructError, UnicodeError):
            raise damaged(f"the definition of {name}") from None

    def image(self, data: bytes) -> Image:
        image, at, size = {}, 0, len(data)
        try:
            while at < size:
                index, length, null_flag = _CELL.unpack_from(data, at)
                name, read = self._columns[index]
                start, at = at + _CELL.size, at + 4 + length
                if at > size or at < start or name in image:
                    raise ValueError
                if null_flag not in (0, _NULL):
                    raise unverified(f"the null flag {null_flag:04x} in {name}")
                image[name] = None if null_flag else read(data[start:at])
        except UnicodeError:
            raise wrong_encoding(self._encoding) from None
        except (StructError, IndexError, ValueError, MisfitError):
            raise damaged(f"a row of {self.name}") from None
        return image

    def _read_columns(self, data: bytes, settings: TableSettings) -> None:
        at = 2
        for _ in range(int.from_bytes(data[:2])):
            total, part, name_length = _COLUMN_LENGTHS.unpack_from(data, at)
            if part != 2 + name_length + _COLUMN.size:
                raise damaged(f"the definition of {self.name}")
            name_at = at + _COLUMN_LENGTHS.size
            name = data[name_at : name_at + name_length].decode()
            *described, flags = _COLUMN.unpack_from(data, name_at + name_length)
            read = self._reader(name, *described) if settings.new_name(name) else _unread
            self._columns.append((name, read))
            self.key += (name,) if flags & 1 else ()
            at += 2 + total
        if at != len(data):
            raise damaged(f"the definition of {self.name}")

    def _reader(
        self, name: str, kind: int, length: int, charset: int, sub_type: int, scale: int
    ) -> Callable[[bytes], Value]:
        encoding = self._encoding
        if (
            kind in _INTEGER_BYTES
            and sub_type in (_PLAIN, _FIXED_POINT)
            and scale <= _INTEGER_DIGITS
        ):
            decimal = ColumnType(Kind.DECIMAL, _INTEGER_DIGITS, scale)
            self.types[name] = decimal if scale else ColumnType(Kind.BIGINT)
            return lambda data: _scaled(data, _INTEGER_BYTES[kind], scale)
        if (kind, sub_type) == (_VARYING, _NUMBER_AS_TEXT):
            return lambda data: number_from_text(_counted(data).decode("ascii"))
        if (kind, sub_type, length) == (_DATE_TIME, _PLAIN, _TO_THE_SECOND_BYTES):
            self.types[name] = ColumnType(Kind.TIMESTAMP)
            return _date_time
        if (kind, sub_type) == (_DATE_TIME, _PLAIN):
            return lambda data: _date_time(data, is_longer=True)
        if kind in (_FIXED_TEXT, _VARYING) and (sub_type, charset) == (_PLAIN, _DATABASES_CHARSET):
            return lambda data: (_counted(data) if kind == _VARYING else data).decode(encoding)
        cause = unverified(
            f"column type {kind} (sub-type {sub_type}, charset {charset}, scale {scale}) of "
            f"{self.name}.{name}"
        )
        raise ChunkError(cause.cause, f"{cause.remedy}, or `drop` the column")


def _unread(_: bytes) -> None:
    """A column that will be dropped may have any type."""


def _counted(data: bytes) -> bytes:
    if int.from_bytes(data[:2]) != len(data) - 2:
        raise ValueError
    return data[2:]


def _scaled(data: bytes, size: int, scale: int) -> int | Decimal:
    if len(data) != size:
        raise ValueError
    number = int.from_bytes(data, signed=True)
    return Decimal(number).scaleb(-scale) if scale else number


def _date_time(data: bytes, *, is_longer: bool = False) -> str:
    text = data.decode("ascii")
    if not _TO_THE_SECOND.match(text) or (len(text) > _TO_THE_SECOND_BYTES and not is_longer):
        raise ValueError
    return text
