"""Notes: the work that a view is owed, kept in a side index so that it outlives any worker.

A worker holds a note under a lease while a write that the note stands for may still land. Anybody
may do its work early, but only the holder removes it before the lease has ended.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import msgspec

from trailfold.changes.values import encode_json
from trailfold.errors import require_format
from trailfold.search.client import Client, RefusedError
from trailfold.search.index import HIDDEN, open_index
from trailfold.search.pages import Pager, Query, refresh
from trailfold.search.swap import DELETE, swap_own

NOTES_INDEX = ".trailfold-views"
FORMAT = 1
WITHOUT_ITEMS = {"_source": {"excludes": ["items", "chunks"]}}

T = TypeVar("T")

_MAPPINGS = {
    "dynamic": False,
    "properties": {"view": {"type": "keyword"}, "chunks": {"type": "keyword"}},
}
_NOTE_CHARACTERS = 256 * 1024
_NOTES_PER_READ = 32


class Kind(StrEnum):
    LINKS = "links"
    """Links of changed rows at `path`, which lead up to documents."""
    ROOTS = "roots"
    """Ids of documents."""
    GONE = "gone"
    """Ids of documents whose root was deleted, which no scan of the rows can find."""
    PIECE = "piece"
    """As many ids as are built together."""
    ALL_ROWS = "all rows"
    ALL_DOCUMENTS = "all documents"


class Note(msgspec.Struct, kw_only=True):
    v: int = FORMAT
    view: str
    kind: Kind
    items: list[str] = []
    count: int = 0
    """Of its items, for a listing that leaves them out."""
    path: str = ""
    digest: str = ""
    """That of the view to which `path` and the links belong."""
    cursor: int = 0
    since: float = msgspec.field(default_factory=lambda: time.time())
    chunks: list[str] = []
    """Stands for the chunks of the call that wrote it, so that a repeat of that call finds it."""
    holder: str = ""
    until: float = 0


class Lease(NamedTuple):
    seconds: float
    chunks: list[str]

    def on(self, note: Note, holder: str) -> Note:
        until = time.time() + self.seconds
        return msgspec.structs.replace(note, holder=holder, until=until, chunks=self.chunks)

    def off(self, note: Note) -> Note:
        return msgspec.structs.replace(note, holder="", until=0, chunks=self.chunks)


class Listed(NamedTuple):
    id: str
    note: Note
    """As it was when it was listed, and without its items."""
    is_free: bool


def whole_view(view: str) -> list[Note]:
    """Its documents too, since their rows may be gone."""
    return [Note(view=view, kind=kind) for kind in (Kind.ALL_ROWS, Kind.ALL_DOCUMENTS)]


def for_rebuild(view: str) -> str:
    """In place of a view's name, in the notes of what workers have written during its rebuild."""
    return f"{view}/rebuild"


def split(note: Note, items: Iterable[str], most: int = _NOTE_CHARACTERS) -> Iterator[Note]:
    """Copies that hold the items between them."""
    own, characters = list[str](), 0
    for item in items:
        if own and (len(own) >= most or characters > _NOTE_CHARACTERS):
            yield msgspec.structs.replace(note, items=own, count=len(own))
            own, characters = [], 0
        own.append(item)
        characters += len(item) + len('"",')
    if own:
        yield msgspec.structs.replace(note, items=own, count=len(own))


