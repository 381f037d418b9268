"""One reading for a value of a chunk, for its staged text, and for the text of a table's value."""

import re
import struct
from collections.abc import Callable, Mapping

from trailfold.changes.keys import key_part, text_key_part
from trailfold.changes.times import as_time, plain_time
from trailfold.changes.types import EXACT_NUMBERS, STRING, Kind
from trailfold.changes.values import (
    Image,
    MisfitError,
    Value,
    as_number,
    as_text,
    encode_json,
    number_text,
)
from trailfold.warehouse.schema import Column
from trailfold.warehouse.sql.dialect import SqlType

Reading = Callable[[Value], str]

_SHORT_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?[+-]\d\d)$")


def reading_of(column: Column, real: SqlType | None, zone: str) -> Reading:
    """Two values read alike if the column holds them alike. One that it cannot hold stays text."""
    real = real or SqlType("", column.type or STRING)
    kind, is_narrower = real.type.kind, real.is_narrower

    def exact(value: Value) -> str:
        return str(value) if type(value) is int else number_text(as_number(value))

    def double(value: Value) -> str:
        number = float(as_number(value)) + 0.0
        return repr(struct.unpack("f", struct.pack("f", number))[0] if is_narrower else number)

    def time(value: Value) -> str:
        text = _SHORT_OFFSET.sub(r"\1:00", as_text(value))
        return as_time(plain_time(text, zone)).isoformat()

    def text(value: Value) -> str:
        spell = (
            as_text if not column.is_key else key_part if column.has_key_times else text_key_part
        )
        return spell(value).rstrip(" ") if real.is_padded else spell(value)

    readings: Mapping[Kind, Reading] = {
        **dict.fromkeys(EXACT_NUMBERS, exact),
        Kind.DOUBLE: double,
        Kind.BOOLEAN: lambda value: {"1": "true", "0": "false"}.get(as_text(value), as_text(value)),
        Kind.DATE: time,
        Kind.TIMESTAMP: time,
    }
    # The merge finds a number's row in a text column however that spells it.
    is_number_key = column.is_key and column.type and column.type.kind in EXACT_NUMBERS
    read = readings.get(kind, exact if is_number_key else text)

    def lenient(value: Value) -> str:
        try:
            return read(value)
        except (MisfitError, OverflowError):
            return as_text(value)

    return lenient


def key_reading(readings: Mapping[str, Reading]) -> Callable[[Image], str]:
    """From the readings of the key's columns."""
    return lambda row: encode_json(
        [None if (value := row.get(c)) is None else read(value) for c, read in readings.items()]
    ).decode()
