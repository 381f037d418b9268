"""A view as a tree of tables, under the names that the row indexes use."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from hashlib import sha256

import msgspec

from trailfold.config.patterns import matches_table, name_parts, renamed_table, unquoted
from trailfold.config.settings import Settings
from trailfold.config.table import TableSettings
from trailfold.config.view import Child, Lookup, Part, ViewSettings
from trailfold.errors import SettingsError
from trailfold.search.names import TRAIL_FIELD, as_index_name, field_name, index_name, is_index_name


def find_field(column: str, fields: Collection[str]) -> str:
    """The field that the user means. It may be none of `fields` yet."""
    exact = field_name(unquoted(column))
    if exact in fields or column != unquoted(column):
        return exact
    return min((name for name in fields if name.lower() == exact.lower()), default=exact)


def find_fields(columns: Collection[str], fields: Collection[str]) -> list[str]:
    return [find_field(column, fields) for column in columns]


@dataclass(eq=False)
class Node:
    """One table's place in the documents. Columns are as the user typed them."""

    path: str
    table: str
    chosen: dict[str, str]
    """By field of the document, its column."""
    takes_the_rest: bool
    keywords: dict[str, str]
    on: tuple[str, ...] = ()
    parent_on: tuple[str, ...] = ()
    order: tuple[tuple[str, bool], ...] = ()
    is_many: bool = False
    is_nested: bool = False
    routing: str | None = None
    index_column: str | None = None
    searched: list[str] = field(default_factory=list)
    """Columns that only `search` names."""
    parent: "Node | None" = None
    joins: dict[str, "Node"] = field(default_factory=dict)

    def copied(self, fields: Collection[str]) -> dict[str, str]:
        """By field of the document, the row's field that it is a copy of."""
        chosen = {name: find_field(column, fields) for name, column in self.chosen.items()}
        if self.takes_the_rest:
            taken = {TRAIL_FIELD, *chosen.values(), *self.keywords, *self.joins}
            chosen = {name: name for name in sorted(fields) if name not in taken} | chosen
        left_out = self.index_column and find_field(self.index_column, fields)
        return {name: source for name, source in chosen.items() if source != left_out}

    def join_columns(self) -> list[str]:
        return [*self.on, *(column for join in self.joins.values() for column in join.parent_on)]

    def columns(self) -> list[str]:
        """All that are named."""
        placing = filter(None, (self.routing, self.index_column))
        ordering = (column for column, _ in self.order)
        shown = (*self.chosen.values(), *self.keywords.values())
        return [*shown, *self.join_columns(), *ordering, *placing]

    def nodes(self) -> Iterator["Node"]:
        """Each before those below it."""
        yield self
        for join in self.joins.values():
            yield from join.nodes()


class View:
    def __init__(self, name: str, declared: ViewSettings, settings: Settings) -> None:
        self.name = name
        """Also that of its index."""
        self.settings = declared
        self.root = _node("", declared, settings)
        self.nodes = {node.path: node for node in self.root.nodes()}
        self.tables = sorted({node.table for node in self.nodes.values()})
        self.index_prefix = f"{name}-" if declared.index_prefix is None else declared.index_prefix
        self.search_paths = [
            [field_name(unquoted(step)) for step in name_parts(path)] for path in declared.search
        ]
        searched = declared.searched_columns()
        for part, node in zip(declared.parts(), self.nodes.values(), strict=True):
            node.searched = [name for own, name in searched if own is part]
        self.is_scattered = bool(declared.routing or declared.index_column)

        shaping = msgspec.structs.replace(declared, python_path=None)
        resolved = [(node.table, node.columns()) for node in self.nodes.values()]
        self.digest = sha256(msgspec.json.encode([shaping, resolved])).hexdigest()[:16]
        """Of all that decides what a document holds."""

    def index_for(self, value: str | None) -> str:
        """By a root's value of `index_column`."""
        return as_index_name(self.index_prefix + value) if value else self.name

    def nodes_of(self, table: str) -> list[Node]:
        return [node for node in self.nodes.values() if matches_table(node.table, table)]


def declared_views(settings: Settings) -> list[View]:
    views = []
    for name, declared in settings.views.items():
        try:
            views.append(View(name, declared, settings))
            _require_own_index(views[-1])
        except SettingsError as error:
            raise SettingsError(f'`views."{name}"`: {error.cause}', error.remedy) from None
    return views


def plain_name(table: str) -> str:
    return ".".join(map(unquoted, name_parts(table)))


def _require_own_index(view: View) -> None:
    for name in (view.name, f"{view.index_prefix}x"):
        if not is_index_name(name):
            raise SettingsError(
                "its name and its `index_prefix` must be fit for an index",
                "Use lower-case letters, digits, - and _, and start with a letter or a digit",
            )
    for table in view.tables:
        if index_name(plain_name(table)) == view.name:
            raise SettingsError(f"that index holds the rows of {table}", "Rename the view")


def _node(path: str, part: Part, settings: Settings, above: TableSettings | None = None) -> Node:
    source = plain_name(part.table)
    table = settings.table(source)
    if not settings.selects(source):
        raise SettingsError(f"{source} is not selected", "Correct `include` or `exclude`")
    for column in map(unquoted, part.named_columns()):
        _require_kept(column, source, table)

    chosen = {field_name(unquoted(column)): column for column in part.plain_columns()}
    chosen |= {name: column for column, name in part.rename.items()}
    node = Node(
        path=path,
        table=renamed_table(table.target, source) if table.target else part.table,
        chosen={name: table.in_target(column) for name, column in chosen.items()},
        takes_the_rest=part.columns is None,
        keywords={name: table.in_target(column) for name, column in part.keywords.items()},
    )
    if isinstance(part, Lookup) and above:
        node.on = tuple(map(table.in_target, part.on))
        node.parent_on = tuple(map(above.in_target, part.on.values()))
    if isinstance(part, Child):
        node.is_many, node.is_nested = True, part.nested
        node.order = tuple((table.in_target(column), down) for column, down in part.order())
    if isinstance(part, ViewSettings):
        node.routing = part.routing and table.in_target(part.routing)
        node.index_column = part.index_column and table.in_target(part.index_column)
    for name, join in part.joins().items():
        node.joins[name] = _node(f"{path}.{name}" if path else name, join, settings, table)
        node.joins[name].parent = node
    return node


def _require_kept(column: str, source: str, table: TableSettings) -> None:
    if table.is_left_out(unquoted(table.in_target(column))) and table.new_name(column) is None:
        raise SettingsError(
            f"it uses {column}, which `drop` or `keep` leaves out of {source}",
            "Keep the column, or take it out of the view",
        )
