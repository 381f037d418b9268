"""What all workers know of one view, in a document beside its notes."""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from trailfold.search.client import Client
from trailfold.search.index import find_index
from trailfold.search.swap import update_record
from trailfold.search.views.notes import FORMAT, NOTES_INDEX, Notes, decode_stored


class Record(msgspec.Struct):
    v: int = FORMAT
    digest: str = ""
    """That of the view as it was last filled."""
    revision: int = 0
    """Rises before any documents are built from rows that have been written since."""
    lineages: dict[str, str] = {}
    """By the name of each table that has a row index."""
    indexes: dict[str, str] = {}
    """The uuid of each that may hold a document. It is empty for one that has been deleted."""
    declared: dict[str, str] = {}
    """By index, the digest of the view whose mappings and settings it has."""
    was_scattered: bool = False
    """Whether a document can be elsewhere than its id says."""
    refill_at: float = 0
    errand_until: float = 0
    is_wanted: bool = False
    """Whether another errand has come meanwhile, perhaps for newer notes."""
    successor: str = ""
    """The generation of the indexes that a rebuild fills."""
    swapping_since: float = 0
    """While it is set, no document is built."""
    blocked: list[str] = []
    """The indexes whose writes a rebuild has blocked for its swap."""
    swaps: int = 0
    """Rises with it. Whoever had opened the indexes before must open them again."""


class ViewRecord:
    def __init__(self, client: Client, view: str, notes: Notes) -> None:
        self._client = client
        self._id = _record_id(view)
        self._notes = notes

    def update(self, revise: Callable[[Record], object]) -> Record:
        return update_record(self._client, self._notes.path, self._id, _decoded, revise)

    def read(self) -> Record:
        return self.update(lambda _: None)

    def take_turn(self, until: float) -> bool:
        """Errands that followed the same notes side by side would each leave their own copy of
        the rest, and so multiply the work with every call."""

        def take(record: Record) -> None:
            if record.errand_until < time.time():
                record.errand_until, record.is_wanted = until, False
            elif record.errand_until != until:
                record.is_wanted = True

        return self.update(take).errand_until == until

    def end_turn(self, until: float) -> bool:
        """True if an errand was turned away."""

        def end(record: Record) -> None:
            if record.errand_until == until:
                record.errand_until = 0

        return self.update(end).is_wanted


def peek_record(client: Client, view: str) -> Record:
    """Without creating the side index."""
    id_ = _record_id(view)
    found = client.get(NOTES_INDEX, [id_]) if find_index(client, NOTES_INDEX) else {}
    return _decoded(found.get(id_, {}).get("_source"))


def _record_id(view: str) -> str:
    return f"view/{view}"


def _decoded(source: dict[str, Any] | None) -> Record:
    return decode_stored(source, Record) if source else Record()
