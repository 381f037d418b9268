"""One change to one table, whatever format it came in."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum

from msgspec import Struct

from trailfold.changes.position import Position
from trailfold.changes.types import ColumnType
from trailfold.changes.values import Image

CHANGE_ID = "change_id"
"""The key of an audit log."""


class Op(StrEnum):
    INSERT = "I"
    UPDATE = "U"
    DELETE = "D"
    TRUNCATE = "T"


class Table(Struct, frozen=True, eq=False):
    """A table as one chunk and the settings describe it, under the names that the targets use."""

    name: str
    key: tuple[str, ...]
    """Empty when nothing has named the key, which only a truncate can do without."""
    types: Mapping[str, ColumnType] = {}
    """From the chunk's schema, which the text formats lack."""
    declared_type: Callable[[str], ColumnType | None] = lambda _column: None
    """By the user, whose word counts above the chunk's."""
    is_left_out: Callable[[str], bool] = lambda _column: False
    """Whether the settings keep a column of this name from the targets."""
    id_form: str = ""
    holds: bool = False
    """Whether a dead letter stops the table."""
    is_log: bool = False
    source: str = ""
    """Its name at the source."""


class Change(Struct, gc=False):
    table: Table
    op: Op
    position: Position
    commit_time: str | None
    before: Image
    after: Image


def by_table(changes: Iterable[Change]) -> dict[Table, list[Change]]:
    grouped: defaultdict[Table, list[Change]] = defaultdict(list)
    for change in changes:
        grouped[change.table].append(change)
    return grouped
