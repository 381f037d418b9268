"""Receipts: which spans of which version of a chunk are finished, and for which targets.

A receipt is an empty object whose name says it all. So writers need no lock, and one listing
tells how a thousand chunks stand.

An intent is another, which a worker leaves while it writes a span to OpenSearch. One that stays
is that of a worker who may have brought a deleted row back, and failed before its check. Another
worker's receipt must not hide that. So once no such write can land any more, the receipts from
before then stop counting.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from os.path import commonprefix
from typing import NamedTuple
from urllib.parse import unquote
from uuid import uuid4

from trailfold.changes.dead_letter import SEARCH
from trailfold.config.settings import Settings
from trailfold.errors import ChunkError
from trailfold.pipeline.chunk import Chunk, absolute, source_of
from trailfold.pipeline.selection import SEVERAL_TABLES, Selection
from trailfold.pipeline.spans import END, SHARED_OUT, WHOLE, Gap, Span, gaps, without
from trailfold.storage.base import PAGE_ENTRIES, Entry, Storage, list_page
from trailfold.storage.layout import RECEIPTS
from trailfold.storage.shared_record import object_name

_NAME = re.compile(r"(\d+)-(\d+|end)_(\d+)_([0-9a-f.]+)_(.*)")
_INTENT = re.compile(r"(\d+)-(\d+|end)_intent_(\d+)_\w+")
_UNSAFE = re.compile(r"[^\w.-]", re.ASCII)
# A file system allows 255 bytes in one part of a name.
_LONGEST_PART = 110
_SPARE_ENTRIES = 100
# Two of the longest calls: that which failed, and one that began just before its end.
_INTENT_SECONDS = 7500


class Receipt(NamedTuple):
    span: Span
    epoch: int
    digests: list[str]
    table: str
    entry: Entry


class Intent(NamedTuple):
    span: Span
    due: int
    name: str


class _Listed(NamedTuple):
    receipts: list[Receipt]
    intents: list[Intent]


class Standing(NamedTuple):
    """How one version of a chunk stands under today's settings."""

    gaps: list[Gap]
    receipts: list[Receipt]
    former_epoch: int | None = None
    """That in which the chunk was finished, if it is in another now."""
    due: Sequence[Intent] = ()
    has_open_intent: bool = False
    """One that is not due yet."""
    unfinished: Sequence[Gap] = ()
    """The gaps, without those that are only there for an intent."""

    def require_same_epoch(self) -> None:
        if self.former_epoch is not None:
            raise ChunkError(
                f"the chunk was applied in epoch {self.former_epoch}, and the settings now put it "
                "in another, where it would undo or lose to the wrong changes",
                "Give each epoch a prefix of its own under [[sources]]",
            )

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
        now, listed = time.time(), self._list(folders)
        return [self._standing(c, listed[f], now) for c, f in zip(chunks, folders, strict=True)]

    def write(self, chunk: Chunk, tables: Collection[str], targets: Iterable[str]) -> None:
        """The chunk's span, in which only these tables appear, is durable in these targets."""
        table = min(tables) if len(tables) == 1 else SEVERAL_TABLES
        if len(object_name(table)) > _LONGEST_PART:
            table = SEVERAL_TABLES
        source = source_of(chunk.location, self._settings)
        digests = ".".join(
            self._selection.digest(target, source, table, is_whole=chunk.span == WHOLE)
            for target in sorted(targets)
        )
        self._state.write(f"{_stem(chunk)}_{source.epoch}_{digests}_{object_name(table)}", b"")

    def of_others(self, chunks: Iterable[Chunk], before: float) -> Counter[str]:
        """By the source's table, how many other chunks had receipts by then."""
        own, others, last = set(map(_folder, chunks)), Counter[str](), ("", "")
        for entry in self._state.entries(RECEIPTS):
            folder, _, name = entry.name.rpartition("/")
            match = _NAME.fullmatch(name)
            if match and entry.modified < before and f"{folder}/" not in own:
                others[unquote(match[5])] += last != (last := (folder, match[5]))
        return others

    def intend(self, chunk: Chunk) -> str:
        """Gives the intent's name, for its worker to delete once its writes have been checked."""
        name = f"{_stem(chunk)}_intent_{int(time.time()) + _INTENT_SECONDS}_{uuid4().hex[:12]}"
        self._state.write(name, b"")
        return name

    def drop_idle_intents(self, chunk: Chunk, standing: Standing) -> None:
        """Those that are due and undo no receipt. Each attempt of a long outage adds one."""
        for intent in standing.due if standing.gaps == standing.unfinished else ():
            if not without(intent.span, [chunk.span]):
                self._state.delete(intent.name)

    def consolidate(self, chunk: Chunk) -> None:
        """Once the spans cover the chunk, one receipt replaces them.

        Each worker looks after it has written, so the last of them sees all.
        """
        chunk = chunk._replace(span=WHOLE)
        [standing] = self.standings([chunk])
        # A new receipt could be written after an intent is due, and pass for a new application.
        if not (standing.gaps or standing.has_open_intent):
            tables = {r.table for r in standing.receipts if r.span != SHARED_OUT}
            self.write(chunk, tables, self.targets)
            for receipt in standing.receipts:
                if receipt.span != WHOLE:
                    self._state.delete(receipt.entry.name)
            for intent in standing.due:
                self._state.delete(intent.name)

    def _standing(self, chunk: Chunk, listed: _Listed, listed_at: float) -> Standing:
        source, (receipts, intents) = source_of(chunk.location, self._settings), listed
        counting = {
            target: [
                r
                for r in receipts
                if self._selection.digest(target, source, r.table, is_whole=r.span == WHOLE)
                in r.digests
            ]
            for target in self.targets
        }
        epochs = {receipt.epoch for receipt in receipts if receipt.span == WHOLE}
        former = None if source.epoch in epochs else max(epochs, default=None)
        finished = {target: [r.span for r in own] for target, own in counting.items()}
        unfinished = gaps(chunk.span, finished)
        due = [intent for intent in intents if intent.due < listed_at]
        standing = Standing(unfinished, receipts, former, due, due != intents, unfinished)
        if SEARCH not in finished or not due:
            return standing
        finished[SEARCH] = [
            span
            for receipt in counting[SEARCH]
            for span in without(
                receipt.span, [i.span for i in due if receipt.entry.modified < i.due]
            )
        ]
        return standing._replace(gaps=gaps(chunk.span, finished))

    def _list(self, folders: Iterable[str]) -> dict[str, _Listed]:
        """Receipts outlive their chunks, so each request leaps to the next one that is wanted."""
        listed: dict[str, _Listed] = defaultdict(lambda: _Listed([], []))
        waiting, after = sorted(set(folders)), ""
        while waiting:
            size = min(PAGE_ENTRIES, len(waiting) + _SPARE_ENTRIES)
            after = max(after, waiting[0])
            prefix = commonprefix(waiting)  # noqa: RUF071 - any start of a name will do
            page = list_page(self._state, prefix, after, size)
            for entry in page:
                folder, _, name = entry.name.rpartition("/")
                if match := _NAME.fullmatch(name):
                    listed[f"{folder}/"].receipts.append(_receipt(match, entry))
                elif match := _INTENT.fullmatch(name):
                    intent = Intent(_span(match[1], match[2]), int(match[3]), entry.name)
                    listed[f"{folder}/"].intents.append(intent)
            if len(page) < size:
                break
            after = page[-1].name
            waiting = [folder for folder in waiting if folder > after or after.startswith(folder)]
        return listed


def _receipt(name: re.Match[str], entry: Entry) -> Receipt:
    start, end, epoch, digests, table = name.groups()
    return Receipt(_span(start, end), int(epoch), digests.split("."), unquote(table), entry)


def _span(start: str, end: str) -> Span:
    return Span(int(start), END if end == "end" else int(end))


def _stem(chunk: Chunk) -> str:
    start, end = chunk.span
    return f"{_folder(chunk)}{start}-{'end' if end == END else end}"


def _folder(chunk: Chunk) -> str:
    """The hash tells chunks apart. The rest keeps neighbours together, and helps people."""
    location = absolute(chunk.location)
    parent, _, name = location.rpartition("/")
    version = sha256(f"{chunk.etag} {location}".encode(errors="surrogateescape")).hexdigest()[:24]
    legible = _UNSAFE.sub("_", f"{parent[:_LONGEST_PART]}_{name[:_LONGEST_PART]}")
    return f"{RECEIPTS}{legible}_{version}/"
