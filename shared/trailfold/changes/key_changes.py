"""What can go wrong when an update moves a row to another key."""

from msgspec import Struct

from trailfold.changes.change import Change
from trailfold.changes.position import NOWHERE, Position
from trailfold.changes.state import RowState


class KeyChange(Struct, array_like=True):
    """A row that was rebuilt under a new key from these columns alone."""

    key: str
    position: Position
    chunk: str
    columns: tuple[str, ...]


class _Arrival(Struct):
    change: Change
    row: RowState
    found_occupied: bool


class CollisionWatch:
    """Notices two rows under one key, which a statement such as `SET id = id + 1` logs.

    It logs 1→2 while the old row 2 is still there. The 2→3 that follows then removes the newcomer.
    The watch follows one chunk: between chunks there can be gaps, and their order is chance.
    """

    def __init__(self) -> None:
        self._written: dict[str, Position] = {}
        self._arrivals: dict[str, _Arrival] = {}
        self.last_departure = NOWHERE

    def write(self, key: str, state: RowState) -> None:
        self._written[key] = state.base
        if key in self._arrivals:
            self._arrivals[key].row.join(state)

    def holds(self, key: str, position: Position) -> bool:
        """Whether the chunk has left a row under `key` before `position`."""
        return self._written.get(key, position) < position

    def arrive(self, key: str, change: Change, state: RowState) -> None:
        occupied = self.holds(key, change.position)
        self._arrivals[key] = _Arrival(change, state.above(NOWHERE), occupied)

    def depart(self, key: str, change: Change) -> RowState | None:
        """Note that `change` takes a row off `key`. Gives the row there, if that is another one."""
        self.last_departure = change.position
        self._written.pop(key, None)
        arrival = self._arrivals.pop(key, None)
        if (
            arrival is None
            or arrival.change.commit_time != change.commit_time
            or arrival.row.newest() >= change.position
        ):
            return None
        differs = any(arrival.row.values.get(c, old) != old for c, old in change.before.items())
        return arrival.row if differs or arrival.found_occupied else None

    def truncate(self) -> None:
        self._written.clear()
        self._arrivals.clear()
