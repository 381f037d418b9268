"""A process that serves one call after another as a function does, and can be killed in one."""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import suppress
from ctypes import c_long
from math import inf
from multiprocessing.connection import Connection
from threading import Lock
from typing import Any, Literal, NamedTuple, TypeAlias
from unittest.mock import patch

from trailfold.config.settings import Settings
from trailfold.errors import TrailfoldError
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import Errand
from trailfold.pipeline.garbage import collect_seldom
from trailfold.pipeline.merge import merge_tick
from trailfold.pipeline.worker import work_for_sweep, work_on
from trailfold.search.nodes import Nodes

_CALL_SECONDS = 20
# A forked worker would carry the whole source about.
_PROCESSES = multiprocessing.get_context("spawn")

Job: TypeAlias = Errand | Literal["merge"]


class Ended(NamedTuple):
    errors: list[str]


class Doom(NamedTuple):
    """Death comes this many seconds after a call has begun this many bulk requests."""

    writes: float = inf
    seconds: float = 0


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.job: Job | None = None
        self._settings = settings
        self._doom, self._dies_at = Doom(), inf
        self._start()

    def give(self, job: Job, doom: Doom) -> None:
        self.job, self._doom, self._dies_at = job, doom, inf
        self._begun.value = self._ended.value = 0
        self._pipe.send(job)

    def messages(self) -> Iterator[Errand | Ended]:
        while self._pipe.poll():
            message = self._pipe.recv()
            if isinstance(message, Ended):
                self.job = None
            yield message

    def is_writing(self) -> bool:
        """Whether a bulk request awaits its reply."""
        return self.job is not None and self._begun.value > self._ended.value

    def is_due_to_die(self) -> bool:
        if self._begun.value >= self._doom.writes:
            self._dies_at = min(self._dies_at, time.monotonic() + self._doom.seconds)
        return self.job is not None and time.monotonic() >= self._dies_at

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def replace(self) -> list[Errand]:
        """Gives what the dead one had handed on."""
        errands = []
        with suppress(EOFError, OSError):
            for message in self.messages():
                errands += [message] if isinstance(message, Errand) else []
        self._pipe.close()
        self.job = None
        self._start()
        return errands

    def _start(self) -> None:
        # No queue and no lock is shared, since a dead process would hold it for ever.
        self._begun, self._ended = _PROCESSES.RawValue(c_long), _PROCESSES.RawValue(c_long)
        self._pipe, theirs = _PROCESSES.Pipe()
        arguments = self._settings, theirs, self._begun, self._ended
        self._process = _PROCESSES.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()


def _serve(settings: Settings, pipe: Connection, begun: c_long, ended: c_long) -> None:
    send, counting = Nodes.send, Lock()

    def counted(nodes: Nodes, method: str, target: str, data: bytes) -> Any:
        with counting:
            begun.value += "/_bulk" in target
        try:
            return send(nodes, method, target, data)
        finally:
            with counting:
                ended.value += "/_bulk" in target

    collect_seldom()
    applier = Applier(settings)
    with patch.object(Nodes, "send", counted), suppress(EOFError):
        while True:
            try:
                errors = _call(pipe.recv(), applier, pipe)
            except TrailfoldError as error:
                errors = [str(error)]
            if errors:
                applier = Applier(settings)
            pipe.send(Ended(errors))


def _call(job: Job, warm: Applier, pipe: Connection) -> list[str]:
    if not isinstance(job, Errand):
        return merge_tick(warm.settings).errors
    deadline = Deadline(_CALL_SECONDS)
    if job.id:
        return work_for_sweep(job, Applier(warm.settings), deadline, pipe.send).errors()
    return work_on(job.chunks(), warm, deadline, pipe.send).errors()
