"""The merge job: one tick, with one MERGE for each table that has staged changes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from trailfold.config.settings import Settings
from trailfold.config.targets import WarehouseSettings
from trailfold.errors import SettingsError, TrailfoldError
from trailfold.local.sail import SailEngine
from trailfold.pipeline.state import open_state
from trailfold.storage.layout import PENDING
from trailfold.warehouse.merge import TableMerge


@dataclass
class MergeReport:
    merged: dict[str, int] = field(default_factory=dict)
    """By table, the number of new stage files."""
    busy: list[str] = field(default_factory=list)
    """Tables that another merge holds. Their changes stay staged."""
    errors: list[str] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        return {
            "tables": len(self.merged),
            "stage_files": sum(self.merged.values()),
            "busy_tables": len(self.busy),
            "failed_tables": len(self.errors),
        }


def merge_tick(
    settings: Settings, on_table: Callable[[int, int], object] | None = None
) -> MergeReport:
    """`on_table` is told how many tables are done, and of how many."""
    report = MergeReport()
    if not settings.warehouse.wants_stage():
        return report
    folder = _embedded_folder(settings.warehouse)
    state = open_state(settings)
    targets = sorted({unquote(name.split("/")[1]) for name, _ in state.entries(PENDING)})
    with SailEngine(folder) as engine:
        for done, target in enumerate(targets, start=1):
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
                on_table(done, len(targets))
    return report


def _embedded_folder(warehouse: WarehouseSettings) -> Path:
    if not warehouse.path:
        raise SettingsError(
            f"this release has no engine for {warehouse.remote()}, so the changes stay staged",
            "Pass --warehouse or set warehouse.path, to merge them with the embedded engine",
        )
    if "://" in warehouse.path:
        raise SettingsError("the warehouse is not a folder", "Give the embedded engine a local one")
    return Path(warehouse.path)
