"""Whether some chunks are all that was applied to a table."""

from collections.abc import Iterable, Sequence

from trailfold.changes.position import NOWHERE, Position, is_made_up, position_text
from trailfold.pipeline.stats import Totals, last_load


class History:
    def __init__(self, applied: Totals | None, landmarks: Iterable[Position] = ()) -> None:
        self._unseen = {*(applied.landmarks if applied else ()), *landmarks}
        self.last = NOWHERE

    def see(self, positions: Sequence[Position]) -> None:
        self._unseen.difference_update(positions)
        self.last = max(self.last, max(positions))

    def lacking(self, start: Position) -> list[Position]:
        """Some positions from there on that were applied, and that no chunk had."""
        return sorted(position for position in self._unseen if position >= start)

    def doubts(self, truncated: Position) -> list[str]:
        lacking = self.lacking(truncated)
        changes = [position for position in lacking if not is_made_up(position)]
        earlier = [position for position in changes if position < self.last]
        doubts = [f"it was loaded as of {position_text(at)}" for at in last_load(lacking)]
        doubts += [f"they lack the change at {position_text(at)}" for at in earlier[:1]]
        if changes and changes[-1] > self.last:
            doubts.append(f"later changes were applied, up to {position_text(changes[-1])}")
        return doubts
