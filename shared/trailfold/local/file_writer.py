"""Writes synthetic chunks in the shapes of GoldenGate's File Writer."""

import random
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from itertools import pairwise
from typing import Any

import fastavro

from trailfold.changes.values import Image, encode_json
from trailfold.local.shop import TABLES

_METADATA_FIELDS = [
    *({"name": name, "type": "string"} for name in ("table", "op_type", "op_ts", "pos")),
    {"name": "primary_keys", "type": {"type": "array", "items": "string"}},
]
_SHOP_TYPES = {
    "integer": "long",
    "flag": "boolean",
    "money": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
}


def json_chunk(records: Iterable[Mapping[str, Any]]) -> bytes:
    return b"".join(encode_json(record) + b"\n" for record in records)


def avro_op_chunk(
    records: Iterable[Mapping[str, Any]], types: Mapping[str, Any], codec: str = "null"
) -> bytes:
    """One table's records, whose columns have these Avro types."""

    def flagged(image: Image | None) -> Image | None:
        return image and {**image, **{f"{c}_isMissing": c not in image for c in types}}

    columns = [
        field
        for name, avro_type in types.items()
        for field in (_nullable(name, avro_type), {"name": f"{name}_isMissing", "type": "boolean"})
    ]
    image = {"type": "record", "name": "columns", "fields": columns}
    return _container(
        [_nullable("before", image), _nullable("after", "columns")],
        (
            {**r, "before": flagged(r.get("before")), "after": flagged(r.get("after"))}
            for r in records
        ),
        codec,
    )


def avro_row_chunk(
    records: Iterable[Mapping[str, Any]], types: Mapping[str, Any], codec: str = "null"
) -> bytes:
    return _container(
        [_nullable(name, avro_type) for name, avro_type in types.items()],
        ({**record, **(record.get("after") or record.get("before") or {})} for record in records),
        codec,
    )


def shop_chunks(log: Sequence[Mapping[str, Any]], cuts: int, seed: int) -> dict[str, bytes]:
    """The log cut at random places: each piece as one JSON file, or as an Avro file per table."""
    chance = random.Random(seed)
    edges = [0, *sorted(chance.sample(range(1, len(log)), cuts)), len(log)]
    chunks = {}
    for number, (start, end) in enumerate(pairwise(edges)):
        if chance.randrange(3):
            chunks[f"SHOP_{number:04}.json"] = json_chunk(log[start:end])
            continue
        for name in TABLES:
            if records := [record for record in log[start:end] if record["table"].endswith(name)]:
                chunks[f"{name}_{number:04}.avro"] = avro_op_chunk(records, shop_types(name))
    return chunks


def shop_types(table: str) -> dict[str, Any]:
    return {c: _SHOP_TYPES.get(kind, "string") for c, kind in TABLES[table].columns.items()}


def _nullable(name: str, avro_type: object) -> dict[str, Any]:
    return {"name": name, "type": ["null", avro_type], "default": None}


def _container(
    fields: list[dict[str, Any]], records: Iterable[Mapping[str, Any]], codec: str
) -> bytes:
    file = BytesIO()
    schema = {"type": "record", "name": "change", "fields": [*_METADATA_FIELDS, *fields]}
    fastavro.writer(file, schema, records, codec=codec)
    return file.getvalue()
