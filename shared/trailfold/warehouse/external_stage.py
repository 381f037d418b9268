"""Copies of the stage files, where a remote engine can read them."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from hashlib import sha256
from itertools import takewhile
from typing import Protocol

from trailfold.config.bucket_template import stage_location
from trailfold.storage.base import Entry, Storage
from trailfold.storage.layout import EXTERNAL_STAGE
from trailfold.warehouse.names import stage_prefix, target_name
from trailfold.warehouse.sql.dialect import Placed
from trailfold.warehouse.stage_file import measure_stage

_COPY = re.compile(r"([^/]+)/w(\d+)-r(\d+)\.avro")
_KEPT_OF_NAME = 96


class Bucket(Protocol):
    """The part of Storage that this takes."""

    def location(self, name: str) -> str: ...

    def write(self, name: str, data: bytes) -> None: ...

    def entries(self, prefix: str, after: str = "") -> Iterator[Entry]: ...

    def delete(self, name: str) -> None: ...


class ExternalStage:
    """A file has a folder of its own, which can be a partition, and its measures for a name."""

    def __init__(self, template: str, open_bucket: Callable[[str], Bucket]) -> None:
        self._template = template
        self._open = cache(open_bucket)

    def bucket(self, table: str) -> Bucket:
        return self._open(stage_location(self._template, table))

    def put(self, table: str, name: str, data: bytes) -> Placed:
        copy, placed = self._place(table, name, data)
        self.bucket(table).write(copy, data)
        return placed

    def find(
        self, state: Storage, table: str, names: Sequence[str], *, is_dry_run: bool
    ) -> list[Placed]:
        """One that is missing was staged before this bucket was named, or while it was down."""
        found = dict(self.copies(table, names).values())
        for name in sorted(set(names) - found.keys()):
            stored = state.stream(stage_prefix(target_name(table)) + name)
            data = b"".join(piece.data for piece in stored)
            found[name] = (
                self._place(table, name, data)[1] if is_dry_run else self.put(table, name, data)
            )
        return [found[name] for name in names]

    def copies(self, table: str, names: Sequence[str]) -> dict[str, tuple[str, Placed]]:
        """By its name in the bucket, each copy that these stage files have, and whose it is."""
        bucket, prefix, wanted = self.bucket(table), _prefix(table), set(names)
        end = f"{prefix}{max(names).removesuffix('.avro')}0"
        listed = bucket.entries(prefix, after=prefix + min(names).removesuffix(".avro"))
        found = {}
        for entry in takewhile(lambda entry: entry.name < end, listed):
            copy = _COPY.fullmatch(entry.name.removeprefix(prefix))
            if copy and (name := f"{copy[1]}.avro") in wanted:
                placed = Placed(bucket.location(entry.name), int(copy[2]), int(copy[3]))
                found[entry.name] = name, placed
        return found

    def _place(self, table: str, name: str, data: bytes) -> tuple[str, Placed]:
        width, records = measure_stage(data)
        copy = f"{_prefix(table)}{name.removesuffix('.avro')}/w{width}-r{records}.avro"
        return copy, Placed(self.bucket(table).location(copy), width, records)


def _prefix(table: str) -> str:
    """Engines read a path as a pattern, so it has only plain characters."""
    target = target_name(table)
    plain = re.sub(r"[^a-z0-9]", "_", target)[:_KEPT_OF_NAME]
    return f"{EXTERNAL_STAGE}t_{plain}_{sha256(target.encode()).hexdigest()[:8]}/"
