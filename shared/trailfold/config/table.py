"""Settings that say what becomes of one source table."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from trailfold.changes.id_form import IdForm
from trailfold.changes.types import ColumnType, Kind, parse_type
from trailfold.config.patterns import TABLE_PATTERN, look_up, matches, name_parts, unquoted
from trailfold.config.section import Section, Text
from trailfold.config.templates import template_fields

ALL_COLUMNS = ("*",)
CHANGE_ID = "change_id"
"""The key of an audit log."""

_AUDIT_KEYWORDS = ("optype", "position", "timestamp", "objectname")


class TableSettings(Section):
    """None and the empty collections leave the matter to a more general entry, or the default."""

    target: str | None = None
    key: tuple[Text, ...] = ()
    id: str | None = None
    types: dict[Text, str] = {}
    rename: dict[Text, Text] = {}
    drop: tuple[Text, ...] = ()
    keep: tuple[Text, ...] = ()
    columns: tuple[Text, ...] = ()
    mode: Literal["current", "audit"] | None = None
    audit_columns: Annotated[str, Meta(min_length=1)] | None = None
    on_bad_row: Literal["continue", "hold"] | None = None

    def __post_init__(self) -> None:
        for column, spelling in self.types.items():
            if parse_type(spelling) is None:
                known = ", ".join(k if k is not Kind.DECIMAL else "decimal(P,S)" for k in Kind)
                raise ValueError(f"{spelling!r}, the type of {column}, is none of {known}")
        for name in ("key", "columns"):
            if len(set(getattr(self, name))) < len(getattr(self, name)):
                raise ValueError(f"`{name}` lists a column twice")
        if self.target is not None:
            require_table_pattern(self.target)
            if "?" in self.target or any("." in part for part in name_parts(self.target)):
                raise ValueError("a part of `target` cannot hold `?` or a dot")
        if self.id is not None:
            IdForm(self.id)
        if self.audit_columns:
            require_audit_columns(self.audit_columns)

    def overlaid(self, closer: "TableSettings") -> "TableSettings":
        """A column that any entry drops stays dropped."""
        chosen = {
            name: getattr(closer, name) or getattr(self, name) for name in self.__struct_fields__
        }
        chosen["types"] = self.types | closer.types
        chosen["rename"] = self.rename | closer.rename
        chosen["drop"] = self.drop + closer.drop
        return TableSettings(**chosen)

    def new_name(self, column: str) -> str | None:
        """What the targets call a source column. None if they do not get it."""
        name = unquoted(look_up(self.rename, column) or f'"{column}"')

        def is_among(patterns: tuple[str, ...]) -> bool:
            return any(
                matches(pattern, either) for pattern in patterns for either in (column, name)
            )

        return None if is_among(self.drop) or (self.keep and not is_among(self.keep)) else name

    def is_left_out(self, column: str) -> bool:
        """Whether no change can bring a column of this name to the targets."""
        sources = (column, *map(unquoted, self.rename))
        return column not in map(self.new_name, sources)

    def in_target(self, typed: str) -> str:
        """A column that the user has named by its old or its new name, by its new one."""
        if any(matches(typed, unquoted(new)) for new in self.rename.values()):
            return typed
        return look_up(self.rename, unquoted(typed)) or typed

    def spelling(self, typed: str, columns: Sequence[str]) -> str | None:
        """Among columns under their new names, the one that the user means by `typed`."""
        wanted = self.in_target(typed)
        found = [column for column in columns if matches(wanted, column)]
        return wanted if wanted in found else next(iter(found), None)

    def declared_type(self, column: str) -> ColumnType | None:
        """Of a column under its new name."""
        types = {self.in_target(typed): spelling for typed, spelling in self.types.items()}
        return parse_type(look_up(types, column) or "")


def require_table_pattern(pattern: str) -> None:
    if not TABLE_PATTERN.fullmatch(pattern) or any(p != p.strip() for p in name_parts(pattern)):
        raise ValueError(f"{pattern!r} is not [CATALOG.][SCHEMA.]TABLE")


def require_audit_columns(template: str) -> str:
    fields = template_fields(template)
    if set(fields) - set(_AUDIT_KEYWORDS) or CHANGE_ID in map(str.lower, fields.values()):
        raise ValueError(
            f"audit_columns takes {', '.join(_AUDIT_KEYWORDS)}, under any name but {CHANGE_ID}"
        )
    return template
