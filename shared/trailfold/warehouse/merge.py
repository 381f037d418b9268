"""Merges one table's staged changes, however late they came and whoever else is trying."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from trailfold.config.settings import Settings
from trailfold.errors import OutageError, TableError, TrailfoldError, UnknownOutcomeError
from trailfold.storage.base import Storage
from trailfold.warehouse.base_rows import note_first_due
from trailfold.warehouse.engines.base import Engine
from trailfold.warehouse.ledger import Attempt, Ledger, ledger_record
from trailfold.warehouse.names import pending_prefix
from trailfold.warehouse.pending import ask_for_replay, is_replay
from trailfold.warehouse.plan import Outcome, Plan
from trailfold.warehouse.planner import Planner
from trailfold.warehouse.sql.base_rows import side_table


@dataclass
class Turn:
    """What came of a table in one tick."""

    merged: int = 0
    """New stage files."""
    is_busy: bool = False
    """It waits for a plan that this tick did not make."""
    is_under_way: bool = False
    """This tick left a plan with the engine, or had no time for another."""
    error: TrailfoldError | None = None


class TableMerge:
    def __init__(
        self,
        settings: Settings,
        state: Storage,
        engine: Engine,
        target: str,
        *,
        may_only_ask: bool = False,
    ) -> None:
        """`may_only_ask` allows a plan that merges nothing, and only asks after base rows."""
        self._may_only_ask = may_only_ask
        self._lease_seconds = settings.warehouse.lease_seconds
        self._state = state
        self._engine = engine
        self._target = target
        self._planner = Planner(settings, state, engine, target)
        self._ledger = ledger_record(state, target)
        self._turn = Turn()

    def run(self, fresh_since: float, has_time: Callable[[], bool]) -> Turn:
        """Merges until one that began after `fresh_since` has left nothing behind."""
        turn = self._turn
        try:
            self._follow()
            while not (turn.is_busy or turn.is_under_way) and self._is_stale(fresh_since):
                if not has_time():
                    turn.is_under_way = True
                elif not self._attempt(uuid4().hex):
                    break
        except TrailfoldError as error:
            turn.error = error
        if turn.error:
            with suppress(TrailfoldError):
                self._ledger.update(lambda ledger: setattr(ledger, "error", str(turn.error)))
        return turn

    def dry_run(self) -> Plan | None:
        ledger, attempt_id = self._ledger.read(), uuid4().hex
        ledger.take_lease(attempt_id, time.time() + self._lease_seconds, lambda *_: True)
        return self._planner.plan(ledger, attempt_id, is_dry_run=True)

    def _is_stale(self, fresh_since: float) -> bool:
        return self._ledger.read().last_began <= fresh_since

    def _follow(self) -> None:
        """Looks in on a plan that an earlier tick left with the engine."""
        attempt = self._ledger.read().held_by() if self._engine.outlives_tick else None
        if not (attempt and attempt.plan):
            return
        try:
            if self._drive(attempt, attempt.plan, self._engine.follow):
                return
        except OutageError as error:
            # A plan that can never be followed must not keep its lease for good.
            if attempt.lease_ends > time.time():
                raise
            self._turn.error = error
            return
        if attempt.lease_ends > time.time():
            self._turn.is_busy = True
        else:
            self._turn.error = TableError(
                f"a merge did not end within {self._lease_seconds:g} seconds, and is made again",
                "If the engine is healthy, raise lease_seconds or lower max_batch_bytes",
            )

    def _attempt(self, attempt_id: str) -> bool:
        """Whether another is called for."""
        until = self._engine.lease_end(self._lease_seconds)

        def take_lease(ledger: Ledger) -> Ledger | None:
            return ledger if ledger.take_lease(attempt_id, until, self._engine.has_ended) else None

        with self._engine.attempt(attempt_id):
            if (ledger := self._ledger.update(take_lease)) is None:
                self._turn.is_busy = True
                return False
            plan = self._record_plan(ledger, attempt_id)
            if plan is None:
                return False
            attempt = ledger.attempts[attempt_id]
            outcome = self._drive(attempt, plan, self._engine.run)
            self._turn.is_under_way = outcome is None
            return outcome is not None and (outcome.is_outdated or attempt.leaves_more)

    def _record_plan(self, ledger: Ledger, attempt_id: str) -> Plan | None:
        is_recorded = False
        try:
            if (plan := self._planner.plan(ledger, attempt_id)) is None:
                self._turn.is_under_way = True
            elif plan.expects or (plan.question and self._may_only_ask):
                is_recorded = self._ledger.update(lambda now: now.record_plan(attempt_id, ledger))
                self._turn.is_busy = not is_recorded
        finally:
            if not is_recorded:
                self._ledger.update(lambda now: now.release(attempt_id))
        return plan if is_recorded else None

    def _drive(
        self, attempt: Attempt, plan: Plan, advance: Callable[[Plan], Outcome | None]
    ) -> Outcome | None:
        """After any other failure, the attempt keeps its lease and may be followed."""
        try:
            outcome = advance(plan) if plan.steps or plan.question else Outcome()
        except UnknownOutcomeError:
            self._ledger.update(lambda ledger: ledger.step_down(plan.id))
            raise
        except TableError:
            self._close(attempt, plan, None)
            raise
        if outcome:
            self._close(attempt, plan, None if outcome.is_outdated else outcome)
        return outcome

    def _close(self, attempt: Attempt, plan: Plan, success: Outcome | None) -> None:
        """The plan has ended, and can commit nothing more."""
        is_holder = self._ledger.update(
            lambda now: now.release(plan.id, has_succeeded=bool(success))
        )
        # Of two that overlapped, the older may have the last word. A replay after its end mends it.
        if attempt.start and (not is_holder or (success and attempt.follows_another)):
            ask_for_replay(self._state, self._target, attempt.start, plan.id, after_doubt=is_holder)
        if success and is_holder:
            if plan.question:
                side = ".".join(side_table(plan.table))
                note_first_due(self._state, self._target, side, success.answer)
            for name in attempt.settles:
                self._state.delete(pending_prefix(self._target) + name)
            self._turn.merged += sum(not is_replay(name) for name in attempt.settles)
        self._engine.forget(plan)
