"""A view's documents joined from the rows as they are now, apart from any note."""

from collections.abc import Iterator

from trailfold.search.client import Client
from trailfold.search.pages import EVERYTHING, Pager, Query
from trailfold.search.views.assemble import Assembler, Built, in_parts
from trailfold.search.views.mappings import Fields, wanted_fields
from trailfold.search.views.rake import Rake
from trailfold.search.views.resolve import in_pieces
from trailfold.search.views.shape import View
from trailfold.search.views.tables import (
    find_tables,
    latest_fields,
    refresh_rows,
    require_joinable,
)


class FreshJoin:
    def __init__(self, client: Client, view: View, pager: Pager) -> None:
        self._client = client
        self._view = view
        self._pager = pager
        self._tables = find_tables(client, view)
        require_joinable(view, self._tables)
        refresh_rows(client, self._tables)
        self._roots = self._tables.get(view.root.table)
        self._assembler = Assembler(view, self._tables, pager, Rake(view.settings.stop_words))

    def count(self) -> int:
        return self._pager.count(self._roots.index.path) if self._roots else 0

    def root_ids(self) -> Iterator[list[str]]:
        """A piece at a time. A row that is written meanwhile can come twice."""
        return in_pieces(self._ids(self._roots.index.path, EVERYTHING) if self._roots else ())

    def without_root(self, ids: list[str]) -> list[str]:
        if not (self._roots and ids):
            return ids
        living = set(self._ids(self._roots.index.path, {"ids": {"values": ids}}))
        return [id_ for id_ in ids if id_ not in living]

    def documents(self, ids: list[str]) -> Iterator[tuple[list[str], Built]]:
        """Some of the ids at a time, with the documents of those that have a root."""
        if (built := self._assembler.if_small_enough(ids)) is not None:
            yield ids, built
            return
        for part in in_parts(ids):
            yield from self.documents(part)

    def fields(self) -> Fields:
        """They describe every document that has been joined so far."""
        return wanted_fields(self._view, latest_fields(self._client, self._tables))

    def _ids(self, path: str, query: Query) -> Iterator[str]:
        # The ties at a page's end begin the next page too.
        previous: set[str] = set()
        for hits, _ in self._pager.pages(path, query, fetch={"_source": False}):
            yield from (hit["_id"] for hit in hits if hit["_id"] not in previous)
            previous = {hit["_id"] for hit in hits}
