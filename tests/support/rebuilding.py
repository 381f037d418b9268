"""A rebuild in the test's own process, with others at work between its requests."""

import os
from contextlib import contextmanager
from copy import deepcopy
from threading import Event, Thread
from urllib.error import HTTPError

import pytest

from trailfold.pipeline.rebuild import Rebuilds

EVERY_REQUEST = bool(os.environ.get("TEST_EVERY_REQUEST"))
SWAP = "the swap"
"""Its path does not tell it from the requests that strip a new index of its aliases."""


class Killed(BaseException):
    """Passes every handler, and the run's later requests fail too."""


class Run:
    """One run of the command for one name."""

    def __init__(self, site, name=None, definition=None):
        self._rebuilds = Rebuilds(deepcopy(site.settings))
        [self._job] = self._rebuilds.find([name or site.table], definition).values()
        self.requests = []
        self._hooks = []
        self._is_dead = False
        nodes = self._rebuilds.views.client._nodes
        send = nodes.send

        def send_with_hooks(method, target, data):
            if self._is_dead:
                raise Killed
            self.requests.append(line := f"{method} {target}")
            if target.startswith("/_aliases") and b"remove_index" in data:
                line += SWAP
            for hook in list(self._hooks):
                when, act = hook
                if when == len(self.requests) or (isinstance(when, str) and when in line):
                    self._hooks.remove(hook)
                    act(lambda: send(method, target, data))
            return send(method, target, data)

        nodes.send = send_with_hooks

    def before(self, when, act):
        """`when` is a request's number, a part of its method and path, or SWAP."""
        self._hooks.append((when, lambda _: act()))
        return self

    def repeating(self, when):
        """As the client does when a reply is lost."""
        self._hooks.append((when, lambda send: send()))
        return self

    def dies(self, when, lands=True):
        def die(send):
            self._is_dead = True
            if lands:
                send()
            raise Killed

        self._hooks.append((when, die))
        try:
            self.swap()
        except Killed:
            return
        assert isinstance(when, int), "a request never came"
        pytest.skip(f"the swap is done after {len(self.requests)} requests")

    def abandon(self):
        return self._job.clear_up()

    def swap(self):
        earlier = self._job.clear_up()
        return self._job.run(lambda *_: None) if isinstance(earlier, int) else earlier

    def finish(self):
        outcome = self.swap()
        assert not self._hooks, "a request never came"
        if self._rebuilds.views.views:
            assert not self._rebuilds.views.see_to_all().errors()
        return outcome


def indexes(site, start):
    """Hidden and closed ones too."""
    found = site.request("GET", f"/{start}*/_settings/index.uuid?expand_wildcards=all")
    return sorted(name for name in found if name.startswith(start))


@contextmanager
def polling(site, path, query):
    """Gives each count that a reader gets meanwhile, and each error's text. Like OpenSearch's own
    clients it asks again after a 503, which the server gives while it removes the old shards."""
    seen, stop = [], Event()

    def poll():
        while not stop.wait(0.01):
            try:
                seen.append(site.request("POST", f"/{path}/_count", {"query": query})["count"])
            except HTTPError as error:
                seen.extend([error.read()] * (error.code != 503))

    reader = Thread(target=poll)
    reader.start()
    try:
        yield seen
    finally:
        stop.set()
        reader.join()
