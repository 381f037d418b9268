"""Refuses the chunks of a re-created trail, whose low positions would pass for stale changes.

Commit times never order changes. But within one trail they rise with the position, so a position
and a time that disagree by more than any clock shift belong to different trails.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import permutations
from typing import NamedTuple

from trailfold.changes.change import Change
from trailfold.changes.position import LOAD_EPOCH, Position, epoch_of, pos_of
from trailfold.changes.times import as_time
from trailfold.changes.values import MisfitError
from trailfold.errors import ChunkError
from trailfold.pipeline.state import history_prefix
from trailfold.storage.base import Storage
from trailfold.storage.shared_record import SharedRecord, Stored

CLOCK_SHIFT = timedelta(hours=2)

# Most chunks move the record on by less than this, and are spared a write.
_WORTH_STORING = timedelta(minutes=10)


class Anchor(NamedTuple):
    position: Position
    time: datetime


class Extent(Stored):
    anchors: list[Anchor] = []
    """The first and the last change seen in each epoch, in order."""


class ResetGuard:
    """For one call of the apply job."""

    def __init__(self, state: Storage) -> None:
        self._state = state
        self._stored: dict[str, list[Anchor]] = {}
        self._seen: dict[str, list[Anchor]] = {}

    def check(self, table: str, *changes: Change) -> None:
        new = list(_anchors(changes))
        if not new:
            return
        if table not in self._seen:
            self._seen[table] = self._stored[table] = self._record(table).read().anchors
        anchors = [*self._seen[table], *new]
        for low, high in permutations(anchors, 2):
            epoch = epoch_of(low.position)
            if (
                low.position <= high.position
                and low.time - high.time > CLOCK_SHIFT
                and epoch == epoch_of(high.position)
                and (low in new or high in new)
            ):
                raise ChunkError(
                    f"in epoch {epoch} of {table}, position {pos_of(low.position)} was committed "
                    f"at {low.time:%F %T} and position {pos_of(high.position)} at "
                    f"{high.time:%F %T}, so they come from different trails",
                    "Give the later trail's chunks a higher `epoch` (or --epoch) than the other's",
                )
        self._seen[table] = _outermost(anchors)

    def remember(self, table: str) -> None:
        seen, stored = self._seen.get(table, []), self._stored.get(table, [])
        if len(seen) == len(stored) and all(
            abs(now.time - then.time) < _WORTH_STORING
            for now, then in zip(seen, stored, strict=True)
        ):
            return

        def extend(extent: Extent) -> None:
            extent.anchors = _outermost([*extent.anchors, *seen])

        self._record(table).update(extend)
        self._stored[table] = seen

    def _record(self, table: str) -> SharedRecord[Extent]:
        return SharedRecord(self._state, f"{history_prefix(table)}extent.json", Extent)


def _anchors(changes: Iterable[Change]) -> Iterator[Anchor]:
    """An initial load has positions of its own kind, and a chunk need not carry commit times."""
    for change in changes:
        if epoch_of(change.position) != LOAD_EPOCH:
            with suppress(MisfitError):
                yield Anchor(change.position, as_time(str(change.commit_time)[:19]))


def _outermost(anchors: list[Anchor]) -> list[Anchor]:
    epochs = sorted({epoch_of(anchor.position) for anchor in anchors})
    by_epoch = ([a for a in anchors if epoch_of(a.position) == epoch] for epoch in epochs)
    return [end for own in by_epoch for end in (min(own), max(own))]
