"""What the schema of a GoldenGate Avro file says about its layout and its columns."""

from typing import Any

from trailfold.changes.values import Image
from trailfold.errors import ChunkError
from trailfold.formats.avro_types import AvroType, column_type, is_instant, time_reader
from trailfold.formats.metadata import find_metadata, record_reader
from trailfold.formats.records import Record, Shape

_MISSING_SUFFIX = "_isMissing"
_SCALARS = {"null", "boolean", "int", "long", "float", "double", "bytes", "fixed", "string", "enum"}


class Layout:
    """Reads the records of one schema, as plain values from Avro or from Parquet."""

    def __init__(self, schema: AvroType, template: str | None, *, is_export: bool = False) -> None:
        """In an export every field is a column, whatever it is called."""
        named: dict[str, AvroType] = {}
        fields = _field_types(schema, named)
        self._read_metadata = _no_metadata if is_export else record_reader(tuple(fields), template)
        metadata = {} if is_export else find_metadata(tuple(fields), template)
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
        described = {column: column_type(avro_type) for column, avro_type in columns.items()}
        types = {column: kind for column, (kind, _) in described.items() if kind}
        self._converters = [(c, convert) for c, (_, convert) in described.items() if convert]
        self._commit_time = time_reader(fields.get(metadata.get("timestamp", ""), {}))
        self.shape = Shape(
            name=".".join(filter(None, (schema.get("namespace"), schema["name"]))),
            types_of=lambda _table: types,
            instants=frozenset(c for c, t in columns.items() if is_instant(t)),
            null_may_be_missing=not self._missing_flags,
        )

    def record(self, fields: dict[str, Any]) -> Record:
        record = self._read_metadata(fields)
        if self._commit_time and record.op_ts is not None:
            record.op_ts = self._commit_time(record.op_ts) + "Z"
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


def _no_metadata(_: dict[str, Any]) -> Record:
    return Record()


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
