"""Avro's types as columns.

Decimals, dates and timestamps are converted here. fastavro would round a decimal that is wider than
its schema says, and fail the whole file on one time outside Python's years.
"""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from math import isfinite
from typing import Any, TypeAlias

from trailfold.changes.types import MAX_PRECISION, ColumnType, Kind
from trailfold.changes.values import Value
from trailfold.formats.metadata import micros_text

AvroType: TypeAlias = dict[str, Any]

_KINDS = {
    "boolean": Kind.BOOLEAN,
    "int": Kind.INT,
    "long": Kind.BIGINT,
    "float": Kind.DOUBLE,
    "double": Kind.DOUBLE,
    "bytes": Kind.BINARY,
    "fixed": Kind.BINARY,
}
_NANOS = {"seconds": 10**9, "millis": 10**6, "micros": 1000, "nanos": 1}
_TIMESTAMPS = {f"{at}timestamp-{unit}": unit for unit in _NANOS for at in ("", "local-")}
_UNIX_EPOCH_DAY = date(1970, 1, 1).toordinal()


def without_conversions(schema: Any) -> Any:
    """For fastavro to read by. In a true union only its conversion shows which branch was taken."""
    if isinstance(schema, list):
        is_union = sum(branch != "null" for branch in schema) > 1
        return schema if is_union else list(map(without_conversions, schema))
    if not isinstance(schema, dict):
        return schema
    if schema["type"] == "record":
        fields = [{**f, "type": without_conversions(f["type"])} for f in schema["fields"]]
        return {**schema, "fields": fields}
    is_ours = schema.get("logicalType") in ("decimal", "date", *_TIMESTAMPS)
    return {k: v for k, v in schema.items() if k != "logicalType" or not is_ours}


def is_instant(avro: AvroType) -> bool:
    return str(avro.get("logicalType")).startswith("timestamp-")


def time_reader(avro: AvroType) -> Callable[[int], str] | None:
    unit = _TIMESTAMPS.get(avro.get("logicalType", ""))
    return partial(_time_text, unit) if unit and avro["type"] == "long" else None


def column_type(avro: AvroType) -> tuple[ColumnType | None, Callable[[Any], Value] | None]:
    """The type, and a converter unless the library delivers a plain value."""
    logical, base = avro.get("logicalType"), avro["type"]
    if isinstance(base, list):
        return None, _plain
    if logical == "decimal" and base in ("bytes", "fixed"):
        declared = ColumnType(Kind.DECIMAL, avro["precision"], avro.get("scale", 0))
        fits = 0 <= declared.scale <= declared.precision <= MAX_PRECISION
        return (declared if fits else None), partial(_decimal, -declared.scale)
    if read_time := time_reader(avro):
        return ColumnType(Kind.TIMESTAMP), read_time
    if logical == "date" and base == "int":
        return ColumnType(Kind.DATE), _date_text
    if logical in ("time-millis", "time-micros", "uuid"):
        return None, str
    # A string is left untyped, like JSON's: GoldenGate writes times and wide numbers as strings.
    kind = _KINDS.get(base)
    return (ColumnType(kind) if kind else None), (_finite_or_text if kind is Kind.DOUBLE else None)


def _decimal(exponent: int, value: Any) -> Value:
    """Parquet's come converted."""
    if type(value) is not bytes:
        return value
    return Decimal(f"{int.from_bytes(value, signed=True)}E{exponent}")


def _time_text(unit: str, count: int) -> str:
    """As GoldenGate's text formats spell it. What no target can hold becomes a dead letter."""
    micros, nanos = divmod(count * _NANOS[unit], 1000)
    try:
        return micros_text(micros) + (f"{nanos:03}" if unit == "nanos" else "")
    except OverflowError:
        return f"{count} {unit} from 1970"


def _date_text(days: int) -> str:
    try:
        return date.fromordinal(_UNIX_EPOCH_DAY + days).isoformat()
    except (ValueError, OverflowError):
        return f"{days} days from 1970"


def _plain(value: Any) -> Value:
    if isinstance(value, datetime):
        return value.isoformat(" ", "microseconds")
    is_logical = type(value).__module__ in ("datetime", "uuid")
    return str(value) if is_logical else _finite_or_text(value)


def _finite_or_text(value: Value) -> Value:
    """JSON has no such numbers, and its encoder would turn them into NULL."""
    if not isinstance(value, float) or isfinite(value):
        return value
    return {"inf": "Infinity", "-inf": "-Infinity"}.get(repr(value), "NaN")
