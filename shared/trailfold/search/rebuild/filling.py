"""Fills the new indexes of a view, up to the moment of the swap."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from trailfold.errors import TableError
from trailfold.search.client import Client
from trailfold.search.index import find_named
from trailfold.search.pages import Pager
from trailfold.search.rebuild.generations import OvertakenError
from trailfold.search.rebuild.others import Carrier
from trailfold.search.rebuild.parallel import map_ahead
from trailfold.search.rebuild.successors import Successors
from trailfold.search.views.assemble import Fault
from trailfold.search.views.copies import TRAIL_ONLY, find_copies, path_groups, refreshed
from trailfold.search.views.fresh import FreshJoin
from trailfold.search.views.letters import Letters
from trailfold.search.views.notes import Kind, Listed, Notes, for_rebuild
from trailfold.search.views.publish import Publisher
from trailfold.search.views.record import Record, ViewRecord
from trailfold.search.views.resolve import PIECE_DOCUMENTS, in_pieces
from trailfold.search.views.shape import View

_CATCHING_UP_ROUNDS = 10


class Filling:
    def __init__(
        self,
        client: Client,
        view: View,
        notes: Notes,
        letters: Letters,
        successors: Successors,
        generation: str,
    ) -> None:
        self._client = client
        self._view = view
        self._notes = notes
        self._letters = letters
        self._successors = successors
        self._generation = generation
        self._pager = Pager(client)
        self._record = ViewRecord(client, view.name, notes)
        self._carrier = Carrier(client, view.name, successors)
        self._merges = view.settings.write == "merge"
        self.blocked: list[str] = []

    def run(self, on_progress: Callable[[int, int], object]) -> None:
        self._open_all(self._own_record())
        join, done = self._join(), 0
        total = join.count()
        for count in self._build(join, join.root_ids()):
            on_progress(done := done + count, total)
        self._carry()
        for _ in range(_CATCHING_UP_ROUNDS):
            if self._build_noted() < PIECE_DOCUMENTS:
                break

        self._open_all(self._record.update(self._make_workers_wait))
        if self._merges:
            self._block_others()
            self._carry()
            for succession in list(self._successors.by_name.values()):
                self._carrier.remove_deleted(succession)
        # A worker notes what it wrote before it lets go of its piece, so those come first.
        owed = self._notes.listed([self._view.name], only_own=False)
        self._build_listed([entry for entry in owed if entry.note.kind is Kind.PIECE])
        self._build_noted()
        self._record.update(self._enter_indexes)

    def _open_all(self, record: Record) -> None:
        for name in (self._view.name, *record.indexes):
            if find_named(self._client, name):
                self._successors.open(name)

    def _make_workers_wait(self, record: Record) -> None:
        self._require_own(record)
        if not record.swapping_since:
            record.swapping_since, record.swaps = time.time(), record.swaps + 1

    def _enter_indexes(self, record: Record) -> None:
        self._require_own(record)
        record.indexes = dict.fromkeys(self._successors.by_name, "") | record.indexes
        record.was_scattered |= self._view.is_scattered

    def _block_others(self) -> None:
        """What they wrote from now on would be lost with the old index. A refusal tells them."""
        names = [name for name, old, _ in self._successors.by_name.values() if old]

        def enter(record: Record) -> None:
            self._require_own(record)
            record.blocked = names

        self.blocked = self._record.update(enter).blocked
        for paths in path_groups(names):
            self._client.request("PUT", f"/{paths}/_block/write")

    def _carry(self) -> None:
        for succession in list(self._successors.by_name.values()) if self._merges else ():
            for ids in self._carrier.carry(succession):
                sum(self._build(self._join(), in_pieces(ids)))

    def _build_noted(self) -> int:
        noted = self._notes.listed([for_rebuild(self._view.name)], only_own=False)
        count = self._build_listed(noted)
        self._own_record()
        self._notes.remove(noted)
        return count

    def _build_listed(self, listed: list[Listed]) -> int:
        ids = (id_ for _, note in self._notes.read(listed) if note for id_ in note.items)
        # One piece at a time, since several can hold one id.
        return sum(self._build(self._join(), in_pieces(ids), threads=1)) if listed else 0

    def _join(self) -> FreshJoin:
        return FreshJoin(self._client, self._view, self._pager)

    def _build(
        self, join: FreshJoin, pieces: Iterable[list[str]], threads: int | None = None
    ) -> Iterator[int]:
        def build(ids: list[str]) -> int:
            record = self._own_record()
            is_scattered = self._view.is_scattered or (self._merges and record.was_scattered)
            for part, built in join.documents(ids):
                publisher = Publisher(self._client, self._view, self._successors, lambda: False)
                own = self._successors.as_record(is_scattered=is_scattered)
                publisher.publish(part, built, join.fields(), own)
                self._require_none_lost(publisher.faults, record)
            return len(ids)

        def build_for_good(ids: list[str]) -> int:
            return self._client.outlasting_lost_creates(partial(build, ids))

        return map_ahead(build_for_good, pieces, threads or self._client.connections + 1)

    def _require_none_lost(self, faults: dict[str, Fault], record: Record) -> None:
        """One that the old indexes lack too gets its dead letter after the swap."""
        if not faults:
            return
        groups = refreshed(self._client, {self._view.name, *record.indexes})
        for hit in find_copies(self._pager, groups, faults, TRAIL_ONLY):
            fault = faults[hit["_id"]]
            self._letters.settle((), {hit["_id"]: fault})
            raise TableError(
                "a document cannot be written to the new index, so the view stays as it was. Its "
                f"dead letter has the reason: {self._letters.location(hit['_id'])}",
                "Correct that, and run the command again",
            )

    def _own_record(self) -> Record:
        self._require_own(record := self._record.read())
        return record

    def _require_own(self, record: Record) -> None:
        if record.successor != self._generation:
            raise OvertakenError
