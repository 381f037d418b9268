"""The merge job: one tick, with one MERGE for each table that has staged changes."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from math import inf

from trailfold.changes.dead_letter import WAREHOUSE
from trailfold.config.settings import Settings
from trailfold.errors import SettingsError, TrailfoldError
from trailfold.pipeline.pauses import pauses_record
from trailfold.pipeline.state import open_state
from trailfold.storage.base import Storage
from trailfold.storage.layout import TIMER
from trailfold.storage.shared_record import SharedRecord, Stored
from trailfold.warehouse.base_rows import overdue_tables
from trailfold.warehouse.engines.opening import open_engine
from trailfold.warehouse.merge import TableMerge, Turn
from trailfold.warehouse.pending import pending_tables

# Of a tick's time: no merge begins after the first share, and none is waited for after the second.
_TO_BEGIN, _TO_END = 0.5, 0.85
# A timer's ticks are a little early as often as late.
_ON_TIME = 0.9


@dataclass
class MergeReport:
    merged: dict[str, int] = field(default_factory=dict)
    """By table, the number of new stage files."""
    busy: list[str] = field(default_factory=list)
    """Tables that an earlier or another merge holds. Their changes stay staged."""
    under_way: list[str] = field(default_factory=list)
    """Tables that this tick has left for a later one to finish."""
    paused: list[str] = field(default_factory=list)
    """For each table that an operator holds, why."""
    errors: list[str] = field(default_factory=list)
    lag_seconds: float = 0
    """From the oldest commit that was pending to the end of the tick."""
    seconds_since_merge: float = 0
    """Since a merge last left no table behind."""

    def counts(self) -> dict[str, int]:
        return {
            "tables": len(self.merged),
            "stage_files": sum(self.merged.values()),
            "busy_tables": len(self.busy),
            "tables_under_way": len(self.under_way),
            "paused_tables": len(self.paused),
            "failed_tables": len(self.errors),
        }

    def add(self, target: str, turn: Turn) -> None:
        if isinstance(turn.error, SettingsError):
            raise turn.error
        if turn.merged:
            self.merged[target] = turn.merged
        if turn.error:
            self.errors.append(f"{target}: {turn.error}")
        elif turn.is_busy or turn.is_under_way:
            (self.busy if turn.is_busy else self.under_way).append(target)


class _LastMerge(Stored):
    at: float = 0


def merge_tick(settings: Settings, seconds: float = inf) -> MergeReport:
    if not settings.warehouse.wants_stage():
        return MergeReport()
    state = open_state(settings)
    pending = pending_tables(state)
    interval = settings.warehouse.rules().merge_seconds
    fresh_since = time.time() - _ON_TIME * interval if interval else inf
    # The table that has waited longest goes first, in case the time is too short for all.
    targets = sorted(pending, key=lambda target: (pending[target] or 0, target))
    report = merge_tables(settings, state, targets, fresh_since, seconds)
    is_merged = not (report.errors or report.busy or report.paused)
    report.errors += missing_base_rows(settings, state).values()
    return note_lag(report, state, pending, is_merged=is_merged)


def merge_tables(
    settings: Settings,
    state: Storage,
    targets: Collection[str],
    fresh_since: float,
    seconds: float = inf,
    *,
    on_table: Callable[[], object] = lambda: None,
    overdue: Collection[str] = (),
    waits: bool = False,
) -> MergeReport:
    report, began = MergeReport(), time.time()
    if targets:
        pauses = pauses_record(state).read()
        held = {target: pauses.holding(WAREHOUSE, target) for target in targets}
        report.paused = [f"{target}: {pause.error()}" for target, pause in held.items() if pause]
        targets = [target for target in targets if not held[target]]
    if not targets:
        return report

    def take_turn(target: str) -> Turn:
        merge = TableMerge(settings, state, engine, target, may_only_ask=target in overdue)
        return merge.run(fresh_since, lambda: time.time() < began + _TO_BEGIN * seconds)

    waits_since = fresh_since if waits else 0
    with open_engine(settings, state, began + _TO_END * seconds, waits_since) as engine:
        pool = ThreadPoolExecutor(engine.workers)
        try:
            turns = {target: pool.submit(take_turn, target) for target in targets}
            for _ in as_completed(turns.values()):
                on_table()
        finally:
            # After an interrupt, closing the engine ends the turns that have begun.
            pool.shutdown(wait=False, cancel_futures=True)
        for target in sorted(turns):
            report.add(target, turns[target].result())
        try:
            engine.dispatch()
        except TrailfoldError as error:
            report.errors.append(str(error))
            report.busy, report.under_way = [], []
    return report


def missing_base_rows(settings: Settings, state: Storage) -> dict[str, str]:
    if not settings.warehouse.rules().detect_missing_base_row:
        return {}
    return {name: f"{name}: {error}" for name, error in overdue_tables(state, time.time()).items()}


def watch_merges(settings: Settings) -> MergeReport:
    """How far the warehouse is behind, for a tick that does not merge."""
    state = open_state(settings)
    return note_lag(MergeReport(), state, pending_tables(state), is_merged=False)


def note_lag(
    report: MergeReport, state: Storage, pending: dict[str, float | None], *, is_merged: bool
) -> MergeReport:
    now = time.time()

    def note(last: _LastMerge) -> float:
        last.at = now if is_merged or not last.at else last.at
        return last.at

    try:
        last_merge = SharedRecord(state, f"{TIMER}merged.json", _LastMerge).update(note)
        report.seconds_since_merge = max(now - last_merge, 0)
    except TrailfoldError as error:
        report.errors.append(str(error))
    report.lag_seconds = max([0, *(now - commit for commit in pending.values() if commit)])
    return report
