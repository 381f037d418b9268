"""One table's changes, from any chunks in any order, folded to one state per key."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import Protocol

from msgspec import Struct

from trailfold.changes.change import CHANGE_ID, Change, Op, Table
from trailfold.changes.dead_letter import ALL_TARGETS, DeadLetter
from trailfold.changes.key_changes import CollisionWatch, KeyChange
from trailfold.changes.keys import key_reader
from trailfold.changes.position import (
    LOAD_EPOCH,
    NOWHERE,
    Position,
    epoch_of,
    floor_of,
    pos_of,
    values_over,
)
from trailfold.changes.state import RowState
from trailfold.changes.times import commit_seconds
from trailfold.changes.types import ColumnType
from trailfold.changes.values import Image, MisfitError
from trailfold.errors import START_AFRESH, ChunkError, TableError


class Delete(Struct, gc=False):
    floor: Position
    image: Image
    """Holds the key's columns, which the state of a deleted row no longer does."""


class Delivery(Enum):
    FIRST = auto()
    REPEAT = auto()
    """Of chunks that have their receipts."""
    REPLAY = auto()
    """For a target that may have lost what it once had."""
    REPAIR = auto()
    """Of values that no change need have carried together."""


class Owner(Protocol):
    """A target's record of whose rows it holds."""

    table: str
    key: tuple[str, ...]


