"""What the schema of a GoldenGate Avro file says about its layout and its columns."""

from collections.abc import Callable
from datetime import datetime
from math import isfinite
from typing import Any

from msgspec import Struct

from trailfold.changes.types import MAX_PRECISION, ColumnType, Kind
from trailfold.changes.values import Value

METADATA = ("table", "op_type", "op_ts", "current_ts", "pos", "primary_keys", "tokens")
_MISSING_SUFFIX = "_isMissing"

_KINDS = {
    "boolean": Kind.BOOLEAN,
    "int": Kind.INT,
    "long": Kind.BIGINT,
    "float": Kind.DOUBLE,
    "double": Kind.DOUBLE,
    "bytes": Kind.BINARY,
    "fixed": Kind.BINARY,
}
_TIMESTAMPS = {
    f"{zone}timestamp-{unit}" for zone in ("", "local-") for unit in ("millis", "micros")
}


class Layout(Struct):
    has_images: bool
    """Operation layout, with `before` and `after`, rather than a flat row."""
    missing_flags: list[tuple[str, str]] = []
    """Each column with the field that says it is missing. Without these, null means either."""
    types: dict[str, ColumnType] = {}
    converters: list[tuple[str, Callable[[Any], Value]]] = []
    """For the columns that fastavro does not deliver as plain values."""


def read_layout(schema: dict[str, Any]) -> Layout:
    fields = _field_types(schema)
    images = [fields.get(name, {}) for name in ("before", "after")]
    # The second image usually refers to the first one's record by name.
    image = next((image for image in images if image.get("type") == "record"), None)
    layout = Layout(has_images=image is not None)
    columns = _field_types(image) if image else {c: fields[c] for c in fields if c not in METADATA}

    layout.missing_flags = [
        (column, column + _MISSING_SUFFIX)
        for column in columns
        if column + _MISSING_SUFFIX in columns
    ]
    for _, flag in layout.missing_flags:
        del columns[flag]
    for column, avro_type in columns.items():
        column_type, converter = _column_type(avro_type)
        if column_type:
            layout.types[column] = column_type
        if converter:
            layout.converters.append((column, converter))
    return layout


def _field_types(record: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each field's type without its null branch. A true union counts as untyped."""
    types = {}
    for field in record["fields"]:
        union = field["type"] if isinstance(field["type"], list) else [field["type"]]
        branches = [b if isinstance(b, dict) else {"type": b} for b in union if b != "null"]
        types[field["name"]] = branches[0] if len(branches) == 1 else {"type": "union"}
    return types


def _column_type(avro: dict[str, Any]) -> tuple[ColumnType | None, Callable[[Any], Value] | None]:
    logical = avro.get("logicalType")
    if logical == "decimal":
        declared = ColumnType(Kind.DECIMAL, avro["precision"], avro.get("scale", 0))
        return (declared if declared.precision <= MAX_PRECISION else None), None
    if logical in _TIMESTAMPS:
        return ColumnType(Kind.TIMESTAMP), time_text
    if logical == "date":
        return ColumnType(Kind.DATE), str
    if logical in ("time-millis", "time-micros", "uuid"):
        return None, str
    # A string is left untyped, like JSON's: GoldenGate writes times and wide numbers as strings.
    kind = _KINDS.get(avro["type"])
    may_hold_floats = kind is Kind.DOUBLE or avro["type"] == "union"
    return (ColumnType(kind) if kind else None), (_finite_or_text if may_hold_floats else None)


def time_text(time: datetime) -> str:
    """As GoldenGate's text formats spell it. fastavro delivers zoned times in UTC."""
    return time.replace(tzinfo=None).isoformat(" ", "microseconds")


def _finite_or_text(value: Value) -> Value:
    """JSON has no such numbers, and its encoder would turn them into NULL."""
    if not isinstance(value, float) or isfinite(value):
        return value
    return {"inf": "Infinity", "-inf": "-Infinity"}.get(repr(value), "NaN")
