"""What can go wrong when an update moves a row to another key."""

from collections.abc import Mapping

from msgspec import Struct

from trailfold.changes.change import Change
from trailfold.changes.position import NOWHERE, Position, floor_of
from trailfold.changes.state import RowState


class KeyChange(Struct, array_like=True):
    """A row that was rebuilt under a new key from these columns alone."""

    key: str
    position: Position
    chunk: str
    columns: tuple[str, ...]


class CollisionWatch:
    """Notices two rows under one key, which a statement such as `SET id = id + 1` logs.

    It logs 1→2 while the old row 2 is still there. The 2→3 that follows then removes the newcomer.
    """

    def __init__(self, rows: Mapping[str, RowState], chunk_start: Position) -> None:
        self._rows = rows
        self._chunk_start = chunk_start
        self._arrivals: dict[str, tuple[Change, bool]] = {}
        self.last_departure = NOWHERE

    def arrive(self, key: str, change: Change) -> None:
        held = self._rows.get(key)
        # A row last seen in another chunk may have been deleted in one that is still to come.
        occupied = bool(
            held and held.values and self._chunk_start <= held.newest() < change.position
        )
        self._arrivals[key] = (change, occupied)

    def depart(self, key: str, change: Change) -> bool:
        """Note that `change` takes a row off `key`. True if that is not the row which is there."""
        self.last_departure = change.position
        if key not in self._arrivals:
            return False
        arrival, occupied = self._arrivals.pop(key)
        held = self._rows[key]
        if (
            arrival.commit_time != change.commit_time
            or held.floor != floor_of(arrival.position)
            or held.newest() >= change.position
        ):
            return False
        return occupied or any(held.values.get(c, old) != old for c, old in change.before.items())
