"""The row indexes of one view, as they can be searched at one moment."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from trailfold.config.patterns import matches_table
from trailfold.errors import TableError
from trailfold.search.client import Client
from trailfold.search.fields import Field
from trailfold.search.fit import FRACTIONAL_LIMITS, INTEGER_RANGES
from trailfold.search.index import Index, find_named, read_index
from trailfold.search.mappings import require_whole_source, takes_new_fields
from trailfold.search.names import field_name, generation_of, index_name, stem
from trailfold.search.pages import Query, refresh
from trailfold.search.tombstones import Mark, read_marks
from trailfold.search.views.links import Link, link_queries, searched_field
from trailfold.search.views.shape import Node, View, find_field, find_fields, plain_name


@dataclass
class RowIndex:
    name: str
    index: Index
    mark: Mark

    @property
    def life(self) -> str:
        """Changes when the index is deleted or rebuilt, of which no note tells."""
        return self.index.lineage + generation_of(self.index.name)

    def id_fields(self) -> list[str]:
        """The key, if it is one column whose integers are their rows' ids as they stand."""
        is_plain = len(self.mark.key) == 1 and not self.mark.id_form
        return [field_name(self.mark.key[0])] if is_plain else []

    def has_integer_column(self, name: str) -> bool:
        field = self.index.fields.get(name, {})
        return field.keys() == {"type"} and field["type"] in INTEGER_RANGES

    def field(self, column: str) -> Field:
        field: Field = self.index.fields.get(find_field(column, self.index.fields), {})
        return field

    def queries(
        self, columns: Sequence[str], links: Collection[Link]
    ) -> Iterator[tuple[Query, list[Link]]]:
        """For the rows whose columns give one of the links, and perhaps some others."""
        fields = self.searched(columns)
        return link_queries(fields, links) if len(fields) == len(columns) else iter(())

    def searched(self, columns: Sequence[str]) -> list[tuple[str, Field]]:
        """Without those that have only been NULL so far."""
        fields = self.index.fields
        searched = []
        for name in find_fields(columns, fields):
            if name in fields and (field := searched_field(name, fields[name])):
                searched.append(field)
            elif name in fields or not takes_new_fields(self.index.mapping):
                raise TableError(
                    f"it joins on {name}, which {self.name} does not index as a whole value",
                    "Map it as a keyword, a number or a date, with `trailfold rebuild`",
                )
        return searched


Tables = dict[str, RowIndex]
"""By the view's name for the table. One that has had no change yet is absent."""


def find_tables(client: Client, view: View) -> Tables:
    return find_row_indexes(client, view.tables)


def find_row_indexes(client: Client, wanted: Sequence[str]) -> Tables:
    found = {table: _candidates(client, table) for table in wanted}
    lineages = {name: i.lineage for indexes in found.values() for name, i in indexes.items()}
    marks = read_marks(client, lineages)
    tables = {}
    for table, indexes in found.items():
        own = index_name(plain_name(table))
        names = [n for n in indexes if n == own or _holds(marks[n], table)]
        if len(names) > 1:
            raise TableError(
                f"{table} can be {' or '.join(sorted(marks[name].table for name in names))}",
                "Write the table's full name",
            )
        for name in names:
            require_whole_source(indexes[name])
            tables[table] = RowIndex(name, indexes[name], marks[name])
    return tables


def joined_fields(node: Node, tables: Tables) -> list[tuple[Field, Field]]:
    """For each column that it joins on, its own field and that of the table above."""
    own, above = tables.get(node.table), node.parent and tables.get(node.parent.table)
    pairs = zip(node.on, node.parent_on, strict=True)
    return [(own.field(one), above.field(other)) for one, other in pairs] if own and above else []


def require_joinable(view: View, tables: Tables) -> None:
    for node in view.nodes.values():
        if rows := tables.get(node.table):
            rows.searched(node.join_columns())
        for column, fields in zip(node.on, joined_fields(node, tables), strict=False):
            kinds = {field.get("type") for field in fields}
            # The text "2.50" could never be found by the number 2.5.
            if "text" in kinds and kinds & FRACTIONAL_LIMITS.keys():
                raise TableError(
                    f"{node.path} joins on {column}, where one side is text and one is not",
                    "Declare the same type for both columns, and run `trailfold rebuild`",
                )


def refresh_rows(client: Client, tables: Tables) -> None:
    if tables:
        refresh(client, _paths(tables))


def latest_fields(client: Client, tables: Tables) -> dict[str, dict[str, Field]]:
    """By table. Read after the rows, they describe every value of those."""
    described = client.request("GET", f"/{_paths(tables)}/_mapping") if tables else {}
    by_path = {quote(name, safe=""): about["mappings"] for name, about in described.items()}
    # The name of one that has been rebuilt meanwhile leads to another.
    for path in {rows.index.path for rows in tables.values()} - by_path.keys():
        by_path[path] = read_index(client, path).mapping
    return {name: by_path[rows.index.path].get("properties", {}) for name, rows in tables.items()}


def _paths(tables: Tables) -> str:
    return ",".join(sorted({rows.index.path for rows in tables.values()}))


def _holds(mark: Mark, table: str) -> bool:
    return bool(mark.table) and matches_table(table, mark.table)


def _candidates(client: Client, table: str) -> dict[str, Index]:
    """As in all settings, a name need not have as many parts as the chunks give it."""
    parts = plain_name(table).split(".")
    own, *shorter = (index_name(".".join(parts[start:])) for start in range(len(parts)))
    if index := find_named(client, own):
        return {own: index}
    paths = [f"*_{quote(own, safe='')}", *(quote(name, safe="") for name in shorter)]
    described = client.request("GET", f"/{','.join(paths)}/_mapping", ignore_unavailable="true")
    return {stem(n): Index(quote(n, safe=""), own["mappings"]) for n, own in described.items()}