class Batch:
    """Filled by `fold`, then only read: the targets share it across threads."""

    def __init__(self, table: Table) -> None:
        self.table = table.name
        self.described = table
        """By the last chunk that named its key."""
        self.key: tuple[str, ...] = ()
        self.types: dict[str, ColumnType] = {}
        self.declared_type = table.declared_type
        self.is_left_out = table.is_left_out
        self.id_form = table.id_form
        self.holds = table.holds
        self.is_log = table.is_log
        self.columns: dict[str, Position] = {}
        """Each column, with the lowest position at which an image held it."""
        self.first_insert = NOWHERE
        self.oldest_commit: float | None = None
        """Only for telling the lag. An initial load has none."""
        self.rows: dict[str, RowState] = {}
        self.deletes: dict[str, Delete] = {}
        self.truncated = NOWHERE
        """The newest truncate. Each target joins it into `rows`, along with older ones."""
        self.key_changes: list[KeyChange] = []
        self.chunks: dict[str, list[Position]] = {}
        self.delivery = Delivery.FIRST
        self.wrong: dict[str, RowState] = {}
        """By a key of `rows`, stored values that no change wrote, which a repair discards."""
        self._watches: dict[str, CollisionWatch] = {}
        self._unplaced: list[tuple[str | None, RowState, str]] = []

    @cached_property
    def span(self) -> tuple[Position, Position]:
        """The lowest and the highest position that the batch touches."""
        return floor_of(min(map(min, self.chunks.values()))), max(map(max, self.chunks.values()))

    @cached_property
    def _chunk_by_position(self) -> dict[Position, str]:
        return {at: chunk for chunk, positions in self.chunks.items() for at in positions}

    def dead_letter(
        self, target: str, key: str | None, row: RowState, reason: str, column: str | None = None
    ) -> DeadLetter:
        """A letter that points at the change which wrote `column`, or else at the row's newest."""
        position = row.newest() if column is None else row.position(column)
        origins = self._chunk_by_position
        contributors = {origins[row.position(held)] for held in row.values}
        return DeadLetter(
            target=target,
            table=self.table,
            key=key,
            chunk=origins[position],
            epoch=epoch_of(position),
            position=pos_of(position),
            reason=reason,
            row=row,
            other_chunks=sorted(contributors - {origins[position]}),
            source=self.described.source,
            key_columns=self.key,
            id_form=self.id_form,
        )

    def key_images(self) -> dict[str, Image]:
        """By key, an image that has the key's columns, also of a row that is gone."""
        return {key: row.values or self.deletes[key].image for key, row in self.rows.items()}

    def dead_letters(self) -> list[DeadLetter]:
        """The rows that the fold itself could not place."""
        return [self.dead_letter(ALL_TARGETS, *unplaced) for unplaced in self._unplaced]

    def claim(self, owner: Owner, target: str) -> None:
        """Make an unowned index or table this table's, and refuse one that it would corrupt."""
        owner.table = owner.table or self.table
        owner.key = owner.key or self.key
        if owner.table != self.table:
            raise TableError(
                f"{self.table} and {owner.table} both give {target}",
                "Give one of them another name with its `target` setting",
            )
        if self.key and owner.key != self.key:
            raise TableError(*_changed_key(self.table, owner.key, self.key))

    def fold(self, chunk: str, table: Table, changes: Sequence[Change]) -> None:
        """Join in some of a chunk's changes. Their images become part of the batch."""
        self._adopt(table)
        self._note_commit(changes[0])
        positions = self.chunks.setdefault(chunk, [])
        if not positions or changes[0].position < positions[-1]:
            self._watches[chunk] = CollisionWatch()
        watch = self._watches[chunk]
        positions += [change.position for change in changes]

        key_of = key_reader(table)
        self._note_columns(table.key, changes[0].position)
        columns_seen: set[str] = set()
        for change in changes:
            if change.op is Op.TRUNCATE:
                self.truncated = max(self.truncated, floor_of(change.position))
                watch.truncate()
                continue
            if not columns_seen.issuperset(change.after):
                columns_seen.update(change.after)
                self._note_columns(change.after, change.position)
            try:
                self._fold_change(chunk, change, key_of, watch)
            except (KeyError, MisfitError) as fault:
                row = RowState(NOWHERE, change.before | change.after, change.position, {})
                self._unplaced.append((None, row, _why_no_key(change, fault)))

    def join_row(self, chunk: str, table: Table, key: str, row: RowState, image: Image) -> None:
        """Join in a state that was folded before. `image` has the key of a row that is gone."""
        self._adopt(table)
        positions = self.chunks.setdefault(chunk, [])
        positions += {values_over(row.floor)} if row.floor else ()
        positions += set(map(row.position, row.values))
        if not self.columns.keys() >= row.values.keys():
            self._note_columns(row.values, row.newest())
        if not row.values:
            self._note_columns(table.key, values_over(row.floor))
            self.deletes[key] = Delete(row.floor, image)
        self._join(key, row.above(NOWHERE))

    def _adopt(self, table: Table) -> None:
        if self.key and table.key and table.key != self.key:
            raise ChunkError(*_changed_key(table.name, self.key, table.key))
        if table.key:
            self.key, self.id_form, self.described = table.key, table.id_form, table
        self.types.update(table.types)

    def _note_commit(self, change: Change) -> None:
        if epoch_of(change.position) != LOAD_EPOCH and (at := commit_seconds(change.commit_time)):
            self.oldest_commit = min(at, self.oldest_commit or at)

    def _note_columns(self, columns: Iterable[str], position: Position) -> None:
        for column in columns:
            self.columns[column] = min(position, self.columns.get(column, position))

    def _fold_change(
        self, chunk: str, change: Change, key_of: Callable[[Image], str], watch: CollisionWatch
    ) -> None:
        before, after, position = change.before, change.after, change.position
        if change.op is Op.DELETE:
            image = after | before if after else before
            self._delete(key_of(image), image, change, watch)
            return
        if change.op is Op.INSERT:
            # A flat format writes a key change as a delete and an insert at one position.
            if position == watch.last_departure:
                self._move_in(chunk, key_of(after), after, change, watch)
            else:
                self._insert(key_of(after), change, watch)
            return

        moved = False
        if before:
            for column in self.key:
                if column in before:
                    old = before[column]
                    moved = after.setdefault(column, old) != old or moved
        key = key_of(after)
        if moved:
            old_image = {column: before.get(column, after[column]) for column in self.key}
            # Two spellings of one key are no move.
            if (old_key := key_of(old_image)) != key:
                self._delete(old_key, old_image, change, watch)
                # The stored row may be newer or older than this change, so only its images count.
                self._move_in(chunk, key, before | after, change, watch)
                return
        self._write(key, RowState(NOWHERE, after, position, {}), watch)

    def _insert(self, key: str, change: Change, watch: CollisionWatch) -> None:
        state = RowState(floor_of(change.position), change.after, change.position, {})
        self._notice_twin(key, state, watch)
        self._write(key, state, watch)
        if not self.first_insert or change.position < self.first_insert:
            self.first_insert = change.position

    def _notice_twin(self, key: str, row: RowState, watch: CollisionWatch) -> None:
        """Only a table without a key, whose key is all its columns, can hold one row twice."""
        if len(row.values) == len(self.key) > 1 and watch.holds(key, row.base):
            reason = (
                "the table has no key and holds this row twice, which a target holds once and "
                "removes with the first delete. Give the source table a key"
            )
            self._unplaced.append((key, row.above(NOWHERE), reason))

    def _move_in(
        self, chunk: str, key: str, values: Image, change: Change, watch: CollisionWatch
    ) -> None:
        state = RowState(floor_of(change.position), values, change.position, {})
        self._notice_twin(key, state, watch)
        watch.arrive(key, change, state)
        self._note_columns(values, change.position)
        self.key_changes.append(KeyChange(key, change.position, chunk, tuple(values)))
        self._write(key, state, watch)

    def _delete(self, key: str, image: Image, change: Change, watch: CollisionWatch) -> None:
        floor = floor_of(change.position)
        if evicted := watch.depart(key, change):
            reason = (
                "two rows held this key at once, as after SET id = id + 1, and the one that moved "
                "in was removed with the one that moved out. Update the row at the source with "
                "all columns logged"
            )
            self._unplaced.append((key, evicted, reason))
        if key not in self.deletes or self.deletes[key].floor < floor:
            self.deletes[key] = Delete(floor, image)
        self._join(key, RowState.deleted(floor))

    def _write(self, key: str, state: RowState, watch: CollisionWatch) -> None:
        watch.write(key, state)
        self._join(key, state)

    def _join(self, key: str, state: RowState) -> None:
        held = self.rows.setdefault(key, state)
        if held is not state:
            held.join(state)


def _why_no_key(change: Change, fault: KeyError | MisfitError) -> str:
    if isinstance(fault, MisfitError):
        return f"the key {fault}"
    return (
        f"the {change.op.name.lower()} lacks key column {fault}, so it belongs to no row. "
        "Log the key with every change (ADD TRANDATA)"
    )


def _changed_key(table: str, old: Sequence[str], new: Sequence[str]) -> tuple[str, str]:
    """The cause and the remedy for a table whose key is not what it was: rows would double."""
    cause = f"the key of {table} was ({', '.join(old)}) and is now ({', '.join(new)})"
    otherwise = f"the old `mode`, and --key {table}={','.join(old)}, or {START_AFRESH}"
    moved = [(now, was) for now, was in zip(new, old, strict=False) if now != was]
    is_renamed = len(old) == len(new) and not any(now in old for now, _ in moved)
    if not is_renamed or CHANGE_ID in (*old, *new):
        return cause, f"Keep {otherwise}"
    renames = ", ".join(f'"{now}" = "{was}"' for now, was in moved)
    return cause, (
        f"If the source renamed it, set the table's `rename = {{ {renames} }}`. "
        f"Otherwise keep {otherwise}"
    )
