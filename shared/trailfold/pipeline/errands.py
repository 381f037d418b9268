"""An errand: work that one function hands to another call of the apply function."""

import time
from collections.abc import Callable, Iterable
from typing import TypeAlias

import msgspec
from msgspec import Struct

from trailfold.pipeline.chunk import Chunk, chunk_at
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.spans import WHOLE, Span
from trailfold.storage.base import Storage
from trailfold.storage.layout import TIMER
from trailfold.storage.shared_record import SharedRecord, Stored, decode_record

_WAIT_FOR_START_SECONDS = 1200
_LONGEST_CALL_SECONDS = 3600
_CLOCK_SKEW_SECONDS = 30
_LONGEST_ERROR = 600


class Item(Struct, array_like=True):
    location: str
    etag: str
    span: Span = WHOLE


class Errand(Stored, kw_only=True):
    errand: list[Item]
    id: str = ""
    """Only the sweep's errands have one, under which it follows them."""
    apart: bool = False
    """Whether its chunks must not share a batch, since one has failed before."""
    views: bool = False
    """Whether it is to see to all that the views are owed."""

    @classmethod
    def of(cls, chunks: Iterable[Chunk], id_: str = "", *, apart: bool = False) -> "Errand":
        return cls(errand=[Item(c.location, c.etag, c.span) for c in chunks], id=id_, apart=apart)

    def chunks(self) -> list[Chunk]:
        return [chunk_at(item.location, item.etag, item.span) for item in self.errand]


VIEWS_ERRAND = Errand(errand=[], views=True)


def as_errand(event: object) -> Errand | None:
    if not (isinstance(event, dict) and "errand" in event):
        return None
    return decode_record(msgspec.json.encode(event), Errand, "the errand")


HandOff: TypeAlias = Callable[[Errand], object]
"""Returns once the platform has taken the errand, or raises TrailfoldError."""


class Failure(Struct):
    error: str
    is_own: bool
    """Whether the chunk is at fault, and not an outage or the time."""


class Status(Struct):
    due: float
    """With no word by then, the errand was lost or its call died."""
    is_running: bool = False
    has_ended: bool = False
    failures: dict[str, Failure] = {}


class _Statuses(Stored):
    errands: dict[str, Status] = {}


class Board:
    """The sweep's errands that are under way. Their number is what throttles a catch-up."""

    def __init__(self, state: Storage) -> None:
        self._record = SharedRecord(state, f"{TIMER}errands.json", _Statuses)

    def post(self, id_: str, limit: int, seconds: float = _WAIT_FOR_START_SECONDS) -> bool:
        """False if `limit` errands are under way already."""

        def add(board: _Statuses) -> bool:
            if len(board.errands) < limit:
                board.errands.setdefault(id_, Status(_due(seconds)))
            return id_ in board.errands

        return self._record.update(add)

    def begin(self, id_: str, seconds: float) -> bool:
        """False if the errand is over, or if the sweep has given up on it."""

        def mark(board: _Statuses) -> bool:
            status = board.errands.get(id_)
            if status is None or status.has_ended:
                return False
            status.due, status.is_running = _due(seconds), True
            return True

        return self._record.update(mark)

    def note(self, id_: str, report: ApplyReport, *, has_ended: bool) -> None:
        def mark(board: _Statuses) -> None:
            if status := board.errands.get(id_):
                status.due = _due(_WAIT_FOR_START_SECONDS)
                status.is_running, status.has_ended = False, has_ended
                for location, [error, *_] in report.failures.items():
                    is_own = location in report.at_fault
                    status.failures[location] = Failure(error[:_LONGEST_ERROR], is_own)

        self._record.update(mark)

    def read(self) -> dict[str, Status]:
        return self._record.read().errands

    def remove(self, ids: Iterable[str]) -> None:
        def drop(board: _Statuses) -> None:
            for id_ in ids:
                board.errands.pop(id_, None)

        self._record.update(drop)


def _due(seconds: float) -> float:
    return time.time() + min(seconds, _LONGEST_CALL_SECONDS) + _CLOCK_SKEW_SECONDS
