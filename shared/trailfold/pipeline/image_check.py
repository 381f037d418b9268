"""Finds key changes whose images lacked a column, which leaves the moved row incomplete.

The chunk that shows the column may come before or after the one with the key change. So each side
first records what it knows and then reads the other's record, and one of the two sees both.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256

import msgspec

from trailfold.changes.batch import Batch
from trailfold.changes.dead_letter import ALL_TARGETS, DeadLetter
from trailfold.changes.key_changes import KeyChange
from trailfold.changes.position import (
    BEFORE_TRAILFOLD,
    NOWHERE,
    Position,
    epoch_of,
    floor_of,
    pos_of,
)
from trailfold.pipeline.state import history_prefix
from trailfold.storage.base import Storage
from trailfold.storage.shared_record import SharedRecord, Stored, decode_record


class KnownColumns(Stored):
    since: dict[str, Position] = {}
    """The lowest position at which each column was seen."""
    first_insert: Position = NOWHERE
    unchecked_from: Position | None = None
    """Recorded key changes above this have not been held against `since` yet."""

    def existed_from(self, column: str) -> Position:
        """Only an insert shows all columns, so only one that lacks a column shows it to be new."""
        seen = self.since[column]
        return seen if NOWHERE < self.first_insert < seen else BEFORE_TRAILFOLD

    def learn(self, batch: Batch) -> "KnownColumns":
        if batch.first_insert:
            self.first_insert = min(batch.first_insert, self.first_insert or batch.first_insert)
        for column, position in batch.columns.items():
            if column not in self.since or position < self.since[column]:
                self.since[column] = position
                start = self.existed_from(column)
                self.unchecked_from = min(start, self.unchecked_from or start)
        return self


class KeyChanges(Stored):
    changes: list[KeyChange] = []


def check_images(
    state: Storage, batch: Batch, store_letters: Callable[[list[DeadLetter]], None]
) -> None:
    history = history_prefix(batch.table)
    prefix = f"{history}key-changes/"
    if own := list(_surviving(batch)):
        data = msgspec.json.encode(KeyChanges(changes=own))
        last = max(change.position for change in own)
        state.write(f"{prefix}{last}-{sha256(data).hexdigest()[:16]}.json", data)

    record = SharedRecord(state, f"{history}columns.json", KnownColumns)
    known = record.update(lambda latest: latest.learn(batch))
    store_letters(_incomplete(batch, own, known))
    if known.unchecked_from is None:
        return

    for name in (entry.name for entry in state.entries(prefix)):
        if name.removeprefix(prefix) > known.unchecked_from and (stored := state.read(name)):
            recorded = decode_record(stored.data, KeyChanges, state.location(name))
            store_letters(_incomplete(batch, recorded.changes, known))

    def checked(latest: KnownColumns) -> None:
        if latest.since == known.since:
            latest.unchecked_from = None

    record.update(checked)


def _surviving(batch: Batch) -> Iterator[KeyChange]:
    """The key changes whose row the batch leaves alive, with the columns that it has by then."""
    for change in batch.key_changes:
        row = batch.rows[change.key]
        if row.floor == floor_of(change.position) > batch.truncated:
            yield KeyChange(change.key, change.position, change.chunk, tuple(row.values))


def _incomplete(
    batch: Batch, changes: Iterable[KeyChange], known: KnownColumns
) -> list[DeadLetter]:
    letters = []
    for change in changes:
        lacking = [
            column
            for column in known.since
            if column not in change.columns
            and known.existed_from(column) < change.position
            and not batch.is_left_out(column)
        ]
        if lacking:
            letters.append(
                DeadLetter(
                    target=ALL_TARGETS,
                    table=batch.table,
                    key=change.key,
                    chunk=change.chunk,
                    epoch=epoch_of(change.position),
                    position=pos_of(change.position),
                    reason=f"the row was written under its new key without {', '.join(lacking)}, "
                    "which neither image of the key change holds. Log full images (ADD TRANDATA "
                    "ALLCOLS), then update the row at the source",
                    row=None,
                )
            )
    return letters
