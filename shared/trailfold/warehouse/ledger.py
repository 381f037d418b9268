"""A table's merge ledger: who may merge now, and who may still be merging."""

import time
from collections.abc import Callable

from msgspec import Struct

from trailfold.changes.position import NOWHERE, Position
from trailfold.storage.base import Storage
from trailfold.storage.shared_record import SharedRecord, Stored
from trailfold.warehouse.names import ledger_object
from trailfold.warehouse.plan import Plan, TableName


class Attempt(Struct):
    lease_ends: float
    began: float = 0
    plan: Plan | None = None
    """Recorded before the engine gets it."""
    start: Position = NOWHERE
    settles: list[str] = []
    """The pending notes that the plan's success makes needless."""
    leaves_more: bool = False
    merges: int = 0
    """The table's count once the plan has run."""
    follows_another: bool = False
    """An earlier attempt had not ended when this one began, and may commit stale rows yet."""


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
    last_began: float = 0
    """Of the last merge that left nothing behind."""
    stage_tables: list[TableName] = []
    has_stage_litter: bool = False
    """A plan that did not finish may have left its partitions in them."""
    merged_to: Position = NOWHERE
    error: str = ""
    """Why the last merge failed."""
    made_good: int = 0
    """At this count of merges, a replay or a load staged all that the table may have lost."""

    def held_by(self) -> Attempt | None:
        return self.attempts.get(self.holder or "")

    def take_lease(
        self, attempt_id: str, until: float, has_ended: Callable[[str, Attempt], bool]
    ) -> bool:
        if self.holder == attempt_id:
            return True
        running = {id_: each for id_, each in self.attempts.items() if not has_ended(id_, each)}
        now = time.time()
        if self.holder in running and running[self.holder].lease_ends > now:
            return False
        self.id = self.id or attempt_id
        self.holder = attempt_id
        # Without the lease, an attempt can no longer record a plan.
        running = {id_: each for id_, each in running.items() if each.plan}
        self.attempts = {**running, attempt_id: Attempt(until, now, follows_another=bool(running))}
        return True

    def record_plan(self, attempt_id: str, planned: "Ledger") -> bool:
        """False if the lease has passed to another, and the plan must not run."""
        if self.holder != attempt_id:
            return False
        self.attempts[attempt_id] = planned.attempts[attempt_id]
        self.high_water = planned.high_water
        self.created_here = planned.created_here
        self.stage_tables = planned.stage_tables
        self.has_stage_litter = planned.has_stage_litter
        return True

    def step_down(self, attempt_id: str) -> None:
        if self.holder == attempt_id:
            self.holder = None

    def release(self, attempt_id: str, *, has_succeeded: bool = False) -> bool:
        """False if the lease had passed to another, whose merge this one may have undone."""
        attempt, is_holder = self.attempts.pop(attempt_id, None), self.holder == attempt_id
        self.step_down(attempt_id)
        if attempt and is_holder and has_succeeded:
            self.merges = attempt.merges
            self.merged_to, self.error = self.high_water, ""
            self.stage_tables = self.stage_tables[-1:]
            self.has_stage_litter &= attempt.follows_another
            self.last_began = 0 if attempt.leaves_more else attempt.began
        return is_holder


def ledger_record(state: Storage, target: str) -> SharedRecord[Ledger]:
    return SharedRecord(state, ledger_object(target), Ledger)
