"""One tick of the timer function: sweep, views, upkeep and merge. No failure stops another."""

import logging
from itertools import islice

from trailfold.cloud.function import Call, reported, require_finished
from trailfold.cloud.hand_off import open_hand_off
from trailfold.cloud.logs import log
from trailfold.cloud.metrics import Metrics, merge_metrics, sweep_metrics
from trailfold.config.load import load_settings
from trailfold.config.settings import Settings
from trailfold.errors import TrailfoldError
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import VIEWS_ERRAND, Errand
from trailfold.pipeline.merge import MergeReport, merge_tick, watch_merges
from trailfold.pipeline.state import open_state
from trailfold.pipeline.sweep import Sweep, SweepReport
from trailfold.pipeline.upkeep import keep_up
from trailfold.pipeline.worker import work_for_sweep, work_on_views

_LOGGED_FAILURES = 10


def run_tick(call: Call) -> dict[str, int]:
    settings = load_settings()
    metrics: Metrics = {}
    swept = _sweep(settings, call, metrics)
    view_errors = _see_to_views(settings, call)
    upkeep_errors = _keep_up(settings, call)
    merged = _merge(settings, call, metrics)
    errors = [*swept.errors, *view_errors, *merged.errors, *upkeep_errors]
    counts = merged.counts() | swept.counts()
    log("ticked", counts)
    for location, error in islice(swept.failing.items(), _LOGGED_FAILURES):
        log(error, {"chunk": location}, logging.WARNING)
    for error in errors:
        log(error, {}, logging.ERROR)
    call.publish(settings, {**metrics, "GoodTicks": int(not errors)})
    require_finished(errors)
    return counts


def _sweep(settings: Settings, call: Call, metrics: Metrics) -> SweepReport:
    if not settings.sweep.paths:
        log("no lost event can be found until `sweep.paths` is set", {}, logging.WARNING)
        return SweepReport()
    # The other half is the merge's.
    deadline = Deadline(call.deadline.seconds_left() / 2)

    def do_it_here(errand: Errand) -> None:
        reported(work_for_sweep(errand, applier, deadline, None), settings, call)

    try:
        applier = Applier(settings)
        report = Sweep(applier, deadline, open_hand_off(settings) or do_it_here).run()
    except TrailfoldError as error:
        return SweepReport(errors=[str(error)])
    metrics |= sweep_metrics(report)
    return report


def _see_to_views(settings: Settings, call: Call) -> list[str]:
    """For what dead calls left, and for a view that is new."""
    if not (settings.views and settings.opensearch.url):
        return []
    try:
        if hand_off := open_hand_off(settings):
            hand_off(VIEWS_ERRAND)
            return []
        deadline = Deadline(call.deadline.seconds_left() / 2)
        return reported(work_on_views(Applier(settings), deadline, None), settings, call).errors()
    except TrailfoldError as error:
        return [str(error)]


def _keep_up(settings: Settings, call: Call) -> list[str]:
    """Before the merge, which may take all the time that is left."""
    deadline = Deadline(call.deadline.seconds_left() / 8)
    return keep_up(settings, open_state(settings), deadline) if settings.state else []


def _merge(settings: Settings, call: Call, metrics: Metrics) -> MergeReport:
    if not settings.warehouse.wants_stage():
        return MergeReport()
    try:
        if settings.warehouse.merged_by == "timer":
            report = merge_tick(settings, call.deadline.seconds_left())
        else:
            report = watch_merges(settings)
    except TrailfoldError as error:
        return MergeReport(errors=[str(error)])
    metrics |= merge_metrics(report)
    return report
