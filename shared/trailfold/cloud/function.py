"""What the functions of both platforms share."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from trailfold.cloud.hand_off import open_hand_off
from trailfold.cloud.logs import log, start_log
from trailfold.cloud.metrics import Metrics, apply_metrics
from trailfold.config.load import load_settings
from trailfold.config.settings import Settings
from trailfold.errors import TrailfoldError
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk, only_chunks
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import Errand
from trailfold.pipeline.garbage import collect_seldom
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.worker import work_for_sweep, work_on, work_on_views

DOCTOR_EVENT = {"doctor": True}

# The timer reads the settings at each tick, and its sweep must find the workers agreeing with it.
_SETTINGS_LIFE_SECONDS = 300


class UnfinishedError(Exception):
    """Fails the call. Raising is the only way to tell either platform."""


class EventError(TrailfoldError):
    def __init__(self, expected: str) -> None:
        super().__init__(f"the event is not {expected}", "Check the function's trigger")


class Call(NamedTuple):
    deadline: Deadline
    publish: Callable[[Settings, Metrics], object]


@contextmanager
def calling(
    id_: str, seconds: float, publish: Callable[[Settings, Metrics], object]
) -> Iterator[Call]:
    start_log(id_)
    collect_seldom()
    try:
        yield Call(Deadline(seconds), publish)
    except TrailfoldError as error:
        log(str(error), {}, logging.ERROR)
        raise


@lru_cache(maxsize=1)
def warm_applier(_period: float) -> Applier:
    return Applier(load_settings())


def apply_announced(chunks: Iterable[Chunk], call: Call) -> ApplyReport:
    applier = warm_applier(time.monotonic() // _SETTINGS_LIFE_SECONDS)
    distinct = {(chunk.location, chunk.etag, chunk.span): chunk for chunk in chunks}
    wanted = only_chunks(distinct.values(), applier.settings)
    report = work_on(wanted, applier, call.deadline, open_hand_off(applier.settings))
    return reported(report, applier.settings, call)


def run_errand(errand: Errand, call: Call) -> ApplyReport:
    """The report's failures are those that the platform must retry."""
    if errand.views:
        # With the settings of the tick that sent it, or the two could fill a view by turns.
        applier = Applier(load_settings())
        report = work_on_views(applier, call.deadline, open_hand_off(applier.settings))
        return reported(report, applier.settings, call)
    if not errand.id:
        return apply_announced(errand.chunks(), call)
    applier = Applier(load_settings())
    report = work_for_sweep(errand, applier, call.deadline, open_hand_off(applier.settings))
    reported(report, applier.settings, call)
    report.failures, report.view_errors = {}, []
    return report


def reported(report: ApplyReport, settings: Settings, call: Call) -> ApplyReport:
    log("applied", report.counts())
    for location, errors in report.failures.items():
        log(" ".join(errors), {"chunk": location}, logging.ERROR)
    for error in report.view_errors:
        log(error, {}, logging.ERROR)
    if report.chunks or report.lag_seconds is not None:
        call.publish(settings, apply_metrics(report))
    if report.errors():
        # The remedy may be a new password or setting, which the next call must find.
        warm_applier.cache_clear()
    return report


def run_doctor(call: Call, *, only_warehouse: bool = False) -> dict[str, Any]:
    """From within a function, the checks meet its own role and network."""
    from trailfold.doctor.checks import examine
    from trailfold.doctor.finding import Finding

    findings = []
    for finding in examine(load_settings, only_warehouse=only_warehouse):
        # A request that hangs would take the reply with it.
        log(str(finding), {})
        findings.append(finding)
        if call.deadline.is_near():
            findings.append(Finding("FAIL", "doctor", "the time ran out. Run `trailfold doctor`."))
            break
    return {
        "healthy": not any(finding.is_fault for finding in findings),
        "findings": list(map(str, findings)),
    }


def require_finished(errors: Sequence[str]) -> None:
    if errors:
        raise UnfinishedError(" ".join(errors))
