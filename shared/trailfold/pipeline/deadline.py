"""How much more work fits into a function's call."""

import time
from math import inf

_RESERVED_SHARE = 0.2
_MAX_RESERVED_SECONDS = 60
# Until the first round has been timed, the targets are taken to be slow.
_ASSUMED_SECONDS_PER_CHANGE = 1 / 2500
_SAFETY_FACTOR = 2


class Deadline:
    def __init__(self, seconds: float = inf) -> None:
        self._at = time.monotonic() + seconds
        self._reserve = min(_RESERVED_SHARE * seconds, _MAX_RESERVED_SECONDS)
        self._seconds_per_change = _ASSUMED_SECONDS_PER_CHANGE

    def seconds_left(self) -> float:
        return self._at - time.monotonic()

    def is_endless(self) -> bool:
        """As a command's is."""
        return self._at == inf

    def note_round(self, changes: int, seconds: float) -> None:
        if changes:
            self._seconds_per_change = seconds / changes

    def is_near(self, unwritten: int = 0) -> bool:
        """Whether to stop, so that the changes that have been read can still be written."""
        writing = _SAFETY_FACTOR * self._seconds_per_change * unwritten
        return self.seconds_left() < self._reserve + writing
