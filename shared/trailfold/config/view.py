"""Settings that declare a view: documents that are joined from the rows of several tables."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta

from trailfold.config.patterns import has_wildcard, name_parts, unquoted
from trailfold.config.section import Section, Text
from trailfold.config.table import require_table_pattern

SEARCH_FIELD = "search"
MAX_DEPTH = 32


class Part(Section, omit_defaults=True, kw_only=True):
    """What one table gives to a document."""

    table: Text
    columns: tuple[Text, ...] | None = None
    rename: dict[Text, Text] = {}
    keywords: dict[Text, Text] = {}
    """By field, the column that they are taken from."""
    children: dict[Text, "Child"] = {}
    lookups: dict[Text, "Lookup"] = {}

    def __post_init__(self) -> None:
        require_table_pattern(self.table)
        for name in (self.table, *self.named_columns()):
            if has_wildcard(name):
                raise ValueError(f"a view names each table and column in full, unlike {name!r}")
        for name in self.given_names():
            if "." in name or name.startswith("_") or name != name.strip():
                raise ValueError(
                    f"a field cannot be called {name!r}, with a dot, a leading underscore or a "
                    "space at its end"
                )
        for name, count in Counter(self.field_names()).items():
            if count > 1:
                raise ValueError(f"two fields would be called {name!r}. Rename one of them")

    def joins(self) -> dict[str, "Lookup"]:
        return {**self.lookups, **self.children}

    def named_columns(self) -> Iterator[str]:
        """Of this table."""
        yield from (*(self.columns or ()), *self.rename, *self.keywords.values())
        for join in self.joins().values():
            yield from join.on.values()

    def plain_columns(self) -> list[str]:
        """The chosen ones that keep their names."""
        renamed = {column.lower() for column in self.rename}
        return [column for column in self.columns or () if column.lower() not in renamed]

    def given_names(self) -> list[str]:
        return [*self.rename.values(), *self.keywords, *self.lookups, *self.children]

    def field_names(self) -> list[str]:
        return [*map(unquoted, self.plain_columns()), *self.given_names()]

    def parts(self) -> Iterator["Part"]:
        yield self
        for join in self.joins().values():
            yield from join.parts()


class Lookup(Part, kw_only=True):
    on: Annotated[dict[Text, Text], Meta(min_length=1)]
    """By column of this table, the column of the table above that it must equal."""

    def named_columns(self) -> Iterator[str]:
        yield from (*super().named_columns(), *self.on)


class Child(Lookup, kw_only=True):
    order_by: tuple[Text, ...] = ()
    nested: bool = False

    def order(self) -> list[tuple[str, bool]]:
        """Each column, and whether it descends."""
        order = []
        for item in self.order_by:
            column, _, word = item.strip().rpartition(" ")
            is_directed = bool(column) and word.lower() in ("asc", "desc")
            order.append((column.strip(), word.lower() == "desc") if is_directed else (item, False))
        return order

    def named_columns(self) -> Iterator[str]:
        yield from (*super().named_columns(), *(column for column, _ in self.order()))


class ViewSettings(Part, kw_only=True):
    search: tuple[Text, ...] = ()
    stop_words: tuple[Text, ...] | None = None
    enrich: Text | None = None
    python_path: Text | None = None
    routing: Text | None = None
    index_column: Text | None = None
    index_prefix: str | None = None
    write: Literal["replace", "merge"] = "replace"
    mappings: dict[str, Any] = {}
    settings: dict[str, Any] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.index_prefix is not None and not self.index_column:
            raise ValueError("`index_prefix` goes before the value of `index_column`. Set that too")
        if self.enrich and not re.fullmatch(r"\w+(\.\w+)*[.:]\w+(\.\w+)*", self.enrich):
            raise ValueError(f"write `enrich` as MODULE:NAME, unlike {self.enrich!r}")
        self.searched_columns()

    def named_columns(self) -> Iterator[str]:
        yield from (*super().named_columns(), *filter(None, (self.routing, self.index_column)))

    def field_names(self) -> list[str]:
        return [*super().field_names(), *([SEARCH_FIELD] if self.search else [])]

    def searched_columns(self) -> list[tuple[Part, str]]:
        """Those that only `search` names. None can be told where a function may add any field."""
        found = []
        for path in () if self.enrich else self.search:
            *above, name = name_parts(path) or [path]
            part: Part = self
            for step in above:
                joins = {name.lower(): join for name, join in part.joins().items()}
                if step.lower() not in joins:
                    raise ValueError(
                        f"`search` names {path}, and there is no child or look-up {step}. Put a "
                        "name that has a dot in double quotes"
                    )
                part = joins[step.lower()]
            if unquoted(name).lower() in map(str.lower, part.field_names()):
                continue
            if part.columns is not None:
                fields = ", ".join(part.field_names())
                raise ValueError(f"`search` names {path}, and the fields there are {fields}")
            found.append((part, name))
        return found
