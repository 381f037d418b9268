"""What the targets already know of a table: its spelling, its key and its columns."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from trailfold.changes.position import NOWHERE, Position
from trailfold.changes.types import EXACT_NUMBERS, Kind
from trailfold.config.patterns import matches_table
from trailfold.config.settings import Settings
from trailfold.errors import SettingsError
from trailfold.search.client import Client
from trailfold.search.fit import DATES, FRACTIONAL_LIMITS, INTEGER_RANGES
from trailfold.search.index import Index, find_index, find_named
from trailfold.search.names import TRAIL_FIELD, index_name
from trailfold.search.tombstones import SIDE_INDEX, Mark, Tombstones
from trailfold.storage.base import Storage
from trailfold.warehouse.names import target_name
from trailfold.warehouse.schema import Schema, schema_record
from trailfold.warehouse.stage_file import listed_stage


@dataclass
class RowIndex:
    index: Index
    tombstones: Tombstones | None
    """None on a cluster that trailfold has never written."""
    mark: Mark


@dataclass
class Known:
    table: str
    key: tuple[str, ...] = ()
    kinds: dict[str, Kind | None] = field(default_factory=dict)
    """By column. DECIMAL stands for any number, and None for only NULLs."""
    truncated: Position = NOWHERE


def find_rows(client: Client, table: str) -> RowIndex | None:
    """It creates nothing."""
    name = index_name(table)
    if (index := find_named(client, name)) is None:
        return None
    tombstones = Tombstones(client, name, index.lineage) if find_index(client, SIDE_INDEX) else None
    return RowIndex(index, tombstones, tombstones.read_mark() if tombstones else Mark())


def read_schema(state: Storage, table: str) -> Schema:
    return schema_record(state, target_name(table)).read()


def known_table(settings: Settings, state: Storage, typed: str, applied: list[str]) -> Known:
    """`applied` has the tables that have had changes, whose names may be longer."""
    name = settings.in_targets(typed)
    matching = [table for table in applied if matches_table(name, table)]
    matching = [table for table in matching if table.lower() == name.lower()] or matching
    if len(matching) > 1:
        raise SettingsError(f"{typed} can be {' or '.join(matching)}", "Write its full name")
    known = Known(matching[0] if matching else name)
    if settings.opensearch.url and (rows := find_rows(Client(settings.opensearch), known.table)):
        known.table, known.key = rows.mark.table or known.table, rows.mark.key
        known.truncated = rows.mark.truncated
        fields = rows.index.fields.items()
        known.kinds = {unquote(name): _kind(own) for name, own in fields if name != TRAIL_FIELD}
    if settings.warehouse.wants_stage():
        schema = read_schema(state, known.table)
        known.table, known.key = schema.table or known.table, schema.key or known.key
        staged = (file.truncated for file, _ in listed_stage(state, target_name(known.table)))
        known.truncated = max([known.truncated, *staged])
        for column in schema.columns:
            kind, indexed = column.type and column.type.kind, known.kinds.get(column.source)
            kind = Kind.DECIMAL if kind in (*EXACT_NUMBERS, Kind.DOUBLE) else kind
            # In the warehouse, a time that nothing declares is text.
            is_text = kind is Kind.STRING and indexed is Kind.TIMESTAMP
            known.kinds[column.source] = indexed if is_text else kind or indexed
    return known


def _kind(mapped: dict[str, Any]) -> Kind:
    kind = mapped.get("type")
    if kind in (*INTEGER_RANGES, *FRACTIONAL_LIMITS):
        return Kind.DECIMAL
    if kind in DATES and "text" not in mapped.get("fields", ()):
        return Kind.TIMESTAMP
    return Kind.BOOLEAN if kind == "boolean" else Kind.STRING
