"""One call of the apply function: do what the time allows, and hand on the rest."""

from trailfold.errors import OutageError, TrailfoldError
from trailfold.pipeline.apply import Applier, Terms
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import Board, Errand, HandOff
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.throttle import Throttle


def work_on(
    chunks: list[Chunk], applier: Applier, deadline: Deadline, hand_off: HandOff | None
) -> ApplyReport:
    share = (lambda part: hand_off(Errand.of([part]))) if hand_off else None
    with Throttle(applier, deadline) as throttle:
        terms = Terms(resume=True, deadline=deadline, share=share, admits=throttle.admits)
        report = applier.apply(chunks, terms)
    _hand_on(report, hand_off)
    return report


def work_for_sweep(
    errand: Errand, applier: Applier, deadline: Deadline, hand_off: HandOff | None
) -> ApplyReport:
    """No chunk is shared out, since the sweep counts calls. It also retries what fails."""
    board = Board(applier.state)
    if not board.begin(errand.id, deadline.seconds_left()):
        return ApplyReport()
    report = applier.apply(errand.chunks(), Terms(resume=True, deadline=deadline))
    # First, or this could overwrite what the next call notes.
    board.note(errand.id, report, has_ended=not report.left)
    if not _hand_on(report, hand_off, errand.id):
        board.note(errand.id, report, has_ended=True)
    return report


def _hand_on(report: ApplyReport, hand_off: HandOff | None, id_: str = "") -> bool:
    """What cannot be handed on has failed. Its receipts let the next attempt go on from there."""
    if not report.left:
        return True
    cause, remedy = "there is no call to hand on to", "Set `functions.hand_off`"
    if hand_off:
        try:
            hand_off(Errand.of(report.left, id_))
        except TrailfoldError as error:
            cause, remedy = error.cause, error.remedy
        else:
            return True
    for chunk in report.left:
        failure = OutageError(f"{chunk.location}: the time ran out, and {cause}", remedy)
        report.fail(chunk.location, failure)
    report.left = []
    return False
