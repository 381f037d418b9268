"""Processes and their threads as greenlets, which take turns on a virtual clock."""

import sys
from collections import deque
from heapq import heappop, heappush
from itertools import count

from greenlet import GreenletExit, getcurrent, greenlet


class Process:
    def __init__(self, name, on_death=None):
        self.name = name
        self.on_death = on_death
        self.is_dead = False
        self.has_succeeded = False
        self.is_frozen = False
        """It has stalled, and the platform fails to end it at its deadline."""
        self.is_spared = False
        """It meets no further fault."""


class Task(greenlet):
    def __init__(self, process, work, parent):
        super().__init__(work, parent)
        self.process = process


class Scheduler:
    """Only one task runs at a time, until it sleeps or waits. Nothing else passes the time."""

    def __init__(self, now):
        self.now = now
        self.outside = Process("world")
        self._main = getcurrent()
        self._due = []
        self._order = count()
        self._tasks = []
        self._until = now
        self._is_closed = False

    @property
    def process(self):
        return getattr(getcurrent(), "process", self.outside)

    def spawn(self, process, work, delay=0):
        self._tasks.append(task := Task(process, work, self._main))
        self.wake(task, delay)

    def later(self, delay, work):
        """As no process's doing, so that no crash can stop it."""
        self.spawn(self.outside, work, delay)

    def wake(self, task, delay=0):
        heappush(self._due, (self.now + delay, next(self._order), task))

    def sleep(self, seconds):
        self.require_life()
        at = self.now + seconds
        if at <= self._until and not (self._due and self._due[0][0] <= at):
            self.now = at
        else:
            self.wake(getcurrent(), seconds)
            self._main.switch()

    def wait_in(self, waiters):
        """Until someone takes the task from `waiters` and wakes it."""
        self.require_life()
        waiters.append(getcurrent())
        self._main.switch()

    def kill(self, process):
        """As SIGKILL does: none of its tasks runs again, not even to unwind."""
        self.require_life()
        process.is_dead = True
        if process.on_death:
            self.later(0, process.on_death)
        if process is self.process:
            self._main.switch()

    def require_life(self):
        if self._is_closed:
            raise GreenletExit

    def run(self, seconds):
        self._until = self.now + seconds
        while self._due and self._due[0][0] <= self._until:
            self.now, _, task = heappop(self._due)
            if not task.process.is_dead:
                task.switch()
        self.now = self._until

    def is_idle(self):
        return all(task.dead or task.process.is_dead for task in self._tasks)

    def close(self):
        """The dead unwind only now, when every call that they could make ends them again."""
        self._is_closed = True
        # A generator that makes such a call while it is closed has nobody to raise to.
        hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
        for task in self._tasks:
            if not task.dead:
                task.throw()
        sys.unraisablehook = hook
        self._tasks, self._due = [], []


class Lock:
    def __init__(self, scheduler):
        self._scheduler = scheduler
        self._is_held = False
        self._waiters = deque()

    def __enter__(self):
        while self._is_held:
            self._scheduler.wait_in(self._waiters)
        self._is_held = True

    def __exit__(self, *_):
        self._is_held = False
        if self._waiters:
            self._scheduler.wake(self._waiters.popleft())
