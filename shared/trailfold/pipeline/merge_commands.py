"""What the command line does with the warehouse. Unlike the timer, it waits for the end."""

import time
from collections.abc import Callable, Iterator
from itertools import count
from uuid import uuid4

from trailfold.config.settings import Settings
from trailfold.errors import SettingsError, TableError, TrailfoldError
from trailfold.pipeline.merge import MergeReport, merge_tables, missing_base_rows, note_lag
from trailfold.pipeline.state import open_state
from trailfold.warehouse.engines.jobs import JobEngine
from trailfold.warehouse.engines.opening import open_engine
from trailfold.warehouse.ledger import ledger_record
from trailfold.warehouse.merge import TableMerge
from trailfold.warehouse.names import target_name
from trailfold.warehouse.pending import pending_tables
from trailfold.warehouse.plan import Plan
from trailfold.warehouse.table_names import claimed_targets

_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10


def merge_all(
    settings: Settings,
    on_table: Callable[[int, int], object] = lambda *_: None,
    on_wait: Callable[[list[str]], object] = lambda _: None,
    only: str | None = None,
) -> MergeReport:
    """All that was staged before it began, whatever `merge_seconds` says."""
    state, began, whole = open_state(settings), time.time(), MergeReport()
    pending = pending_tables(state)
    overdue = missing_base_rows(settings, state)
    targets = sorted({*pending, *overdue})
    if only:
        overdue, targets = {}, [target for target in targets if target == target_name(only)]
    total, done = len(targets), count(1)

    def show() -> None:
        on_table(min(next(done), total), total)

    for waits in _patiently():
        report = merge_tables(
            settings, state, targets, began, on_table=show, overdue=overdue, waits=True
        )
        for target, files in report.merged.items():
            whole.merged[target] = whole.merged.get(target, 0) + files
        whole.errors += report.errors + report.paused
        if not (targets := sorted(report.busy + report.under_way)):
            break
        if not waits:
            on_wait(targets)
    if only:
        return whole
    is_merged = not whole.errors
    whole.errors += missing_base_rows(settings, state).values()
    return note_lag(whole, state, pending, is_merged=is_merged)


def dry_run(settings: Settings) -> Iterator[tuple[str, Plan | TrailfoldError]]:
    """Each table's next plan. It reads the tables' columns, and changes nothing."""
    state = open_state(settings)
    with open_engine(settings, state) as engine:
        for target in sorted(pending_tables(state)):
            try:
                if plan := TableMerge(settings, state, engine, target).dry_run():
                    yield target, plan
            except TableError as error:
                yield target, error


def install_runner(settings: Settings) -> str:
    with open_engine(settings, open_state(settings)) as engine:
        if not isinstance(engine, JobEngine):
            raise SettingsError(
                "these settings do not merge by AIDP's job runs, and nothing else needs a runner",
                "Set instance, workspace and cluster in [warehouse.aidp]",
            )
        return engine.install()


def drop_stage_tables(settings: Settings) -> list[str]:
    """A merge that is under way may fail for it. The next one makes its stage table again."""
    state = open_state(settings)
    ledgers = (ledger_record(state, t) for t in claimed_targets(state))
    tables = [table for ledger in ledgers for table in ledger.read().stage_tables]
    if not (tables and settings.warehouse.aidp) or settings.warehouse.path:
        return []
    expires = time.time() + settings.warehouse.lease_seconds
    plan = Plan(id=uuid4().hex, table=tables[0], expires=expires)
    for waits in _patiently():
        with open_engine(settings, state) as engine:
            plan.steps = list(map(engine.dialect.drop, tables))
            try:
                if not (engine.follow if waits else engine.run)(plan):
                    if time.time() > expires:
                        raise TableError("the job did not drop the tables in time", "Try again")
                    engine.dispatch()
                    continue
            except TrailfoldError:
                engine.forget(plan)
                raise
            engine.forget(plan)
            break
    return [".".join(table) for table in tables]


def _patiently() -> Iterator[int]:
    for waits in count():
        time.sleep(min(waits * _PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS))
        yield waits
