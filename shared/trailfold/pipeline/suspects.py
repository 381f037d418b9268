"""The chunks that the sweep has seen without their receipts, and when each is next to be sent."""

import logging
import time
from collections.abc import Iterator, Mapping

from msgspec import Struct

from trailfold.pipeline.errands import Failure, Status
from trailfold.pipeline.walk import Place
from trailfold.storage.base import Storage
from trailfold.storage.layout import TIMER
from trailfold.storage.shared_record import SharedRecord, Stored

logger = logging.getLogger("trailfold")

MAX_WAITING = 5000
_MAX_FAILING = 5000
_LONGEST_WAIT_SECONDS = 3600

_ERRAND_CHUNKS = 512
_ERRAND_BYTES = 1024**3
# A queue's message may be as small as 256 KiB.
_ERRAND_NAME_BYTES = 128 * 1024
_SHRINK_PER_DEATH = 8
_DEATHS_UNTIL_ALONE = 3

_DEATH = Failure("the call that had it died, perhaps for want of memory or time", is_own=True)


class Suspect(Struct, omit_defaults=True):
    etag: str
    size: int
    found: float
    due: float
    seen_in: str = ""
    """The pass that last listed it."""
    errand: str = ""
    """The one that has it now."""
    error: str = ""
    faults: int = 0
    deaths: int = 0

    def postpone(self, failure: Failure, first_wait: float) -> None:
        self.error = failure.error
        self.faults += failure.is_own
        doubled = first_wait * 2 ** min(max(self.faults - 1, 0), 20)
        self.due = time.time() + max(first_wait, min(doubled, _LONGEST_WAIT_SECONDS))


class Suspects(Stored):
    places: dict[str, Place] = {}
    """By path."""
    chunks: dict[str, Suspect] = {}
    """By location."""
    next_pass: float = 0
    """No pass starts before this."""
    stamp: str = ""
    """Of the write that stored this."""

    def failing(self) -> dict[str, Suspect]:
        return {location: suspect for location, suspect in self.chunks.items() if suspect.faults}

    def waiting(self) -> list[Suspect]:
        return [suspect for suspect in self.chunks.values() if not suspect.faults]

    def forget_the_gone(self) -> None:
        passes = {p for place in self.places.values() for p in (place.this_pass, place.last_pass)}
        for location in [at for at, s in self.chunks.items() if s.seen_in not in passes]:
            if self.chunks.pop(location).error:
                logger.warning("%s went away before all of it was applied", location)

    def settle(self, statuses: Mapping[str, Status], first_wait: float) -> list[str]:
        """Take in what became of the errands. Gives those that are over."""
        over = {i: s for i, s in statuses.items() if s.has_ended or s.due < time.time()}
        self._regroup_after({i for i, s in over.items() if s.has_ended and not s.failures})
        for location, suspect in list(self.chunks.items()):
            if suspect.errand in statuses and suspect.errand not in over:
                continue
            status, suspect.errand = over.get(suspect.errand), ""
            if status is None:
                continue
            if location in status.failures:
                suspect.postpone(status.failures[location], first_wait)
            elif status.has_ended:
                del self.chunks[location]
            elif status.is_running:
                suspect.deaths = min(suspect.deaths + 1, _DEATHS_UNTIL_ALONE)
                suspect.postpone(_DEATH, first_wait)
        # Those that are forgotten come back with the next pass, which must stand in for their wait.
        for location in list(self.failing())[:-_MAX_FAILING]:
            del self.chunks[location]
            self.next_pass = time.time() + _LONGEST_WAIT_SECONDS
        return list(over)

    def _regroup_after(self, good_errands: set[str]) -> None:
        """If what died before now works, as with more memory, the errands may grow again."""
        survivors = [suspect for suspect in self.chunks.values() if suspect.deaths > 1]
        if any(suspect.errand in good_errands for suspect in survivors):
            for suspect in survivors:
                suspect.deaths -= not suspect.errand

    def due(self) -> list[str]:
        """Those that were in a call that died go last, since they may kill the next."""
        now = time.time()
        ready = [(s.deaths, s.due, at) for at, s in self.chunks.items() if not s.errand]
        return [location for _, due, location in sorted(ready) if due <= now]

    def groups(self, locations: list[str]) -> Iterator[list[str]]:
        """One for each errand. After each death they shrink, until the killer is alone."""
        group: list[str] = []
        size = names = deaths = 0
        for location in locations:
            suspect = self.chunks[location]
            name_bytes = len(location.encode())
            size, names = size + suspect.size, names + name_bytes
            is_full = len(group) * _SHRINK_PER_DEATH**deaths >= _ERRAND_CHUNKS
            is_too_much = size > _ERRAND_BYTES or names > _ERRAND_NAME_BYTES
            if group and (is_full or is_too_much or suspect.deaths != deaths):
                yield group
                group, size, names = [], suspect.size, name_bytes
            group.append(location)
            deaths = suspect.deaths
        if group:
            yield group


def suspects_record(state: Storage) -> SharedRecord[Suspects]:
    return SharedRecord(state, f"{TIMER}sweep.json", Suspects)
