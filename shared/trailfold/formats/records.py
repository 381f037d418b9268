"""GoldenGate's record, which every format spells its own way, and the change that it means."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from trailfold.changes.change import Change, Op, Table
from trailfold.changes.position import MAX_POS_DIGITS, parse_position
from trailfold.changes.types import ColumnType
from trailfold.config.settings import Settings
from trailfold.errors import ChunkError

_RESTORE_METADATA = (
    "Set gg.handler.<name>.format.metaColumnsTemplate=${objectname[table]},${optype[op_type]},"
    "${timestamp[op_ts]},${currenttimestamp[current_ts]},${position[pos]},"
    "${primarykeycolumns[primary_keys]}"
)
_OPS = {op.value: op for op in Op}


class Record(Struct, gc=False):
    table: str | None = None
    op_type: str | None = None
    op_ts: Any = None
    pos: str | int | None = None
    primary_keys: tuple[str, ...] | None = None
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None


class Block(Struct):
    """Some consecutive changes of a chunk."""

    changes: list[Change]
    size: int
    """Their uncompressed bytes, as a measure of the memory that they take."""


class Interpreter:
    """Turns one chunk's records into changes."""

    def __init__(self, settings: Settings, epoch: int, *, need_keys: bool = True) -> None:
        self.settings = settings
        self.types: Mapping[str, ColumnType] = {}
        """A format that has a schema sets these before the first record."""
        self._epoch = epoch
        self._need_keys = need_keys
        self._described: dict[tuple[str | None, tuple[str, ...] | None], Table] = {}
        self._keyed: dict[str, Table] = {}

    def change(self, record: Record) -> Change:
        try:
            op = _OPS[record.op_type]  # type: ignore[index]
            position = parse_position(str(record.pos), self._epoch)
        except (KeyError, ValueError):
            raise _bad_metadata(record) from None
        table = self._described.get((record.table, record.primary_keys)) or self._table(record, op)
        return Change(table, op, position, record.op_ts, record.before or {}, record.after or {})

    def _table(self, record: Record, op: Op) -> Table:
        name = record.table
        if not name:
            raise ChunkError("the record has no `table`", _RESTORE_METADATA)
        if not all(name.split(".")):
            raise ChunkError(f"{name!r} is not a table's name", "Write it as SCHEMA.TABLE")

        settings = self.settings.table(name)
        if op is Op.TRUNCATE:
            return self._keyed.get(name) or Table(name, (), self.types)
        if record.before is None and record.after is None and not self._keyed:
            raise ChunkError(
                "the record has neither `before` nor `after`, and row JSON is not read",
                "Set the File Writer's format to json, avro_op_ocf or avro_row_ocf",
            )
        key = _find_columns(name, settings.key, record) if settings.key else record.primary_keys
        if key:
            key_types = {c: declared for c in key if (declared := settings.declared_type(c))}
            table = self._keyed[name] = Table(name, key, {**self.types, **key_types})
        elif name in self._keyed:
            table = self._keyed[name]
        elif self._need_keys:
            raise ChunkError(
                f"nothing names the key of {name}",
                f"Pass --key {name}=COLUMN, set `key` in the table's settings, or add "
                "${primarykeycolumns[primary_keys]} to metaColumnsTemplate",
            )
        else:
            table = Table(name, (), self.types)
        self._described[name, record.primary_keys] = table
        return table


def _find_columns(table: str, typed: tuple[str, ...], record: Record) -> tuple[str, ...]:
    """The record's spelling of the key columns that the user typed."""
    columns = (record.before or {}) | (record.after or {})
    by_lower_case = {column.lower(): column for column in columns}
    try:
        return tuple(name if name in columns else by_lower_case[name.lower()] for name in typed)
    except KeyError:
        raise ChunkError(
            f"the key given for {table} is ({', '.join(typed)}), "
            f"but the record's columns are ({', '.join(columns)})",
            "Correct --key or the table's `key` setting",
        ) from None


def _bad_metadata(record: Record) -> ChunkError:
    if record.op_type is None:
        return ChunkError("the record has no `op_type`", _RESTORE_METADATA)
    if record.op_type not in _OPS:
        return ChunkError(
            f"`op_type` is {record.op_type[:20]!r}, and not I, U, D or T",
            "Leave the File Writer's op keys at their defaults",
        )
    if record.pos is None:
        return ChunkError("the record has no `pos`", _RESTORE_METADATA)
    return ChunkError(
        f"`pos` is not an integer of up to {MAX_POS_DIGITS} digits", _RESTORE_METADATA
    )
