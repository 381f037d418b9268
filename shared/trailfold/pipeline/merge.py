"""The merge job: one tick, with one MERGE for each table that has staged changes."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from trailfold.config.settings import Settings
from trailfold.config.targets import WarehouseSettings
from trailfold.errors import SettingsError, TrailfoldError
from trailfold.local.sail import SailEngine
from trailfold.pipeline.state import open_state
from trailfold.storage.base import Storage
from trailfold.storage.layout import TIMER
from trailfold.storage.shared_record import SharedRecord, Stored
from trailfold.warehouse.merge import TableMerge
from trailfold.warehouse.pending import pending_tables


@dataclass
class MergeReport:
    merged: dict[str, int] = field(default_factory=dict)
    """By table, the number of new stage files."""
    busy: list[str] = field(default_factory=list)
    """Tables that another merge holds. Their changes stay staged."""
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
            "failed_tables": len(self.errors),
        }


class _LastMerge(Stored):
    at: float = 0


def merge_tick(
    settings: Settings, on_table: Callable[[int, int], object] | None = None
) -> MergeReport:
    """`on_table` is told how many tables are done, and of how many."""
    if not settings.warehouse.wants_stage():
        return MergeReport()
    folder = embedded_folder(settings.warehouse)
    state = open_state(settings)
    pending = pending_tables(state)
    report = MergeReport()
    with SailEngine(folder) as engine:
        for done, target in enumerate(sorted(pending), start=1):
            try:
                files = TableMerge(state, engine, target).run(settings.warehouse.lease_seconds)
            except SettingsError:
                raise
            except TrailfoldError as error:
                report.errors.append(f"{target}: {error}")
            else:
                if files is None:
                    report.busy.append(target)
                elif files:
                    report.merged[target] = files
            if on_table:
                on_table(done, len(pending))
    return _timed(report, state, pending, is_merged=not (report.errors or report.busy))


def watch_merges(settings: Settings) -> MergeReport:
    """How far the warehouse is behind, for a tick that does not merge."""
    state = open_state(settings)
    return _timed(MergeReport(), state, pending_tables(state), is_merged=False)


def _timed(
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


def embedded_folder(warehouse: WarehouseSettings) -> Path:
    if not warehouse.path:
        raise SettingsError(
            f"this release has no engine for {warehouse.remote()}, so the changes stay staged",
            "Pass --warehouse or set warehouse.path, to merge them with the embedded engine",
        )
    if "://" in warehouse.path:
        raise SettingsError("the warehouse is not a folder", "Give the embedded engine a local one")
    return Path(warehouse.path)
