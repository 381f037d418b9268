"""Turns one chunk's records into the changes that they mean, and refuses what is ambiguous."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from msgspec import Struct

from trailfold.changes.change import Change, Op, Table
from trailfold.changes.position import LOAD_EPOCH, MAX_POS_DIGITS, NOWHERE, parse_position
from trailfold.changes.times import commit_seconds, plain_time, zone_suffix
from trailfold.changes.values import Image
from trailfold.config.settings import is_heartbeat
from trailfold.errors import ChunkError
from trailfold.formats.metadata import RESTORE_METADATA
from trailfold.formats.origin import Origin
from trailfold.formats.records import Record, Run, Shape
from trailfold.mapping.tables import TableMap

_Described: TypeAlias = dict[tuple[str | None, tuple[str, ...] | None], Table]

_LONGEST_OP_TYPE = 8
# Looking a member up in its enum takes longer than the rest of a comparison.
_INSERT, _UPDATE = Op.INSERT, Op.UPDATE


class Block(Struct):
    """Some consecutive changes of a chunk."""

    changes: list[Change]
    size: int
    """A measure of the memory that they take."""
    start: int
    """As its run's."""
    skipped: int = 0
    """Heartbeats, changes to tables that are not selected, and those before the start position."""
    tables: set[str] = set()
    """The source's names of the tables that first appear here."""
    heartbeats: int = 0
    last_commit: float | None = None
    """Of its last record, skipped or not. An initial load has none."""


