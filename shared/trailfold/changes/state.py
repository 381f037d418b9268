"""A row's state, and the join that makes order and repetition irrelevant."""

from collections.abc import Mapping

from msgspec import Struct

from trailfold.changes.position import NOWHERE, Position
from trailfold.changes.values import Image


class RowState(Struct, gc=False):
    """A floor, and for each column above it a value with its position.

    A row with no values does not exist.
    """

    floor: Position
    values: Image
    base: Position
    """The position of every column that `positions` does not list."""
    positions: dict[str, Position]

    @classmethod
    def deleted(cls, floor: Position) -> "RowState":
        return cls(floor, {}, NOWHERE, {})

    def position(self, column: str) -> Position:
        return self.positions.get(column, self.base)

    def written_at(self, column: str) -> Position:
        """By what last set the column, or removed it."""
        return self.position(column) if column in self.values else self.floor

    def oldest(self) -> Position:
        """No column is older than this."""
        return min(self.base, *self.positions.values()) if self.positions else self.base

    def newest(self) -> Position:
        return max(map(self.position, self.values), default=self.base)

    def above(self, floor: Position) -> "RowState":
        """A copy, with a delete at `floor` joined in."""
        copy = RowState.deleted(floor)
        copy.join(self)
        return copy

    def renamed(self, names: Mapping[str, str]) -> "RowState":
        return RowState(
            self.floor,
            {names[column]: value for column, value in self.values.items()},
            self.base,
            {names[column]: position for column, position in self.positions.items()},
        )

    def discard(self, wrong: "RowState") -> bool:
        """Drop those of its columns that nothing has written since. True if there were any."""
        found = [
            c for c in wrong.values if c in self.values and self.position(c) == wrong.position(c)
        ]
        for column in found:
            del self.values[column]
            self.positions.pop(column, None)
        return bool(found)

    def join(self, other: "RowState") -> bool:
        """Take in `other`, which is left as it is, and say whether that changed anything.

        The higher floor wins, the newer of each column wins, and columns at or below the floor
        go. This is commutative, associative and idempotent.
        """
        values, positions = self.values, self.positions
        changed = other.floor > self.floor
        if changed:
            self.floor = other.floor
            for column in [c for c in values if self.position(c) <= other.floor]:
                del values[column]
                positions.pop(column, None)
        if not values:
            self.base = other.base

        floor, base = self.floor, self.base
        other_positions, other_base = other.positions, other.base
        for column, value in other.values.items():
            position = other_positions.get(column, other_base)
            if position > (positions.get(column, base) if column in values else floor):
                values[column] = value
                changed = True
                if position != base:
                    positions[column] = position
                else:
                    positions.pop(column, None)
        return changed
