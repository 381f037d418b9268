"""What the product takes from `concurrent.futures`, on the scheduler's tasks."""

from collections import deque
from concurrent.futures import CancelledError
from functools import partial


class Future:
    def __init__(self, scheduler, work):
        self._scheduler = scheduler
        self._work = work
        self._is_done = False
        self._result = self._error = None
        self.waiters = []

    def run(self):
        if work := self._work:
            self._work = None
            try:
                self._result = work()
            except Exception as error:
                self._error = error
            self._finish()

    def cancel(self):
        if self._work:
            self._work, self._error = None, CancelledError()
            self._finish()

    def done(self):
        return self._is_done

    def wait(self):
        while not self._is_done:
            self._scheduler.wait_in(self.waiters)

    def result(self):
        self.wait()
        if self._error:
            raise self._error
        return self._result

    def _finish(self):
        self._is_done = True
        while self.waiters:
            self._scheduler.wake(self.waiters.pop())


class Pool:
    def __init__(self, scheduler, max_workers):
        self._scheduler = scheduler
        self._free = max_workers
        self._queue = deque()
        self._futures = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.shutdown()

    def submit(self, function, /, *arguments, **options):
        future = Future(self._scheduler, partial(function, *arguments, **options))
        self._queue.append(future)
        self._futures.append(future)
        if self._free:
            self._free -= 1
            self._scheduler.spawn(self._scheduler.process, self._work)
        return future

    def map(self, function, *iterables):
        return _results([self.submit(function, *each) for each in zip(*iterables, strict=False)])

    def shutdown(self, wait=True, *, cancel_futures=False):
        for future in self._futures if cancel_futures else ():
            future.cancel()
        for future in self._futures if wait else ():
            future.wait()

    def _work(self):
        while self._queue:
            self._queue.popleft().run()
        self._free += 1


def _results(futures):
    try:
        for future in futures:
            yield future.result()
    finally:
        for future in futures:
            future.cancel()


def as_completed(scheduler, futures):
    waiting = list(futures)
    while waiting:
        if done := [future for future in waiting if future.done()]:
            waiting = [future for future in waiting if future not in done]
            yield from done
        else:
            scheduler.wait_in(_FirstOf(waiting))


class _FirstOf:
    """One list of waiters for them all, which the first to finish empties."""

    def __init__(self, futures):
        self._futures = futures

    def append(self, task):
        shared = [task]
        for future in self._futures:
            assert not future.waiters, "a future is awaited in two ways at once"
            future.waiters = shared
