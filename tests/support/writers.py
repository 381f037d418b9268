"""One table's records as synthetic chunks, in every format. The benchmarks use these too."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from typing import Any, NamedTuple, TypeAlias

import fastavro
import pyarrow
from pyarrow import parquet

from tests.support.trail_writer import trail_chunk
from trailfold.changes.values import as_text
from trailfold.local.file_writer import avro_op_chunk, avro_row_chunk, json_chunk

Records: TypeAlias = Sequence[Mapping[str, Any]]
Types: TypeAlias = Mapping[str, Any]
"""Each column with its Avro type, in order."""

_ARROW_TYPES = {"long": "int64", "int": "int32", "bytes": "binary", "boolean": "bool"}


def with_full_updates(log: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """As a source that logs all columns would have it, for the formats that need that."""
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for record in log:
        if after := record.get("after"):
            key = (record["table"], *(after[column] for column in record["primary_keys"]))
            rows[key] = rows.get(key, {}) | after
            record = {**record, "after": rows[key]}
        yield record


def flat(records: Records) -> list[Mapping[str, Any]]:
    """With pkUpdateHandling=delete-insert."""
    split: list[Mapping[str, Any]] = []
    for record in records:
        before, after = record.get("before"), record.get("after")
        if before and after and any(before[c] != after[c] for c in record["primary_keys"]):
            split.append({**record, "op_type": "D", "after": None})
            split.append({**record, "op_type": "I", "before": None})
        else:
            split.append(record)
    return split


def json_row_chunk(records: Records) -> bytes:
    return json_chunk(
        {name: value for name, value in r.items() if name not in ("before", "after")} | _row(r)
        for r in flat(records)
    )


def xml_chunk(records: Records, columns: Iterable[str]) -> bytes:
    def side(record: Mapping[str, Any], name: str, column: str) -> str:
        image = record.get(name) or {}
        if image.get(column) is None:
            return f"<{name} {'isNull' if column in image else 'missing'}='true'/>"
        text = as_text(image[column]).replace("]]>", "]]]]><![CDATA[>")
        return f"<{name}><![CDATA[{text}]]></{name}>"

    def document(r: Mapping[str, Any]) -> str:
        cols = "".join(
            f" <col name='{c}' index='{n}'>\n   {side(r, 'before', c)}\n   {side(r, 'after', c)}\n"
            " </col>\n"
            for n, c in enumerate(columns)
        )
        return (
            f"<?xml version='1.0' encoding='UTF-8'?>\n<operation table='{r['table']}' "
            f"type='{r['op_type']}' ts='{r['op_ts']}' pos='{r['pos']}'>\n{cols}</operation>\n"
        )

    return "".join(map(document, records)).encode()


def delimited_chunk(
    records: Records,
    columns: Iterable[str],
    *,
    operation: bool = False,
    names: bool = False,
    tokens: bool = True,
    delimiter: str = "\x01",
    quote: str = "",
) -> bytes:
    def cell(image: Mapping[str, Any], column: str) -> str:
        value = image.get(column)
        if value is None:
            return "NULL" if column in image else ""
        if quote and isinstance(value, str):
            return quote + value.replace(quote, 2 * quote) + quote
        return as_text(value)

    def line(r: Mapping[str, Any]) -> str:
        sides = [r.get("before") or {}, r.get("after") or {}] if operation else [_row(r)]
        fields = [r["op_type"], r["table"], r["op_ts"], r["op_ts"], r["pos"], *["R=AAK"] * tokens]
        for column in columns:
            fields += [*[column] * names, *(cell(image, column) for image in sides)]
        return delimiter.join(fields) + "\n"

    return "".join(map(line, records if operation else flat(records))).encode()


def parquet_chunk(avro: bytes, **options: Any) -> bytes:
    """Made from an Avro chunk, as GoldenGate makes it."""
    named: dict[str, Any] = {}

    def arrow_type(kind: Any) -> Any:
        kind = kind[-1] if isinstance(kind, list) else kind
        if isinstance(kind, str):
            return named.get(kind) or pyarrow.type_for_alias(_ARROW_TYPES.get(kind, kind))
        if kind["type"] == "record":
            fields = [(field["name"], arrow_type(field["type"])) for field in kind["fields"]]
            return named.setdefault(kind["name"], pyarrow.struct(fields))
        if kind["type"] == "array":
            return pyarrow.list_(arrow_type(kind["items"]))
        if kind["logicalType"] == "decimal":
            return pyarrow.decimal128(kind["precision"], kind["scale"])
        return pyarrow.date32() if kind["logicalType"] == "date" else pyarrow.timestamp("us", "UTC")

    reader = fastavro.reader(BytesIO(avro))
    schema = pyarrow.schema(arrow_type(reader.writer_schema))
    file = BytesIO()
    parquet.write_table(pyarrow.Table.from_pylist(list(reader), schema), file, **options)
    return file.getvalue()


class Format(NamedTuple):
    write: Callable[[Records, Types, int], bytes]
    """From records, their types, and the chunk's number in the log."""
    settings: Mapping[str, Any] = {}
    """What the source needs, apart from the tables' keys and columns."""

    @property
    def needs_full_updates(self) -> bool:
        return "null_in_update" in self.settings


_FULL = {"null_in_update": "null"}
FORMATS = {
    "json": Format(lambda r, _t, _n: json_chunk(r)),
    "json, gzip": Format(lambda r, _t, _n: gzip.compress(json_chunk(r), 6)),
    "json_row": Format(lambda r, _t, _n: json_row_chunk(r)),
    "avro_op_ocf": Format(lambda r, t, _n: avro_op_chunk(r, t)),
    "avro_row_ocf, snappy": Format(lambda r, t, _n: avro_row_chunk(flat(r), t, "snappy"), _FULL),
    "parquet": Format(lambda r, t, _n: parquet_chunk(avro_row_chunk(flat(r), t)), _FULL),
    "parquet of operations": Format(lambda r, t, _n: parquet_chunk(avro_op_chunk(r, t))),
    "delimitedtext": Format(lambda r, t, _n: delimited_chunk(r, t)),
    "delimitedtext_op, quoted": Format(
        lambda r, t, _n: delimited_chunk(
            r, t, operation=True, names=True, delimiter=",", quote='"'
        ),
        {"format": {"delimited": {"quote": '"'}}},
    ),
    "xml": Format(lambda r, t, _n: xml_chunk(r, t)),
    "trail": Format(trail_chunk),
}


def _row(record: Mapping[str, Any]) -> dict[str, Any]:
    return record.get("after") or record.get("before") or {}
