"""Has documents built again, whatever their digests say."""

from functools import partial

from trailfold.changes.values import encode_json
from trailfold.search.client import Client, RefusedError
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.pages import Pager
from trailfold.search.swap import swap
from trailfold.search.views.copies import TRAIL_ONLY, find_copies, in_rounds, refreshed
from trailfold.search.views.enrich import Document
from trailfold.search.views.notes import Kind, Note, Notes, split
from trailfold.search.views.record import Record, ViewRecord
from trailfold.search.views.shape import View
from trailfold.search.views.trail import new_trail, trail_of


def put_in_doubt(client: Client, view: View, notes: Notes, pager: Pager, ids: list[str]) -> None:
    """Leaves a note of them, and takes the digest from each copy. The note's work does the rest."""
    record = ViewRecord(client, view.name, notes)
    groups = refreshed(client, {view.name, *record.read().indexes})
    copies = list(find_copies(pager, groups, ids, TRAIL_ONLY))

    def scatter(latest: Record) -> None:
        latest.was_scattered = True

    def without_digest(routing: dict[str, str], id_: str, stored: Document | None) -> bytes | None:
        if stored is None:
            return None
        trail = trail_of(stored)
        if trail.get("view", view.settings.write == "replace" and view.name) != view.name:
            return None
        doubted = trail | new_trail(view.name, "", routing.get(id_))
        return encode_json({**stored, TRAIL_FIELD: doubted})

    if any("_routing" in hit for hit in copies):
        record.update(scatter)
    with notes.holding() as held:
        # Not ROOTS, which a scan of the rows may stand in for: some have no row.
        held.add(split(Note(view=view.name, kind=Kind.GONE), ids))
        for path, own, routing in in_rounds(copies):
            revise = partial(without_digest, routing)
            for failure in swap(client, path, list(own), revise, routing=routing).values():
                raise RefusedError(f"a write to the view {view.name}", failure)
    notes.set_free()
