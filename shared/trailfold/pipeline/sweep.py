"""The sweep: finds chunks that have no receipt, and sends them to be applied.

An event is only a hint. This is what sees to it that every chunk is applied.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from uuid import uuid4

from trailfold.errors import TrailfoldError
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk, chunk_at
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import Board, Errand, HandOff
from trailfold.pipeline.suspects import MAX_WAITING, Suspect, Suspects, suspects_record
from trailfold.pipeline.walk import Place, Walk


@dataclass
class SweepReport:
    listed: int = 0
    sent: int = 0
    waiting: int = 0
    """Known to lack a receipt, and not yet to be at fault."""
    longest_wait: float = 0
    failing: dict[str, str] = field(default_factory=dict)
    """By location, the last error."""
    errors: list[str] = field(default_factory=list)
    """The sweep's own."""

    def counts(self) -> dict[str, int]:
        return {
            "listed_chunks": self.listed,
            "sent_chunks": self.sent,
            "waiting_chunks": self.waiting,
            "failing_chunks": len(self.failing),
        }


class _OvertakenError(Exception):
    """Another tick has stored what it knows since this one read it."""


class Sweep:
    """One tick. Of two that overlap, the first to store its findings goes on."""

    def __init__(self, applier: Applier, deadline: Deadline, hand_off: HandOff) -> None:
        self._applier = applier
        self._settings = applier.settings.sweep
        self._deadline = deadline
        self._hand_off = hand_off
        self._board = Board(applier.state)
        self._record = suspects_record(applier.state)
        self._suspects = self._record.read()
        self._report = SweepReport()

    def run(self) -> SweepReport:
        with suppress(_OvertakenError):
            self._sweep()
        report, waiting, now = self._report, self._suspects.waiting(), time.time()
        report.waiting = len(waiting)
        report.longest_wait = now - min((suspect.found for suspect in waiting), default=now)
        report.failing = {at: suspect.error for at, suspect in self._suspects.failing().items()}
        return report

    def _sweep(self) -> None:
        report, suspects = self._report, self._suspects
        under_way = self._settle()
        suspects.places = {p: suspects.places.get(p) or Place() for p in self._settings.paths}
        for path in self._settings.paths:
            try:
                self._discover(path)
            except TrailfoldError as error:
                report.errors.append(str(error))
        suspects.forget_the_gone()
        try:
            self._send(self._settings.calls - under_way)
        except TrailfoldError as error:
            report.errors.append(str(error))
        self._save()

    def _settle(self) -> int:
        """Gives the number of errands that are still under way."""
        statuses = self._board.read()
        if over := self._suspects.settle(statuses, self._settings.retry_seconds):
            self._save()
            self._board.remove(over)
        return len(statuses) - len(over)

    def _save(self) -> None:
        own = self._suspects
        former, own.stamp = own.stamp, uuid4().hex

        def overwrite(stored: Suspects) -> None:
            if stored.stamp not in (former, own.stamp):
                raise _OvertakenError
            stored.places, stored.chunks = own.places, own.chunks
            stored.next_pass, stored.stamp = own.next_pass, own.stamp

        self._record.update(overwrite)

    def _discover(self, path: str) -> None:
        suspects, now = self._suspects, time.time()
        if len(suspects.waiting()) >= MAX_WAITING:
            return
        place = suspects.places[path]
        walk = Walk(path, place, self._applier.settings)
        for number, page in enumerate(walk.pages(may_start_pass=suspects.next_pass <= now)):
            if number and (len(suspects.waiting()) >= MAX_WAITING or self._deadline.is_near()):
                return
            self._report.listed += len(page)
            standings = self._applier.receipts.standings([chunk for chunk, _ in page])
            for (chunk, written), standing in zip(page, standings, strict=True):
                known = suspects.chunks.get(chunk.location)
                if not standing.gaps:
                    suspects.chunks.pop(chunk.location, None)
                    continue
                if known is None or known.etag != chunk.etag:
                    due = max(now, min(written, now) + self._settings.grace_seconds)
                    suspects.chunks[chunk.location] = Suspect(chunk.etag, chunk.size, now, due)
                suspects.chunks[chunk.location].seen_in = place.this_pass

    def _send(self, calls: int) -> None:
        suspects = self._suspects
        if calls <= 0:
            return
        due = [at for group in islice(suspects.groups(suspects.due()), calls) for at in group]
        chunks = self._still_unfinished(due)
        for group in islice(suspects.groups(list(chunks)), calls):
            id_ = uuid4().hex
            is_late = self._report.sent and self._deadline.is_near()
            if is_late or not self._board.post(id_, self._settings.calls):
                return
            for location in group:
                suspects.chunks[location].errand = id_
            apart = any(suspects.chunks[location].faults for location in group)
            try:
                # First, or a tick that dies of the errand would never learn which chunks did that.
                self._save()
                self._hand_off(Errand.of(map(chunks.__getitem__, group), id_, apart=apart))
            except (TrailfoldError, _OvertakenError):
                self._board.remove([id_])
                raise
            self._report.sent += len(group)

    def _still_unfinished(self, locations: list[str]) -> dict[str, Chunk]:
        """Without those that have their receipts by now, or that some call is working through."""
        suspects, unfinished = self._suspects.chunks, {}
        chunks = [chunk_at(location, suspects[location].etag) for location in locations]
        standings = self._applier.receipts.standings(chunks)
        for location, chunk, standing in zip(locations, chunks, standings, strict=True):
            idle_from = standing.last_progress() + self._settings.retry_seconds
            if not standing.gaps:
                del suspects[location]
            elif idle_from > time.time() and not suspects[location].error:
                suspects[location].due = idle_from
            else:
                unfinished[location] = chunk
        return unfinished