class Notes:
    """As one call of the apply job sees them."""

    def __init__(self, client: Client, lease: Lease) -> None:
        self._client = client
        self._lease = lease
        self._holder = uuid4().hex
        self._path = ""
        self._landed: deque[tuple[str, Note]] = deque()

    @property
    def path(self) -> str:
        definition = {"settings": HIDDEN, "mappings": _MAPPINGS}
        self._path = self._path or open_index(self._client, NOTES_INDEX, definition).path
        return self._path

    @contextmanager
    def holding(self) -> Iterator["Held"]:
        """Notes for writes that are yet to be sent. After a failure they stay under their lease,
        since such a write may still land."""
        held = Held(self)
        yield held
        self._landed.extend(held.notes.items())

    def set_free(self) -> None:
        """The notes whose writes have ended. Any other write of a note takes them along."""
        self._put({})

    def hold(self, notes: Iterable[Note]) -> dict[str, Note]:
        return self._put({uuid4().hex: self._lease.on(note, self._holder) for note in notes})

    def post(self, notes: Iterable[Note]) -> list[Listed]:
        posted = self._put({uuid4().hex: self._lease.off(note) for note in notes})
        return [as_listed(id_, note) for id_, note in posted.items()]

    def listed(self, views: Sequence[str], *, only_own: bool) -> list[Listed]:
        refresh(self._client, self.path)
        wanted: list[Query] = [{"terms": {"view": views}}]
        if only_own:
            wanted.append({"terms": {"chunks": self._lease.chunks}})
        hits = Pager(self._client).hits(self.path, {"bool": {"filter": wanted}}, WITHOUT_ITEMS)
        found = {hit["_id"]: decode_stored(hit["_source"], Note) for hit in hits}
        now = time.time()
        return [Listed(id_, note, note.until < now) for id_, note in found.items()]

    def read(self, listed: Sequence[Listed]) -> Iterator[tuple[Listed, Note | None]]:
        """None for one that another worker has removed."""
        for start in range(0, len(listed), _NOTES_PER_READ):
            some = listed[start : start + _NOTES_PER_READ]
            found = self._client.get(self.path, [entry.id for entry in some])
            for entry in some:
                yield (
                    entry,
                    decode_stored(found[entry.id]["_source"], Note) if entry.id in found else None,
                )

    def remove(self, listed: Iterable[Listed]) -> None:
        """Those that were free when they were listed, and that no late holder has touched since."""
        free = {entry.id: entry.note for entry in listed if entry.is_free}
        self._bulk([b'{"delete":{"_id":"%b"}}\n' % i.encode() for i in free if not free[i].holder])

        def remove_lapsed(id_: str, source: dict[str, Any] | None) -> bytes | None:
            return DELETE if source and source["holder"] == free[id_].holder else None

        swap_own(self._client, self.path, [i for i in free if free[i].holder], remove_lapsed)

    def claim(self, id_: str) -> Note | None:
        """None if the piece is done, or another worker is at it."""
        claimed: list[Note | None] = []

        def take(_: str, source: dict[str, Any] | None) -> bytes | None:
            note = decode_stored(source, Note) if source else None
            if note is None or (note.holder != self._holder and note.until >= time.time()):
                claimed.append(None)
                return None
            claimed.append(note)
            return encode_json(self._lease.on(note, self._holder))

        swap_own(self._client, self.path, [id_], take)
        return claimed[-1]

    def release(self, piece: Listed, left: list[str]) -> None:
        """One that was claimed, with the ids that are still to be built."""
        was_held = []

        def revise(_: str, source: dict[str, Any] | None) -> bytes | None:
            was_held.append(bool(source and source["holder"] == self._holder))
            if not (source and was_held[-1]):
                return None
            rest = msgspec.structs.replace(decode_stored(source, Note), items=left, count=len(left))
            return encode_json(self._lease.off(rest)) if left else DELETE

        swap_own(self._client, self.path, [piece.id], revise)
        if not was_held[-1]:
            # Its lease has lapsed, so an unchecked write may have followed another worker's.
            self.post(split(piece.note, left))

    def _put(self, notes: dict[str, Note]) -> dict[str, Note]:
        action = b'{"index":{"_id":"%b"}}\n%b\n'
        sent = dict(notes)
        # Other threads take from it too.
        with suppress(IndexError):
            while True:
                id_, note = self._landed.popleft()
                sent[id_] = self._lease.off(note)
        self._bulk([action % (id_.encode(), encode_json(note)) for id_, note in sent.items()])
        return notes

    def _bulk(self, actions: list[bytes]) -> None:
        for failure in self._client.bulk(self.path, actions).values() if actions else ():
            raise RefusedError(f"a write to {NOTES_INDEX}", failure)


class Held:
    def __init__(self, store: Notes) -> None:
        self._store = store
        self.notes: dict[str, Note] = {}

    def add(self, notes: Iterable[Note]) -> None:
        self.notes |= self._store.hold(notes)


def as_listed(id_: str, note: Note) -> Listed:
    """For a note that this worker has just set free."""
    return Listed(id_, msgspec.structs.replace(note, items=[], holder="", until=0), is_free=True)


def decode_stored(source: dict[str, Any], kind: type[T]) -> T:
    """A note, or a view's record."""
    require_format(source["v"], FORMAT, f"a document of {NOTES_INDEX}")
    return msgspec.convert(source, kind)
