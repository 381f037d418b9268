"""The stage file: Avro OCF with one record per key, every field of which is plain text.

`floor` is the row's floor. For the schema's column number N, `vN` is the value and `pN` its
position, which is empty where the column is missing. A key's value is always given.
"""

import json
from collections.abc import Iterable, Iterator
from hashlib import sha256
from io import BytesIO
from typing import NamedTuple

import fastavro

from trailfold.changes.position import Position
from trailfold.errors import TableError, require_format
from trailfold.storage.base import Entry, Storage
from trailfold.warehouse.names import stage_prefix

LIFTED = "lifted"
"""Starts the digest of a repair that had to be staged later than its values belong."""

_FORMAT = 1
# Avro's default is random, which would give the same content another name each time.
_SYNC_MARKER = sha256(b"trailfold stage").digest()[:16]


class StageFile(NamedTuple):
    """All that a plan needs to know, held in the file's name so that planning reads no file."""

    first: Position
    last: Position
    truncated: Position
    digest: str

    @property
    def name(self) -> str:
        return f"v{_FORMAT}-{'-'.join(self)}.avro"

    @property
    def is_lifted(self) -> bool:
        return self.digest.startswith(LIFTED)

    @classmethod
    def named(cls, name: str) -> "StageFile":
        version, *parts = name.removesuffix(".avro").split("-")
        if version[1:].isdecimal():
            require_format(int(version[1:]), _FORMAT, f"the stage file {name}")
            if len(parts) == len(cls._fields):
                return cls(*parts)
        raise TableError(f"{name} lies among the stage files, and is not one", "Remove it")


def listed_stage(state: Storage, target: str, after: str = "") -> Iterator[tuple[StageFile, Entry]]:
    prefix = stage_prefix(target)
    for entry in state.entries(prefix, after and prefix + after):
        yield StageFile.named(entry.name.removeprefix(prefix)), entry


def measure_stage(data: bytes) -> tuple[int, int]:
    """A file's width and its number of records."""
    blocks = fastavro.block_reader(BytesIO(data))
    fields = json.loads(blocks.metadata["avro.schema"])["fields"]
    return len(fields) // 2, sum(block.num_records for block in blocks)


def stage_fields(width: int) -> list[str]:
    return ["floor", *(f"{letter}{number}" for number in range(width) for letter in "vp")]


def encode_stage(width: int, records: Iterable[Iterable[str | None]]) -> tuple[bytes, str]:
    """The file and its digest, for records whose values follow `stage_fields`."""
    names = stage_fields(width)
    fields = [{"name": n, "type": ["string", "null"] if n[0] == "v" else "string"} for n in names]
    file = BytesIO()
    fastavro.writer(
        file,
        {"type": "record", "name": "staged", "fields": fields},
        (dict(zip(names, record, strict=True)) for record in records),
        codec="deflate",
        codec_compression_level=1,
        sync_interval=256 * 1024,
        sync_marker=_SYNC_MARKER,
    )
    data = file.getvalue()
    return data, sha256(data).hexdigest()[:32]
