"""Receipts: which spans of which version of a chunk are finished, and for which targets.

A receipt is an empty object whose name says it all. So writers need no lock, and one listing
tells how a thousand chunks stand.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from os.path import commonprefix
from typing import NamedTuple
from urllib.parse import unquote

from trailfold.config.settings import Settings
from trailfold.pipeline.chunk import Chunk, absolute, source_of
from trailfold.pipeline.selection import SEVERAL_TABLES, Selection
from trailfold.pipeline.spans import END, SHARED_OUT, WHOLE, Gap, Span, gaps
from trailfold.storage.base import PAGE_ENTRIES, Entry, Storage, list_page
from trailfold.storage.layout import RECEIPTS
from trailfold.storage.shared_record import object_name

_NAME = re.compile(r"(\d+)-(\d+|end)_(\d+)_([0-9a-f.]+)_(.*)")
_UNSAFE = re.compile(r"[^\w.-]", re.ASCII)
# A file system allows 255 bytes in one part of a name.
_LONGEST_PART = 110
_SPARE_ENTRIES = 100


class Receipt(NamedTuple):
    span: Span
    epoch: int
    digests: list[str]
    table: str
    entry: Entry


class Standing(NamedTuple):
    """How one version of a chunk stands under today's settings."""

    gaps: list[Gap]
    receipts: list[Receipt]
    former_epoch: int | None = None
    """That in which the chunk was finished, if it is in another now."""

    def last_progress(self) -> float:
        return max((r.entry.modified for r in self.receipts if r.span != WHOLE), default=0)


class Receipts:
    def __init__(self, state: Storage, settings: Settings, selection: Selection) -> None:
        self._state = state
        self._settings = settings
        self._selection = selection
        self.targets = selection.targets

    def standings(self, chunks: Sequence[Chunk]) -> list[Standing]:
        folders = list(map(_folder, chunks))
        listed = self._list(folders)
        return [self._standing(c, listed[f]) for c, f in zip(chunks, folders, strict=True)]

    def write(self, chunk: Chunk, tables: Collection[str], targets: Iterable[str]) -> None:
        """The chunk's span, in which only these tables appear, is durable in these targets."""
        table = min(tables) if len(tables) == 1 else SEVERAL_TABLES
        if len(object_name(table)) > _LONGEST_PART:
            table = SEVERAL_TABLES
        source, (start, end) = source_of(chunk.location, self._settings), chunk.span
        digests = ".".join(
            self._selection.digest(target, source, table, is_whole=chunk.span == WHOLE)
            for target in sorted(targets)
        )
        span = f"{start}-{'end' if end == END else end}"
        name = f"{_folder(chunk)}{span}_{source.epoch}_{digests}_{object_name(table)}"
        self._state.write(name, b"")

    def consolidate(self, chunk: Chunk) -> None:
        """Once the spans cover the chunk, one receipt replaces them.

        Each worker looks after it has written, so the last of them sees all.
        """
        chunk = chunk._replace(span=WHOLE)
        [standing] = self.standings([chunk])
        if not standing.gaps:
            tables = {r.table for r in standing.receipts if r.span != SHARED_OUT}
            self.write(chunk, tables, self.targets)
            for receipt in standing.receipts:
                if receipt.span != WHOLE:
                    self._state.delete(receipt.entry.name)

    def _standing(self, chunk: Chunk, receipts: list[Receipt]) -> Standing:
        source = source_of(chunk.location, self._settings)
        finished = {
            target: [
                r.span
                for r in receipts
                if self._selection.digest(target, source, r.table, is_whole=r.span == WHOLE)
                in r.digests
            ]
            for target in self.targets
        }
        epochs = {receipt.epoch for receipt in receipts if receipt.span == WHOLE}
        former = None if source.epoch in epochs else max(epochs, default=None)
        return Standing(gaps(chunk.span, finished), receipts, former)

    def _list(self, folders: Iterable[str]) -> dict[str, list[Receipt]]:
        """Receipts outlive their chunks, so each request leaps to the next one that is wanted."""
        listed: dict[str, list[Receipt]] = defaultdict(list)
        waiting, after = sorted(set(folders)), ""
        while waiting:
            size = min(PAGE_ENTRIES, len(waiting) + _SPARE_ENTRIES)
            after = max(after, waiting[0])
            prefix = commonprefix(waiting)  # noqa: RUF071 - any start of a name will do
            page = list_page(self._state, prefix, after, size)
            for entry in page:
                folder, _, name = entry.name.rpartition("/")
                if match := _NAME.fullmatch(name):
                    listed[f"{folder}/"].append(_receipt(match, entry))
            if len(page) < size:
                break
            after = page[-1].name
            waiting = [folder for folder in waiting if folder > after or after.startswith(folder)]
        return listed


def _receipt(name: re.Match[str], entry: Entry) -> Receipt:
    start, end, epoch, digests, table = name.groups()
    span = Span(int(start), END if end == "end" else int(end))
    return Receipt(span, int(epoch), digests.split("."), unquote(table), entry)


def _folder(chunk: Chunk) -> str:
    """The hash tells chunks apart. The rest keeps neighbours together, and helps people."""
    location = absolute(chunk.location)
    parent, _, name = location.rpartition("/")
    version = sha256(f"{chunk.etag} {location}".encode(errors="surrogateescape")).hexdigest()[:24]
    legible = _UNSAFE.sub("_", f"{parent[:_LONGEST_PART]}_{name[:_LONGEST_PART]}")
    return f"{RECEIPTS}{legible}_{version}/"
