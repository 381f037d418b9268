"""Rebuilds a view's indexes while workers write the old ones.

1. Name the new generation in the view's record. From then on workers note what they write.
2. Join every document afresh into new indexes, and then those that workers have noted.
3. Have the workers wait, build the last of those, and swap all indexes in one step.

Those steps only see to it that readers never go back in time. That the view ends right follows
from what comes after any change of an index's uuid: the whole view is checked against the rows.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

from trailfold.errors import TableError, TrailfoldError
from trailfold.search.client import Client
from trailfold.search.index import Index, find_concrete, find_named
from trailfold.search.names import generation_of, new_generation, stem
from trailfold.search.pages import Pager
from trailfold.search.rebuild import generations
from trailfold.search.rebuild.definitions import changes, definition_of
from trailfold.search.rebuild.filling import Filling
from trailfold.search.rebuild.generations import Outcome, OvertakenError
from trailfold.search.rebuild.successors import Successors
from trailfold.search.views.copies import path_groups
from trailfold.search.views.fresh import FreshJoin
from trailfold.search.views.indexes import without_values
from trailfold.search.views.letters import Letters
from trailfold.search.views.notes import Notes, for_rebuild
from trailfold.search.views.record import Record, ViewRecord
from trailfold.search.views.shape import View

_WRITE_BLOCK = "index.blocks.write"


class ViewRebuild:
    def __init__(self, client: Client, view: View, notes: Notes, letters: Letters) -> None:
        self._client = client
        self._view = view
        self._notes = notes
        self._letters = letters
        self._record = ViewRecord(client, view.name, notes)

    def clear_up(self) -> Outcome | int:
        """Ends an earlier run that had made its swap. Otherwise gives how many indexes went."""
        record = self._record.read()
        try:
            strays = self._discard_strays()
            if not (generation := record.successor):
                return strays
            home = self._home()
            if home and generation_of(home.name) == generation:
                self._finish(generation)
                return Outcome(home.name)
            return strays + self._give_up(generation, home)
        except TrailfoldError as error:
            raise without_values(error, self._view, record.indexes) from None

    def run(self, on_progress: Callable[[int, int], object]) -> Outcome:
        """After `clear_up`."""
        client, view, generation = self._client, self._view, new_generation()
        if (home := self._home()) is None:
            raise TableError("it has no index yet", "The next `trailfold apply` or tick makes one")
        before = definition_of(client, home)

        def announce(record: Record) -> None:
            if record.successor not in ("", generation):
                raise OvertakenError
            record.successor = generation

        wanted = FreshJoin(client, view, Pager(client)).fields()
        successors = Successors(client, view, self._notes, generation, wanted)
        filling = Filling(client, view, self._notes, self._letters, successors, generation)
        self._record.update(announce)
        try:
            filling.run(on_progress)
            new = successors.open(view.name)
            changed = list(changes(before, definition_of(client, new)))
            generations.swap_in(client, list(successors.by_name.values()))
        except TableError as error:
            cause: TrailfoldError = successors.without_values(error)
            with suppress(TrailfoldError):
                is_own = self._record.read().successor == generation
                cause = cause if is_own else OvertakenError()
                if (home := self._home()) is None or generation_of(home.name) != generation:
                    # The later run's swap must not keep this one from removing its own.
                    self._give_up(generation, home if is_own else None, filling.blocked)
            raise cause from None
        except TrailfoldError as error:
            raise successors.without_values(error) from None
        self._finish(generation)
        groups = path_groups(successors.by_name)
        return Outcome(new.name, sum(map(Pager(client).count, groups)), changed)

    def _home(self) -> Index | None:
        return find_named(self._client, self._view.name)

    def _discard_strays(self) -> int:
        """What a run created after it had been replaced, and did not live to remove."""
        client, view = self._client, self._view
        if (home := self._home()) is None:
            return 0
        starts = {f"{stem(home.name)}.", view.index_prefix} - {""}
        found = {name for start in starts for name in generations.find_generations(client, start)}
        # A run enters the record before it creates an index, so this read comes after the listing.
        record, strays = self._record.read(), []
        for name in sorted(found):
            if generation_of(name) in (record.successor, generation_of(home.name)):
                continue
            index = find_concrete(client, name)
            is_own = index and (index.view == view.name or stem(name) == stem(home.name))
            if index and is_own and generations.is_unused(client, index):
                strays.append(name)
        generations.discard(client, strays, None)
        return len(strays)

    def _give_up(self, generation: str, home: Index | None, blocked: Iterable[str] = ()) -> int:
        """`blocked` is for a run that has been replaced, and so is no longer in the record."""
        left = generations.find_generations(self._client, end=generation)
        generations.discard(self._client, left, home)
        record = self._record.read()
        # Unless the block is that of a later run.
        if record.successor == generation or not record.swapping_since:
            for paths in path_groups({*record.blocked, *blocked}):
                lift = {_WRITE_BLOCK: None}
                self._client.request("PUT", f"/{paths}/_settings", lift, ignore_unavailable="true")
        self._end(generation)
        return len(left)

    def _finish(self, generation: str) -> None:
        for name in generations.find_generations(self._client, end=generation):
            if index := find_named(self._client, name):
                generations.reveal(self._client, index)
        self._end(generation)

    def _end(self, generation: str) -> None:
        def end(record: Record) -> None:
            if record.successor == generation:
                record.successor, record.swapping_since, record.blocked = "", 0, []

        if not self._record.update(end).successor:
            noted = self._notes.listed([for_rebuild(self._view.name)], only_own=False)
            self._notes.remove(noted)
