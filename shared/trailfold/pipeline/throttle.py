"""Caps the calls that catch up, on a platform that starts one for every event.

After an outage GoldenGate uploads its backlog all at once. A call with a late chunk must find a
place among the sweep's errands, or else leave the chunk to the sweep. Live chunks pay nothing.
"""

import time
from functools import cached_property
from uuid import uuid4

from trailfold.mapping.interpreter import Block
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import is_swept
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import Board


class Throttle:
    """A context manager, for one call."""

    def __init__(self, applier: Applier, deadline: Deadline) -> None:
        self._settings = applier.settings
        self._board = Board(applier.state)
        self._deadline = deadline
        self._id = ""

    def __enter__(self) -> "Throttle":
        return self

    def __exit__(self, *_: object) -> None:
        if self._id:
            self._board.remove([self._id])

    def admits(self, location: str, first: Block) -> bool:
        late = self._settings.functions.late_seconds
        if late is None or time.time() - (first.last_commit or 0) < late:
            return True
        return not is_swept(location, self._settings) or self._has_place

    @cached_property
    def _has_place(self) -> bool:
        id_ = uuid4().hex
        if self._board.post(id_, self._settings.sweep.calls, self._deadline.seconds_left()):
            self._id = id_
        return bool(self._id)
