"""Follows the links of changed rows up to the documents that hold them.

This runs after the rows are written. A row on the way up that moves later has notes of its own,
for both the place that it left and the one that it took.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from trailfold.search.names import TRAIL_FIELD
from trailfold.search.pages import EVERYTHING, WHOLE_SOURCE, Hit, Page, Pager, Query
from trailfold.search.views.links import Link, is_integer, links_of
from trailfold.search.views.notes import Kind, Listed, Note, Notes, split, whole_view
from trailfold.search.views.shape import Node, View, find_fields
from trailfold.search.views.tables import Tables

PIECE_DOCUMENTS = 2000
_SMALL_PIECE = 500
_FEW_PIECES = 3

# What is collected is stored as notes once it takes about this much memory.
_LOT_BYTES = 48 * 1024 * 1024
_ITEM_BYTES = 90
_FEW_ITEMS = 50_000
_ITEMS_PER_ROOT = 2


class Resolver:
    """Turns one lot of notes into pieces, and into notes for what the time did not suffice for."""

    def __init__(
        self,
        view: View,
        tables: Tables,
        notes: Notes,
        pager: Pager,
        document_pages: Callable[[int], Iterable[Page]],
        must_stop: Callable[[], bool],
    ) -> None:
        self._view = view
        self._tables = tables
        self._notes = notes
        self._pager = pager
        self._document_pages = document_pages
        self._must_stop = must_stop
        self._found: defaultdict[str, set[str]] = defaultdict(set)
        """Links by their node's path, and ids under the root's."""
        self._bytes = 0
        self._since = 0.0
        self._has_advanced = False
        self._posted: list[Listed] = []

    def resolve(self, waiting: list[Listed]) -> list[Listed]:
        """Gives the notes that wait after one lot of these."""
        self._since = min(entry.note.since for entry in waiting)
        scans: dict[tuple[str, int, str], Note] = {}
        lot: list[Listed] = []
        rest = waiting
        if self._is_worth_a_scan(waiting):
            # A scan of every root that starts now reaches all that these could lead to.
            scans[Kind.ALL_ROWS, 0, ""] = Note(view=self._view.name, kind=Kind.ALL_ROWS)
            lot = [entry for entry in waiting if self._is_within_a_scan(entry.note)]
            rest = [entry for entry in waiting if not self._is_within_a_scan(entry.note)]
        for entry, note in self._notes.read(rest):
            lot.append(entry)
            for scan in self._take(note) if note else ():
                scans[scan.kind, scan.cursor, entry.id if scan.items else ""] = scan
            if self._bytes > _LOT_BYTES // 2:
                break

        for scan in scans.values():
            self._scan(scan)
        for node in reversed(self._view.nodes.values()):
            if node.parent and (links := self._found.pop(node.path, None)):
                self._follow(node, links)
        self._store_found()
        self._notes.remove(lot)
        taken = {entry.id for entry in lot}
        return self._posted + [entry for entry in waiting if entry.id not in taken]

    def _is_within_a_scan(self, note: Note) -> bool:
        is_current = note.kind is Kind.LINKS and note.digest == self._view.digest
        return is_current or note.kind in (Kind.ROOTS, Kind.ALL_ROWS)

    def _is_worth_a_scan(self, waiting: list[Listed]) -> bool:
        """As after a load, when following each link would cost more, to reach nearly every root."""
        if any(entry.note.kind is Kind.ALL_ROWS and not entry.note.cursor for entry in waiting):
            return True
        count = sum(entry.note.count for entry in waiting if self._is_within_a_scan(entry.note))
        roots = self._tables.get(self._view.root.table)
        if roots is None or count < _FEW_ITEMS:
            return False
        return count >= _ITEMS_PER_ROOT * self._pager.count(roots.index.path)

    def _take(self, note: Note) -> list[Note]:
        """Gives the scans that it asks for."""
        if note.kind is Kind.LINKS and note.digest != self._view.digest:
            return whole_view(self._view.name)
        if note.cursor or not note.items:
            return [note]
        self._collect(note.path, note.items)
        return []

    def _scan(self, note: Note) -> None:
        if note.kind is Kind.LINKS:
            self._follow(self._view.nodes[note.path], set(note.items), note.cursor)
        elif note.kind is Kind.ALL_DOCUMENTS:
            for hits in self._until_stopped(self._document_pages(note.cursor), note):
                self._add("", (hit["_id"] for hit in hits if TRAIL_FIELD in hit["_source"]))
        else:
            self._visit(self._view.root, EVERYTHING, note)

    def _follow(self, node: Node, links: set[Link], cursor: int = 0) -> None:
        parent = node.parent
        if parent is None or parent.table not in self._tables:
            return
        rows = self._tables[parent.table]
        fields = find_fields(node.parent_on, rows.index.fields)
        if parent.parent is None and fields == rows.id_fields():
            self._add("", ids := set(filter(is_integer, links)))
            links -= ids
        note = Note(view=self._view.name, kind=Kind.LINKS, path=node.path, cursor=cursor)
        for query, own in rows.queries(node.parent_on, links):
            self._visit(parent, query, replace(note, items=own, digest=self._view.digest))

    def _visit(self, node: Node, query: Query, note: Note) -> None:
        """Collect the next step up from each row that the query finds."""
        if (rows := self._tables.get(node.table)) is None:
            return
        fields = find_fields(node.on, rows.index.fields) if node.parent else rows.id_fields()
        # Far cheaper to read than the source, but only an integer comes back as it was written.
        is_in_columns = bool(fields) and all(map(rows.has_integer_column, fields))
        if is_in_columns:
            fetch: Query = {"stored_fields": "_none_", "docvalue_fields": fields}
        else:
            fetch = WHOLE_SOURCE if node.parent else {"_source": False}
        pages = self._pager.pages(rows.index.path, query, note.cursor, fetch)
        for hits in self._until_stopped(pages, note):
            if is_in_columns:
                images = [{f: own[0] for f, own in hit.get("fields", {}).items()} for hit in hits]
                found = links_of(images, fields)
            elif node.parent:
                images = [hit["_source"] for hit in hits]
                found = links_of(images, find_fields(node.on, {*rows.index.fields}.union(*images)))
            else:
                found = [hit["_id"] for hit in hits]
            self._add(node.path, (item for item in found if item is not None))

    def _until_stopped(self, pages: Iterable[Page], note: Note) -> Iterator[list[Hit]]:
        """Leaves a note of where to go on. A call always gets at least one page further."""
        cursor: int | None = note.cursor
        waiting = iter(pages)
        while cursor is not None:
            if self._has_advanced and self._must_stop():
                self._post([replace(note, cursor=cursor)])
                return
            hits, reached = next(waiting)
            # With many shards, a whole page can have the number at which it began.
            self._has_advanced |= reached != cursor
            cursor = reached
            yield hits

    def _add(self, path: str, items: Iterable[str]) -> None:
        self._collect(path, items)
        if self._bytes > _LOT_BYTES:
            self._store_found()

    def _collect(self, path: str, items: Iterable[str]) -> None:
        new = set(items) - self._found[path]
        self._found[path] |= new
        self._bytes += sum(map(len, new)) + _ITEM_BYTES * len(new)

    def _store_found(self) -> None:
        view, found = self._view, self._found
        self._found, self._bytes = defaultdict(set), 0
        # Neighbours by key are mostly neighbours on disk, and so are their children.
        ids = sorted(sorted(found.pop("", ())), key=len)
        self._post(list(split(Note(view=view.name, kind=Kind.PIECE), ids, _piece_size(len(ids)))))
        for path, links in found.items():
            note = Note(view=view.name, kind=Kind.LINKS, path=path, digest=view.digest)
            self._post(list(split(note, links)))

    def _post(self, notes: Sequence[Note]) -> None:
        self._posted += self._notes.post(replace(note, since=self._since) for note in notes)


def in_pieces(ids: Iterable[str]) -> Iterator[list[str]]:
    waiting = iter(ids)
    while piece := list(dict.fromkeys(islice(waiting, PIECE_DOCUMENTS))):
        yield piece


def _piece_size(documents: int) -> int:
    """Even, and small enough that one piece can be joined while another waits for the server."""
    pieces = max(-(-documents // PIECE_DOCUMENTS), min(_FEW_PIECES, documents // _SMALL_PIECE), 1)
    return -(-documents // pieces)
