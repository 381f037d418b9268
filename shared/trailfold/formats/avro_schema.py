"""What the schema of a GoldenGate Avro file says about its layout and its columns."""

from collections.abc import Callable
from datetime import datetime
from math import isfinite
from typing import Any, TypeAlias

from trailfold.changes.types import MAX_PRECISION, ColumnType, Kind
from trailfold.changes.values import Image, Value
from trailfold.errors import ChunkError
from trailfold.formats.metadata import find_metadata, micros_text, record_reader
from trailfold.formats.records import Record, Shape

AvroType: TypeAlias = dict[str, Any]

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
_SCALARS = {*_KINDS, "string", "enum", "null"}
_INSTANTS = {f"timestamp-{unit}" for unit in ("millis", "micros", "nanos")}
_TIMESTAMPS = _INSTANTS | {f"local-{instant}" for instant in _INSTANTS}


class Layout:
    """Reads the records of one schema, as plain values from Avro or from Parquet."""

    def __init__(self, schema: AvroType, template: str | None) -> None:
        named: dict[str, AvroType] = {}
        fields = _field_types(schema, named)
        self._read_metadata = record_reader(tuple(fields), template)
        metadata = find_metadata(tuple(fields), template)
        images = [fields[name] for name in ("before", "after") if name in fields]
        images = [image for image in images if image["type"] == "record"]
        self._has_images = bool(images)
        columns = {name: kind for name, kind in fields.items() if name not in metadata.values()}
        if images:
            columns = {
                c: kind for image in images for c, kind in _field_types(image, named).items()
            }
        outside_images = {name: kind for name, kind in fields.items() if kind not in images}
        for name, avro_type in (outside_images | columns).items():
            _require_flat(name, avro_type)

        self._missing_flags = [
            (column, column + _MISSING_SUFFIX)
            for column in columns
            if columns.get(column + _MISSING_SUFFIX, {}).get("type") == "boolean"
        ]
        for _, flag in self._missing_flags:
            del columns[flag]
        described = {column: _column_type(avro_type) for column, avro_type in columns.items()}
        types = {column: kind for column, (kind, _) in described.items() if kind}
        self._converters = [(c, convert) for c, (_, convert) in described.items() if convert]
        self._converts_commit_time = _is_time(fields.get(metadata.get("timestamp", ""), {}))
        self.shape = Shape(
            name=".".join(filter(None, (schema.get("namespace"), schema["name"]))),
            types_of=lambda _table: types,
            instants=frozenset(c for c, t in columns.items() if t.get("logicalType") in _INSTANTS),
            null_may_be_missing=not self._missing_flags,
        )

    def record(self, fields: dict[str, Any]) -> Record:
        record = self._read_metadata(fields)
        if self._converts_commit_time and record.op_ts is not None:
            record.op_ts = _time_text(record.op_ts) + "Z"
        if self._has_images:
            record.before = self._image(fields.get("before"))
            record.after = self._image(fields.get("after"))
        else:
            record.after = self._image(fields)
        return record

    def _image(self, fields: dict[str, Any] | None) -> Image | None:
        if fields is None:
            return None
        for column, flag in self._missing_flags:
            if fields.pop(flag):
                del fields[column]
        for column, convert in self._converters:
            if (value := fields.get(column)) is not None:
                fields[column] = convert(value)
        return fields


def _field_types(record: AvroType, named: dict[str, AvroType]) -> dict[str, AvroType]:
    """Each field's type without its null branch, and with names of types looked up."""

    def resolved(branch: Any) -> AvroType:
        if not isinstance(branch, dict):
            return named.get(branch.rpartition(".")[2], {"type": branch})
        if "name" in branch:
            named[branch["name"].rpartition(".")[2]] = branch
        return branch

    types = {}
    for field in record["fields"]:
        union = field["type"] if isinstance(field["type"], list) else [field["type"]]
        branches = [resolved(branch) for branch in union if branch != "null"]
        types[field["name"]] = branches[0] if len(branches) == 1 else {"type": branches}
    return types


def _require_flat(name: str, avro: AvroType) -> None:
    """GoldenGate nests nothing, and a few bytes of a nested type can stand for endless values."""
    kind = avro["type"]
    if isinstance(kind, list):
        for branch in kind:
            _require_flat(name, branch)
        return
    inner = avro.get("items", avro.get("values"))
    is_texts = kind in ("array", "map") and inner in (
        "string",
        ["null", "string"],
        ["string", "null"],
    )
    is_java_texts = isinstance(inner, dict) and inner.get("type") == "string"
    if not (kind in _SCALARS or is_texts or is_java_texts) or avro.get("logicalType") == "duration":
        raise ChunkError(
            f"{name} has the type {avro.get('logicalType', kind)}, which is not read",
            "Write the column as a string",
        )


def _is_time(avro: AvroType) -> bool:
    return avro.get("logicalType") in _TIMESTAMPS and avro["type"] == "long"


def _column_type(avro: AvroType) -> tuple[ColumnType | None, Callable[[Any], Value] | None]:
    """The type, and a converter if the library does not deliver a plain value."""
    logical, base = avro.get("logicalType"), avro["type"]
    if isinstance(base, list):
        return None, _plain
    if logical == "decimal" and base in ("bytes", "fixed"):
        declared = ColumnType(Kind.DECIMAL, avro["precision"], avro.get("scale", 0))
        return (
            declared if 0 <= declared.scale <= declared.precision <= MAX_PRECISION else None
        ), None
    if _is_time(avro):
        return ColumnType(Kind.TIMESTAMP), _time_text
    if logical == "date" and base == "int":
        return ColumnType(Kind.DATE), str
    if logical in ("time-millis", "time-micros", "uuid"):
        return None, str
    # A string is left untyped, like JSON's: GoldenGate writes times and wide numbers as strings.
    kind = _KINDS.get(base)
    return (ColumnType(kind) if kind else None), (_finite_or_text if kind is Kind.DOUBLE else None)


def _time_text(time: datetime | int) -> str:
    """As GoldenGate's text formats spell it. Nanoseconds come as a number, and zones as UTC."""
    if isinstance(time, int):
        return f"{micros_text(time // 1000)}{time % 1000:03}"
    return time.replace(tzinfo=None).isoformat(" ", "microseconds")


def _plain(value: Any) -> Value:
    """For a union, whose branch only the value shows."""
    if isinstance(value, datetime):
        return _time_text(value) + ("Z" if value.tzinfo else "")
    is_logical = type(value).__module__ in ("datetime", "uuid")
    return str(value) if is_logical else _finite_or_text(value)


def _finite_or_text(value: Value) -> Value:
    """JSON has no such numbers, and its encoder would turn them into NULL."""
    if not isinstance(value, float) or isfinite(value):
        return value
    return {"inf": "Infinity", "-inf": "-Infinity"}.get(repr(value), "NaN")
