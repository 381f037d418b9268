"""Column types, as a chunk's schema or the user declares them."""

import re
from enum import StrEnum

from msgspec import Struct

MAX_PRECISION = 38
DOUBLE_DIGITS = 15
"""Any decimal of this many digits survives being a double."""


class Kind(StrEnum):
    BOOLEAN = "boolean"
    INT = "int"
    BIGINT = "bigint"
    DOUBLE = "double"
    DECIMAL = "decimal"
    STRING = "string"
    BINARY = "binary"
    DATE = "date"
    TIMESTAMP = "timestamp"


EXACT_NUMBERS = frozenset({Kind.INT, Kind.BIGINT, Kind.DECIMAL})


class ColumnType(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    precision: int = 0
    scale: int = 0

    def __str__(self) -> str:
        """The spelling that the settings and Spark SQL share."""
        if self.kind is Kind.DECIMAL:
            return f"decimal({self.precision},{self.scale})"
        return self.kind.value


STRING = ColumnType(Kind.STRING)


def parse_type(text: str) -> ColumnType | None:
    spelling = text.lower().replace(" ", "")
    if match := re.fullmatch(r"decimal\(([0-9]{1,2}),([0-9]{1,2})\)", spelling):
        precision, scale = map(int, match.groups())
        valid = 0 < precision <= MAX_PRECISION and scale <= precision
        return ColumnType(Kind.DECIMAL, precision, scale) if valid else None
    return next((ColumnType(k) for k in Kind if k == spelling and k is not Kind.DECIMAL), None)
