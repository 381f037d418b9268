"""Compares a view's documents with a fresh join of the rows. It writes and creates nothing."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple
from urllib.parse import quote

from trailfold.changes.values import MisfitError, Value, decode_json, encode_json
from trailfold.errors import TrailfoldError
from trailfold.search.client import Client
from trailfold.search.index import Index, find_named
from trailfold.search.names import TRAIL_FIELD, is_index_name
from trailfold.search.pages import EVERYTHING, WHOLE_SOURCE, Hit, Pager
from trailfold.search.views.assemble import Fault, Joined
from trailfold.search.views.backlog import view_backlog
from trailfold.search.views.copies import TRAIL_ONLY, by_id, find_copies, refreshed
from trailfold.search.views.enrich import Document, EnrichmentError, enriched
from trailfold.search.views.fresh import FreshJoin
from trailfold.search.views.indexes import without_values
from trailfold.search.views.mappings import Fields, fit, own_choices
from trailfold.search.views.record import peek_record
from trailfold.search.views.resolve import in_pieces
from trailfold.search.views.shape import View
from trailfold.search.views.trail import trail_of, written_by_others

# Before each further look at documents that differ, for as long as the view has notes.
_PAUSES = (0, 0.2, 0.5, 1.5)


class ViewDifference(NamedTuple):
    kind: Literal["missing", "extra", "different"]
    id: str
    fields: tuple[str, ...] = ()
    """Those at the top that differ. `_index` and `_routing` stand for a copy in another place.
    Empty if the document cannot be built, which its dead letter explains."""


def view_differences(
    client: Client, view: View, pager: Pager, on_compared: Callable[[int], object] = lambda _: None
) -> Iterator[ViewDifference]:
    """`on_compared` is called with each further number of documents that have been compared."""
    look = _Look(client, view, pager)
    try:
        for ids in in_pieces(look.suspects(on_compared)):
            yield from _lasting(client, view, pager, ids)
    except TrailfoldError as error:
        raise without_values(error, view, look.names) from None


def _lasting(client: Client, view: View, pager: Pager, ids: list[str]) -> list[ViewDifference]:
    for pause in _PAUSES:
        time.sleep(pause)
        # Asked both before and after, since a note can come or go during the look.
        was_owed = view_backlog(client, view).changes
        found = list(_Look(client, view, pager).differences(ids))
        ids = [difference.id for difference in found]
        if not ids or not (was_owed or view_backlog(client, view).changes):
            break
    return found


class _Look:
    """At the rows, and then at the documents."""

    def __init__(self, client: Client, view: View, pager: Pager) -> None:
        self._client = client
        self._view = view
        self._pager = pager
        self._merges = view.settings.write == "merge"
        self._join = FreshJoin(client, view, pager)
        self.names = {view.name, *peek_record(client, view.name).indexes}
        self._groups = refreshed(client, self.names)
        self._indexes: dict[str, Index | None] = {}

    def suspects(self, on_compared: Callable[[int], object]) -> Iterator[str]:
        for ids in self._join.root_ids():
            yield from (difference.id for difference in self.differences(ids))
            on_compared(len(ids))
        for paths in self._groups:
            pages = self._pager.pages(paths, EVERYTHING, 0, TRAIL_ONLY, ignore_unavailable="true")
            previous: set[str] = set()
            for hits, _ in pages:
                own = {hit["_id"] for hit in hits if self._is_ours(hit)}
                yield from (orphans := self._join.without_root(sorted(own - previous)))
                on_compared(len(orphans))
                previous = own

    def differences(self, ids: list[str]) -> Iterator[ViewDifference]:
        for part, built in self._join.documents(ids):
            compare = partial(self._compare, self._join.fields())
            copies = by_id(find_copies(self._pager, self._groups, part, WHOLE_SOURCE))
            yield from filter(None, (compare(i, built.get(i), copies.get(i, [])) for i in part))

    def _compare(
        self, wanted: Fields, id_: str, joined: Joined | Fault | None, copies: list[Hit]
    ) -> ViewDifference | None:
        ours = list(filter(self._is_ours, copies))
        if joined is None:
            return ViewDifference("extra", id_) if ours else None
        if not ours:
            return ViewDifference("missing", id_)
        if isinstance(joined, Fault):
            return ViewDifference("different", id_)
        index = self._index(self._view.index_for(joined.index_value))
        try:
            document = enriched(joined.body, self._view)
            for path, field in own_choices(index.fields, wanted) if index else ():
                fit(document, path, field)
        except (EnrichmentError, MisfitError):
            return ViewDifference("different", id_)
        document = decode_json(encode_json(document))
        routing = joined.routing or id_
        fields = {name for hit in ours for name in self._unequal(document, hit["_source"])}
        for hit in ours:
            if index is None or quote(hit["_index"], safe="") != index.path:
                fields.add("_index")
            elif hit.get("_routing", id_) != routing:
                fields.add("_routing")
        return ViewDifference("different", id_, tuple(sorted(fields))) if fields else None

    def _unequal(self, document: Document, stored: Document) -> Iterator[str]:
        others = written_by_others(stored) if self._merges else {}
        for name in {*document, *(stored.keys() - others.keys())} - {TRAIL_FIELD}:
            if not (name in document and name in stored and _same(document[name], stored[name])):
                yield name
        if trail_of(stored).get("view") != self._view.name:
            yield TRAIL_FIELD

    def _is_ours(self, hit: Hit) -> bool:
        """Views can share an index that none of them created."""
        owner = trail_of(hit["_source"]).get("view")
        return owner == self._view.name or not (self._merges or owner)

    def _index(self, name: str) -> Index | None:
        if name not in self._indexes and is_index_name(name):
            self.names.add(name)
            self._indexes[name] = find_named(self._client, name)
        return self._indexes.get(name)


def _same(one: Value, other: Value) -> bool:
    """To Python, true equals 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)
