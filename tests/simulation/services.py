"""The fakes behind the faults, each failing in the words of the real thing."""

import re
from functools import partial
from zlib import crc32

from tests.simulation.fakes.bucket import SCHEME, MemoryStorage, Objects
from tests.simulation.fakes.engine import SqliteEngine
from tests.simulation.fakes.search import FakeSearch, decode, encode
from tests.simulation.fakes.sql import Database
from tests.simulation.faults import LostError, RefusedError
from trailfold.errors import OutageError
from trailfold.search.nodes import NoAnswerError, Nodes, Reply
from trailfold.storage.base import error_for
from trailfold.storage.locations import open_storage
from trailfold.warehouse.engines import opening
from trailfold.warehouse.engines.failures import StatementError, fell_silent

CHUNKS = "memory://chunks"
STATE = "memory://state"
DOUBT_SECONDS = 3600

# Few requests are writes of rows or statements, and most of what can go wrong does so around them.
_EXPOSURE_OF_A_WRITE = 8
_EXPOSURE_OF_A_STATEMENT = 5
_FIRST_LINE = re.compile(r".{0,70}")


class Services:
    def __init__(self, scheduler, faults, chance):
        self._scheduler = scheduler
        self._faults = faults
        self._chance = chance
        self.objects = Objects(lambda: scheduler.now)
        self.search = FakeSearch(faults.item_status)
        self.database = Database()
        self.too_large = set()
        """The index and the id of each document that got a 413 when it was sent alone."""

    def install(self, patches):
        patches.replace(open_storage, self._open_storage)
        patches.set(Nodes, "_send_to", lambda _, _node, *request: self._to_search(*request))
        patches.set(opening, "_engine", self._open_engine)

    def _open_storage(self, location):
        assert location.startswith(SCHEME), f"{location} is outside the simulation"
        return MemoryStorage(self.objects, location, self._to_storage)

    def _open_engine(self, setting):
        return SqliteEngine(
            setting, self.database, lambda url: self.objects.get(url).data, self._to_engine
        )

    def _to_storage(self, request, location, *rest):
        name = request.__name__
        what = (name, location, crc32(rest[0])) if name.startswith("put") else (name, location)
        try:
            return self._faults.through("storage", what, partial(request, location, *rest))
        except RefusedError as refusal:
            if name == "put_if" and refusal.status == 409:
                return False
            raise error_for(refusal.status)(f"{location}: {refusal.status}", "Try again") from None
        except LostError:
            # An SDK sends it again, and is told that it has lost the race.
            if name == "put_if" and self._chance.randrange(2):
                return False
            raise error_for(None)(f"{location}: no answer", "Try again") from None

    def _to_search(self, method, path, body):
        index, _, action = path[1:].partition("?")[0].partition("/")
        is_write = action == "_bulk" and not index.startswith(".")
        if is_write:
            self._faults.hold_up("search")
        try:
            return self._faults.through(
                "search",
                (method, f"/{index}/{action}", body),
                partial(self.search.send, method, path, body),
                exposure=_EXPOSURE_OF_A_WRITE if is_write else 1,
            )
        except RefusedError as refusal:
            if is_write and refusal.status == 413 and body.count(b"\n") <= 2:
                [address] = decode(body.partition(b"\n")[0]).values()
                self.too_large.add((index.partition(".")[0], address["_id"]))
            return Reply(refusal.status, encode({"error": {"type": "injected"}}))
        except LostError:
            raise NoAnswerError("no answer") from None

    def _to_engine(self, text, until, run):
        if is_merge := text.startswith("MERGE"):
            self._faults.hold_up("sql")
        try:
            return self._faults.through(
                "sql",
                (_FIRST_LINE.match(text)[0], crc32(text.encode())),
                run,
                # The guarantee excepts a statement that commits after the lease and the doubt.
                late_by=until + DOUBT_SECONDS - 1 - self._scheduler.now,
                exposure=_EXPOSURE_OF_A_STATEMENT * (2 if is_merge else 1),
            )
        except RefusedError as refusal:
            if refusal.status >= 429:
                raise OutageError(f"the engine says {refusal.status}", "Try again") from None
            raise StatementError(f"refused with {refusal.status}") from None
        except LostError:
            raise fell_silent("the connection broke") from None
