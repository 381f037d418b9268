"""One change to one table, whatever format it came in."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from trailfold.changes.position import Position
from trailfold.changes.types import ColumnType
from trailfold.changes.values import Image


class Op(StrEnum):
    INSERT = "I"
    UPDATE = "U"
    DELETE = "D"
    TRUNCATE = "T"


class Table(Struct, frozen=True, eq=False):
    """A source table as one chunk describes it."""

    name: str
    key: tuple[str, ...]
    """Empty when nothing has named the key, which only a truncate can do without."""
    types: Mapping[str, ColumnType] = {}
    """From the chunk's schema, which JSON lacks, and for key columns from the settings."""


class Change(Struct, gc=False):
    table: Table
    op: Op
    position: Position
    commit_time: str | None
    before: Image
    after: Image
