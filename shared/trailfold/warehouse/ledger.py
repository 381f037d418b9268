"""A table's merge ledger: who may merge now, and who may still be merging."""

import time
from collections.abc import Callable, Collection

from msgspec import Struct

from trailfold.changes.position import NOWHERE, Position
from trailfold.storage.shared_record import Stored


class Attempt(Struct):
    lease_ends: float
    files: list[str] = []
    """The plan."""


class Ledger(Stored):
    id: str = ""
    merges: int = 0
    """How many have finished. A table whose seal counts fewer lacks some of them."""
    holder: str | None = None
    """The attempt that has the lease."""
    attempts: dict[str, Attempt] = {}
    """Those not known to have ended. A lease cannot stop a MERGE that hangs and commits late."""
    high_water: Position = NOWHERE
    """No merge, finished or not, has been given a change above this."""
    created_here: bool = False
    """Whether trailfold made the table, and so may change a column's type."""

    def take_lease(self, attempt_id: str, seconds: float, has_ended: Callable[[str], bool]) -> bool:
        if self.holder == attempt_id:
            return True
        running = {id_: attempt for id_, attempt in self.attempts.items() if not has_ended(id_)}
        if self.holder in running and running[self.holder].lease_ends > time.time():
            return False
        self.id = self.id or attempt_id
        self.holder = attempt_id
        self.attempts = {**running, attempt_id: Attempt(time.time() + seconds)}
        return True

    def record_plan(
        self, attempt_id: str, files: Collection[str], last: Position, *, creates: bool
    ) -> bool:
        """False if the lease has passed to another, and the plan must not run."""
        if self.holder != attempt_id:
            return False
        self.attempts[attempt_id].files = list(files)
        self.high_water = max(self.high_water, last)
        self.created_here |= creates
        return True

    def record_success(self, attempt_id: str, merges: int) -> bool:
        """False if the lease has passed to another, whose merge this one may have undone."""
        if self.holder != attempt_id:
            return False
        self.merges = merges
        return True

    def release(self, attempt_id: str) -> None:
        self.attempts.pop(attempt_id, None)
        if self.holder == attempt_id:
            self.holder = None
