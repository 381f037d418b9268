"""One call of the apply function: do what the time allows, and hand on the rest."""

from trailfold.errors import OutageError, TrailfoldError
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk, is_swept
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import VIEWS_ERRAND, Board, Errand, HandOff
from trailfold.pipeline.job import Terms
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.throttle import Throttle


def work_on(
    chunks: list[Chunk], applier: Applier, deadline: Deadline, hand_off: HandOff | None
) -> ApplyReport:
    share = (lambda part: hand_off(Errand.of([part]))) if hand_off else None
    with Throttle(applier, deadline) as throttle:
        terms = Terms(resume=True, deadline=deadline, share=share, admits=throttle.admits)
        report = applier.apply(chunks, terms)
    for location in report.paused:
        # The platform would only repeat the call until it gave up.
        if is_swept(location, applier.settings):
            del report.failures[location]
            report.deferred += 1
    if report.errors():
        # The platform will repeat this call. If each attempt also began a chain, they would breed.
        _fail_the_rest(report, "other work of the call failed", "It is tried again")
    _hand_on(report, hand_off, Errand.of(report.left))
    _hand_on_views(report, hand_off)
    return report


def work_on_views(applier: Applier, deadline: Deadline, hand_off: HandOff | None) -> ApplyReport:
    """With no call to hand on to, the rest waits for the next tick."""
    report = applier.apply([], Terms(deadline=deadline, views=True))
    if hand_off:
        _hand_on_views(report, hand_off)
    return report


def work_for_sweep(
    errand: Errand, applier: Applier, deadline: Deadline, hand_off: HandOff | None
) -> ApplyReport:
    """No chunk is shared out, since the sweep counts calls. It also retries what fails."""
    board = Board(applier.state)
    if not board.begin(errand.id, deadline.seconds_left()):
        return ApplyReport()
    terms = Terms(resume=True, apart=errand.apart, deadline=deadline)
    report = applier.apply(errand.chunks(), terms)
    # First, or this could overwrite what the next call notes.
    board.note(errand.id, report, has_ended=not report.left)
    if not _hand_on(report, hand_off, Errand.of(report.left, errand.id, apart=errand.apart)):
        board.note(errand.id, report, has_ended=True)
    if hand_off:
        _hand_on_views(report, hand_off)
    return report


def _hand_on(report: ApplyReport, hand_off: HandOff | None, rest: Errand) -> bool:
    if report.left and (error := _send(rest, hand_off)):
        _fail_the_rest(report, error.cause, error.remedy)
        return False
    return True


def _hand_on_views(report: ApplyReport, hand_off: HandOff | None) -> None:
    if report.views_left and not report.errors() and (error := _send(VIEWS_ERRAND, hand_off)):
        report.view_errors.append(f"the views: the time ran out, and {error}")


def _send(errand: Errand, hand_off: HandOff | None) -> TrailfoldError | None:
    if not hand_off:
        return TrailfoldError("there is no call to hand on to", "Set `functions.hand_off`")
    try:
        hand_off(errand)
    except TrailfoldError as error:
        return error
    return None


def _fail_the_rest(report: ApplyReport, cause: str, remedy: str) -> None:
    """The receipts let the next attempt go on from where this one stopped."""
    for chunk in report.left:
        failure = OutageError(f"{chunk.location}: the time ran out, and {cause}", remedy)
        report.fail(chunk.location, failure)
    report.left = []
