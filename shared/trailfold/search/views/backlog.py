"""What a view is owed, read without writing or creating anything."""

from typing import NamedTuple

from trailfold.search.client import Client
from trailfold.search.index import find_index
from trailfold.search.pages import Pager, refresh
from trailfold.search.views.notes import NOTES_INDEX, WITHOUT_ITEMS, Kind, Note, decode_stored
from trailfold.search.views.shape import View


class Backlog(NamedTuple):
    changes: int
    """Documents, and changed rows that lead to some. A scan that is owed counts as one."""
    since: float | None
    """When the oldest was noted, in seconds since 1970."""
    is_whole: bool
    """Whether every document is to be built again."""


def view_backlog(client: Client, view: View) -> Backlog:
    owed = Backlog(0, None, is_whole=False)
    if find_index(client, NOTES_INDEX) is None:
        return owed
    refresh(client, NOTES_INDEX)
    hits = Pager(client).hits(NOTES_INDEX, {"terms": {"view": [view.name]}}, WITHOUT_ITEMS)
    for note in {hit["_id"]: decode_stored(hit["_source"], Note) for hit in hits}.values():
        owed = Backlog(
            owed.changes + max(note.count, 1),
            min(note.since, owed.since or note.since),
            owed.is_whole or note.kind is Kind.ALL_ROWS,
        )
    return owed
