"""What the functions of both platforms share."""

from collections.abc import Iterable, Sequence
from functools import cache

from trailfold.config.load import load_settings
from trailfold.errors import TrailfoldError
from trailfold.pipeline.apply import Applier, ApplyReport
from trailfold.pipeline.chunk import Chunk, only_chunks


class UnfinishedError(Exception):
    """Fails the call. Raising is the only way to tell either platform."""


class EventError(TrailfoldError):
    def __init__(self, expected: str) -> None:
        super().__init__(f"the event is not {expected}", "Check the function's trigger")


@cache
def warm_applier() -> Applier:
    return Applier(load_settings())


def apply_announced(chunks: Iterable[Chunk]) -> ApplyReport:
    applier = warm_applier()
    distinct = {chunk.location: chunk for chunk in chunks}
    report = applier.apply(only_chunks(distinct.values(), applier.settings))
    if report.failures:
        # The remedy may be a new password or setting, which the next call must find.
        warm_applier.cache_clear()
    return report


def run_merge() -> dict[str, int]:
    # The apply function has no use for the warehouse's modules, and starts sooner without them.
    from trailfold.pipeline.merge import merge_tick

    report = merge_tick(load_settings())
    require_finished(report.errors)
    return report.counts()


def require_finished(errors: Sequence[str]) -> None:
    if errors:
        raise UnfinishedError(" ".join(errors))
