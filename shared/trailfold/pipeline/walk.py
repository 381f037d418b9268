"""Goes through a bucket's chunks a bounded stretch at a time, however many there are.

A pass over all of them can take many ticks. But GoldenGate numbers or dates its files, so a new
one sorts last in its series. Looking there finds a lost event without waiting for the pass.
"""

import re
import time
from collections.abc import Iterator
from secrets import token_hex

from msgspec import Struct, field

from trailfold.config.settings import Settings
from trailfold.errors import StorageError
from trailfold.pipeline.chunk import Chunk, only_chunks, own_folders
from trailfold.storage.base import PAGE_ENTRIES, Entry, list_page
from trailfold.storage.locations import open_storage

_SERIES = re.compile(r"(.*?)\d{4}", re.DOTALL)
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")
_MAX_SERIES = 2000
_SERIES_PER_TICK = 50
_SERIES_LIFE_SECONDS = 7 * 86_400


class Tail(Struct, array_like=True):
    name: str
    modified: float


def _new_pass() -> str:
    return token_hex(4)


class Place(Struct):
    """How far the walk through one path has come."""

    cursor: str = ""
    this_pass: str = field(default_factory=_new_pass)
    last_pass: str = ""
    """What neither of the two has seen is gone."""
    tails: dict[str, Tail] = {}
    """By series, in the order of their turns."""


class Walk:
    """A page counts as seen once the next is asked for, so the caller can stop at any."""

    def __init__(self, path: str, place: Place, settings: Settings) -> None:
        self._storage = open_storage(path)
        self._place = place
        self._settings = settings

    def pages(self, *, may_start_pass: bool) -> Iterator[list[tuple[Chunk, float]]]:
        """Chunks, each with the time when it was written."""
        place = self._place
        # While a pass fits into one tick, it sees all that the tails would.
        if place.cursor or not may_start_pass:
            yield from self._tails()
        if not (place.cursor or may_start_pass):
            return
        budget = self._settings.sweep.max_listed
        while budget > 0:
            size = min(budget, PAGE_ENTRIES)
            page = self._list("", place.cursor, size)
            yield (chunks := self._chunks(page))
            self._note_tails(chunks)
            if len(page) < size:
                place.cursor, place.last_pass, place.this_pass = "", place.this_pass, _new_pass()
                return
            place.cursor, budget = self._past_our_own(page[-1].name), budget - size

    def _tails(self) -> Iterator[list[tuple[Chunk, float]]]:
        tails = self._place.tails
        for series in list(tails)[:_SERIES_PER_TICK]:
            page = self._list(series, tails[series].name, PAGE_ENTRIES)
            yield (chunks := self._chunks(page))
            self._note_tails(chunks)
            tail = tails.pop(series)
            if page:
                tail = Tail(page[-1].name, max(tail.modified, page[-1].modified))
            if _is_recent(tail.modified):
                tails[series] = tail

    def _list(self, prefix: str, after: str, size: int) -> list[Entry]:
        page = list_page(self._storage, prefix, after, size)
        for entry in page:
            if _NOT_UTF_8.search(entry.name):
                location = ascii(self._storage.location(entry.name))
                raise StorageError(f"the name of {location} is not UTF-8", "Rename the file")
        return page

    def _chunks(self, page: list[Entry]) -> list[tuple[Chunk, float]]:
        written = {Chunk(self._storage, e.name, e.size, e.etag): e.modified for e in page if e.size}
        return [(chunk, written[chunk]) for chunk in only_chunks(written, self._settings)]

    def _note_tails(self, chunks: list[tuple[Chunk, float]]) -> None:
        tails = self._place.tails
        for chunk, modified in chunks:
            if (series := series_of(chunk.name)) is not None and _is_recent(modified):
                known = tails.get(series)
                if known.name < chunk.name if known else len(tails) < _MAX_SERIES:
                    tails[series] = Tail(chunk.name, modified)

    def _past_our_own(self, name: str) -> str:
        """Where the state lies among the chunks, its receipts would double the pass."""
        location = self._storage.location(name)
        for folder in own_folders(self._settings):
            if location.startswith(folder):
                return max(name, f"{name.removesuffix(location.removeprefix(folder))}~")
        return name


def series_of(name: str) -> str | None:
    """What precedes the year or the file's number."""
    match = _SERIES.match(name)
    return match[1] if match else None


def _is_recent(modified: float) -> bool:
    return time.time() - modified < _SERIES_LIFE_SECONDS