class Interpreter:
    def __init__(self, origin: Origin, *, need_keys: bool = True) -> None:
        source = origin.source
        self._origin = origin
        self._need_keys = need_keys
        self._epoch = source.epoch
        self._zone = zone_suffix(source.time_zone)
        self._start = source.start()
        self._ops = source.format.op_types.meanings()
        self._shape: Shape | None = None
        self._maps: dict[str | None, TableMap | None] = {}
        self._described: _Described = {}
        self._heartbeats: set[str | None] = set()
        self._deleted_at = NOWHERE

    def blocks(self, runs: Iterable[Run], *, is_resumed: bool = False) -> Iterator[Block]:
        """A resumed reading leaves an insert at its start to the reading before it, which goes one
        block too far. Only that can tell whether it is the second half of a key change."""
        for run in runs:
            if not run.records:
                continue
            if run.shape is not self._shape:
                self._shape, self._maps, self._described = run.shape, {}, {}
            block = Block([], run.size, run.start)
            if self._epoch != LOAD_EPOCH:
                block.last_commit = commit_seconds(plain_time(run.records[-1].op_ts, self._zone))
            first = int(is_resumed and self._ops.get(str(run.records[0].op_type)) is _INSERT)
            is_resumed = False
            for number, record in enumerate(run.records[first:], first):
                try:
                    self._add(record, run, block)
                except ChunkError as error:
                    # A block counts as read up to its start, and this fault may lie in what
                    # the record before it makes of it.
                    if number:
                        yield block
                    raise error.at(run.place(number)) from None
            yield block

    def _add(self, record: Record, run: Run, block: Block) -> None:
        try:
            op = self._ops[record.op_type]  # type: ignore[index]
            position = parse_position(str(record.pos), self._epoch)
            table = self._described.get((record.table, record.primary_keys))
        except (KeyError, ValueError, TypeError):
            raise self._bad_metadata(record) from None
        mapped = (
            self._maps[record.table]
            if record.table in self._maps
            else self._map(record, run.shape, block)
        )
        if mapped is None or position < self._start:
            block.skipped += 1
            block.heartbeats += record.table in self._heartbeats
            return

        before, after = _images(op, record, mapped)
        if table is None:
            table = self._describe(
                record, run, mapped, None if op is Op.TRUNCATE else before | after
            )
        commit_time = plain_time(record.op_ts, self._zone) if self._zone else record.op_ts
        change = Change(table, op, position, commit_time, before, after)
        if run.shape.null_may_be_missing:
            self._settle_nulls(change)
        if mapped.audit:
            block.changes += mapped.audit.entries(change, record)
        else:
            block.changes.append(change)

    def _map(self, record: Record, shape: Shape, block: Block) -> TableMap | None:
        name = self._origin.table_name(shape.name) if record.table is None else record.table
        if type(name) is not str or not all(name.split(".")):
            raise ChunkError("`table` is not a table's name", "Write it as SCHEMA.TABLE")
        block.tables.add(name)
        settings = self._origin.settings
        is_selected = settings.selects(name)
        if is_heartbeat(name):
            self._heartbeats.add(record.table)
        if is_selected and len(catalogs := settings.catalogs_for(name)) > 1:
            raise ChunkError(
                f"{name} can be that of the catalogs {' and '.join(sorted(catalogs))}",
                "Let the File Writer's MAP keep the catalog in its TARGET",
            )
        mapped = TableMap(name, settings.table(name), shape, self._zone) if is_selected else None
        self._maps[record.table] = mapped
        return mapped

    def _describe(self, record: Record, run: Run, mapped: TableMap, images: Image | None) -> Table:
        listed = record.primary_keys
        if listed is not None and (type(listed) is not tuple or set(map(type, listed)) - {str}):
            raise ChunkError("`primary_keys` is not a list of columns", RESTORE_METADATA)
        try:
            table = mapped.table(listed, images, need_key=self._need_keys)
        except ChunkError:
            # A record that lacks its key is a dead letter, also where a reading starts with it.
            others = (r.after or r.before or {} for r in run.records if r.table == record.table)
            names = (mapped.columns.new_name(column) for image in others for column in image)
            images = dict.fromkeys(filter(None, names))
            table = mapped.table(listed, images, need_key=self._need_keys)
        if images is not None and table.key and not mapped.key_may_vary:
            self._described[record.table, listed] = table
        return table

    def _settle_nulls(self, change: Change) -> None:
        """Read the nulls of a layout that writes NULL and missing alike."""
        # An insert at the position of a delete is an update that changed the key.
        is_update = change.op is Op.UPDATE or change.position == self._deleted_at
        self._deleted_at = change.position if change.op is Op.DELETE else NOWHERE
        meaning = self._origin.source.null_in_update
        if not is_update or meaning == "null":
            return
        key = change.table.key
        nulls = [column for column, v in change.after.items() if v is None and column not in key]
        if nulls and meaning == "refuse":
            raise ChunkError(
                f"an update has null in {nulls[0]}, which here can mean NULL or unchanged",
                "Set null_in_update (or --null-in-update) to `null` if updates carry every column, "
                "or to `missing` if they never set NULL, or write json or avro_op_ocf",
            )
        for column in nulls:
            del change.after[column]
        change.before = {column: v for column, v in change.before.items() if v is not None}

    def _bad_metadata(self, record: Record) -> ChunkError:
        op_type = record.op_type
        if op_type is None or record.pos is None:
            lacking = "`op_type`" if op_type is None else "`pos`"
            return ChunkError(f"the record has no {lacking}", RESTORE_METADATA)
        if type(op_type) is not str or op_type not in self._ops:
            # Anything longer may be a row's value in the wrong place.
            shown = repr(op_type) if len(str(op_type)) <= _LONGEST_OP_TYPE else "something else"
            return ChunkError(
                f"`op_type` is {shown}, and none of {', '.join(self._ops)}",
                "Copy the File Writer's op keys to [format.op_types], and its "
                "metaColumnsTemplate to `format.metadata`",
            )
        try:
            parse_position(str(record.pos))
        except ValueError:
            cause = f"`pos` is not an integer of up to {MAX_POS_DIGITS} digits"
        else:
            cause = "`table` is not a name, or `primary_keys` is not a list of them"
        return ChunkError(cause, RESTORE_METADATA)


def _images(op: Op, record: Record, mapped: TableMap) -> tuple[Image, Image]:
    before, after = record.before or {}, record.after or {}
    if op is _UPDATE:
        if not after or (mapped.key_may_vary and not before):
            raise _no_image(after)
    elif op is not _INSERT:
        before, after = ({} if op is Op.TRUNCATE else after | before), {}
    elif mapped.unchecked_drops:
        mapped.check_drops(after)
    if mapped.columns.changes_images:
        before, after = before and mapped.columns.image(before), mapped.columns.image(after)
    return before, after


def _no_image(after: Image) -> ChunkError:
    if not after:
        return ChunkError("the update has no after image", "Repair the record")
    return ChunkError(
        "the table has no key, and the update does not say what the row was before",
        "Log before images and set pkUpdateHandling=delete-insert, or name the table's key",
    )
