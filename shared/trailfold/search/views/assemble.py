"""Joins rows into documents: a few searches for each table, however many documents there are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple

from msgspec import Raw

from trailfold.changes.values import Image, Value, as_text, encode_json
from trailfold.search.names import field_name
from trailfold.search.pages import Pager, Query
from trailfold.search.views.links import Link, Reader, link_text, links_of, reader_of, values_of
from trailfold.search.views.rake import Rake
from trailfold.search.views.shape import Node, View, find_field, find_fields
from trailfold.search.views.tables import RowIndex, Tables, joined_fields

MAX_ROWS = 100_000
MAX_BYTES = 32 * 1024 * 1024

_SPLIT_INTO = 8
_NO_ROWS, _NULL = Raw(b"[]"), Raw(b"null")
# No JSON holds this byte, so it can carry a fault up to each document that has the row.
_AMBIGUOUS = b"\0"


class Joined(NamedTuple):
    body: bytes
    routing: str | None
    index_value: str | None


class Fault(NamedTuple):
    """Why a document cannot be written. It may quote a value."""

    reason: str


Built = dict[str, Joined | Fault]


class TooLargeError(Exception):
    """These documents do not fit in memory together."""

    def __init__(self, node: Node) -> None:
        super().__init__(
            f"the document would hold over {MAX_ROWS:,} rows or {MAX_BYTES >> 20} MiB of "
            f"{node.table} with what is joined to it. Choose fewer columns, or make that table "
            "the root of a view"
        )
        self.node = node


class _Rows(NamedTuple):
    ids: list[str]
    images: list[Image]
    """Only the fields that the view uses."""
    fields: set[str]
    links: dict[str, Link | None]
    """By id, to the table above."""


class Assembler:
    def __init__(self, view: View, tables: Tables, pager: Pager, rake: Rake) -> None:
        self._view = view
        self._tables = tables
        self._pager = pager
        self._rake = rake
        self._oversized: dict[Node, dict[Link, Node]] = {node: {} for node in view.nodes.values()}
        """Many documents can share one such link, and each would read it all again."""

    def if_small_enough(self, ids: Sequence[str]) -> Built | None:
        """None if they are too large to be built together."""
        try:
            return self.documents(ids)
        except TooLargeError as error:
            return None if ids[1:] else {ids[0]: Fault(str(error))}

    def documents(self, ids: Sequence[str]) -> Built:
        """Of the roots that exist."""
        root = self._view.root
        rows = self._read(root, [({"ids": {"values": ids}}, None)])
        routings, index_values = (
            links_of(rows.images, [find_field(c, rows.fields)]) if c else [None] * len(rows.ids)
            for c in (root.routing, root.index_column)
        )
        return {
            id_: _ambiguity(body) if _AMBIGUOUS in body else Joined(body, routing, index_value)
            for id_, body, routing, index_value in zip(
                rows.ids, self._encoded(root, rows), routings, index_values, strict=True
            )
        }

    def _read(self, node: Node, queries: Iterable[tuple[Query, Collection[Link] | None]]) -> _Rows:
        if (table := self._tables.get(node.table)) is None:
            return _Rows([], [], set(), {})
        found: dict[str, Image] = {}
        upward: dict[str, Link | None] = {}
        fields, size, readers = set(table.index.fields), 0, self._readers(node)
        for query, links in queries:
            wanted = set(links or ())
            for hits, _ in self._pager.pages(table.index.path, query):
                fields.update(*(hit["_source"] for hit in hits))
                used = {*node.copied(fields).values(), *find_fields(node.columns(), fields)}
                used.update(map(field_name, table.mark.key))
                page = {hit["_id"]: hit["_source"] for hit in hits}
                # Most of a wide row is of no use, and would only take memory.
                for name in fields - used:
                    for row in page.values():
                        row.pop(name, None)
                kept = page
                if node.on:
                    own = links_of(page.values(), find_fields(node.on, fields), readers)
                    if not wanted.issuperset(own):
                        kept = dict(compress(page.items(), map(wanted.__contains__, own)))
                    upward.update(p for p in zip(page, own, strict=True) if p[1] in wanted)
                found |= kept
                size += len(encode_json(kept))
                if len(found) > MAX_ROWS or size > MAX_BYTES:
                    raise TooLargeError(node)
        return _Rows(list(found), list(found.values()), fields, upward)

    def _encoded(self, node: Node, rows: _Rows) -> list[bytes]:
        copied = node.copied(rows.fields).items()
        objects = [{name: row.get(source) for name, source in copied} for row in rows.images]
        for name, column in node.keywords.items():
            source = find_field(column, rows.fields)
            for own, row in zip(objects, rows.images, strict=True):
                text = row.get(source)
                own[name] = [] if text is None else self._rake.keywords(as_text(text))
        size = 0
        for name, join in node.joins.items():
            fields = find_fields(join.parent_on, rows.fields)
            links = links_of(rows.images, fields, self._readers(join))
            by_link = self._by_link(join, {link for link in links if link is not None})
            nothing = _NO_ROWS if join.is_many else _NULL
            values = [by_link.get(link, nothing) for link in links]
            # Before they are copied: many rows can share one look-up.
            if (size := size + sum(map(len, values))) > MAX_BYTES:
                raise TooLargeError(join)
            for own, value in zip(objects, values, strict=True):
                own[name] = value
        return list(map(encode_json, objects))

    def _readers(self, node: Node) -> list[Reader | None]:
        """Only where both sides have one type can a query find a value in any spelling."""
        pairs = (map(reader_of, fields) for fields in joined_fields(node, self._tables))
        return [own if own is above else None for own, above in pairs]

    def _by_link(self, node: Node, links: set[Link]) -> dict[Link | None, Raw]:
        if not links or (table := self._tables.get(node.table)) is None:
            return {}
        for link in links & self._oversized[node].keys():
            raise TooLargeError(self._oversized[node][link])
        try:
            rows = self._read(node, table.queries(node.on, links))
            encoded = self._encoded(node, rows)
        except TooLargeError as error:
            if len(links) == 1:
                self._oversized[node][min(links)] = error.node
            raise
        groups: defaultdict[Link | None, list[bytes]] = defaultdict(list)
        for number in _in_order(node, rows, table):
            groups[rows.links[rows.ids[number]]].append(encoded[number])
        if node.is_many:
            return {link: Raw(b"[%b]" % b",".join(group)) for link, group in groups.items()}
        ambiguous = _AMBIGUOUS + node.path.encode() + _AMBIGUOUS
        return {link: Raw(ambiguous if group[1:] else group[0]) for link, group in groups.items()}


def in_parts(ids: list[str]) -> list[list[str]]:
    step = -(-len(ids) // _SPLIT_INTO)
    return [ids[at : at + step] for at in range(0, len(ids), step)]


def _in_order(node: Node, rows: _Rows, table: RowIndex) -> list[int]:
    """By `order_by`, and then by the key. NULL comes last, in either direction."""
    numbers = sorted(range(len(rows.ids)), key=rows.ids.__getitem__)
    by_key = [(field_name(column), False) for column in table.mark.key]
    order = [(find_field(column, rows.fields), down) for column, down in node.order] + by_key
    for name, descends in reversed(order) if node.is_many else ():
        read = reader_of(table.index.fields.get(name, {}))
        values: list[Any] = values_of(rows.images, name, read)
        if set(map(type, values)) != {int}:
            values = list(_ranked(values, descends))
        numbers.sort(key=values.__getitem__, reverse=descends)
    return numbers


def _ranked(values: Iterable[Value], descends: bool) -> Iterator[tuple[int, Value]]:
    for value in values:
        if value is None:
            yield -1 if descends else 2, 0
        elif isinstance(value, int | Decimal):
            yield 0, value
        else:
            yield 1, link_text(value)


def _ambiguity(body: bytes) -> Fault:
    path = body.split(_AMBIGUOUS)[1].decode()
    return Fault(
        f"the look-up {path} finds more than one row. Join it on a unique key, or declare it "
        "under `children`"
    )
