"""The note that says that a stage file awaits a merge."""

from urllib.parse import unquote

import msgspec

from trailfold.storage.base import Storage
from trailfold.storage.layout import PENDING
from trailfold.storage.shared_record import Stored, decode_record


class _Pending(Stored):
    oldest_commit: float | None = None


def encode_pending(oldest_commit: float | None) -> bytes:
    return msgspec.json.encode(_Pending(oldest_commit=oldest_commit))


def pending_tables(state: Storage) -> dict[str, float | None]:
    """Each with the commit time of its lowest pending change, if that is known."""
    tables: dict[str, float | None] = {}
    for entry in state.entries(PENDING):
        table = unquote(entry.name.split("/")[1])
        if table not in tables:
            stored = state.read(entry.name) if entry.size else None
            note = stored and decode_record(stored.data, _Pending, state.location(entry.name))
            tables[table] = note.oldest_commit if note else None
    return tables
