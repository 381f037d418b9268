"""How many changes of each kind a stretch of one table's log holds."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from trailfold.changes.change import Change, Op, by_table
from trailfold.changes.position import LOAD_EPOCH, NOWHERE, Position, epoch_of
from trailfold.changes.times import commit_seconds


class Counts(Struct, frozen=True):
    inserts: int = 0
    updates: int = 0
    deletes: int = 0
    truncates: int = 0
    first: Position = NOWHERE
    last: Position = NOWHERE
    last_commit: float | None = None

    @classmethod
    def of(cls, changes: Sequence[Change]) -> "Counts":
        ops, positions = [c.op for c in changes], [c.position for c in changes]
        last = max(positions)
        committed = changes[positions.index(last)].commit_time
        commit = None if epoch_of(last) == LOAD_EPOCH else commit_seconds(committed)
        inserts, updates, deletes, truncates = map(ops.count, Op)
        return cls(inserts, updates, deletes, truncates, min(positions), last, commit)

    def __add__(self, other: "Counts") -> "Counts":
        newer = other if other.last > self.last else self
        return Counts(
            self.inserts + other.inserts,
            self.updates + other.updates,
            self.deletes + other.deletes,
            self.truncates + other.truncates,
            min(self.first or other.first, other.first or self.first),
            newer.last,
            newer.last_commit,
        )


def counted_on(counts: Mapping[str, Counts], changes: Sequence[Change]) -> dict[str, Counts]:
    """By table, with these changes added."""
    added = dict(counts)
    for table, own in by_table(changes).items():
        added[table.name] = added.get(table.name, Counts()) + Counts.of(own)
    return added
