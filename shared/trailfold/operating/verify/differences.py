"""What a comparison finds, and the rule that tells a wrong value from one that is only newer."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from trailfold.changes.state import RowState
from trailfold.changes.times import as_time, iso_time, plain_time
from trailfold.changes.values import MisfitError, Value, as_number, as_text
from trailfold.operating.writing import Write

_NUMBERS = (int, float, Decimal)


class Verdict(StrEnum):
    MISSING = "missing"
    EXTRA = "extra"
    DIFFERENT = "different"
    DUPLICATE = "duplicate"
    DEAD_LETTER = "dead_letter"
    """It differs, and a letter says why."""
    UNDECIDED = "undecided"
    """It differs by changes that were not given."""

    @property
    def is_fault(self) -> bool:
        return self not in (Verdict.DEAD_LETTER, Verdict.UNDECIDED)


class Difference(NamedTuple):
    verdict: Verdict
    key: str
    columns: tuple[str, ...] = ()
    repair: Write | None = None
    may_be_stale: bool = False
    """The target has lost all trace of the row, so a change that was not given may be undone."""


def verdict_on(wanted: RowState, is_present: bool, wrong: Iterable[str]) -> Verdict:
    if not wrong:
        return Verdict.UNDECIDED
    if not is_present:
        return Verdict.MISSING
    return Verdict.DIFFERENT if wanted.values else Verdict.EXTRA


def is_same(one: Value, other: Value) -> bool:
    """A target may spell a number, a time or bytes otherwise than a chunk or an export does."""
    if one is None or other is None:
        return one is other
    if as_text(one) == as_text(other):
        return True
    is_number = type(one) in _NUMBERS or type(other) in _NUMBERS
    readings: list[Callable[[Value], object]] = [as_time, lambda time: iso_time(plain_time(time))]
    for read in [as_number] if is_number else readings:
        with suppress(MisfitError):
            return read(one) == read(other)
    return False
