"""Rebuilds a row index while workers write it.

1. Create the successor, and name it in the mark. From then on each batch goes to both indexes.
2. Refresh the old one, and join each of its documents into the successor as a worker would, with
   the check of the tombstones after writing.
3. Swap, and only then take the successor out of the mark.

A worker has either written before the refresh, or reads the mark after the successor was named.
A successor is filled by one run alone. What a dead run had written and not yet checked is unknown,
so the next run discards it.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from trailfold.config.table import TableSettings
from trailfold.errors import TableError, TrailfoldError
from trailfold.search.client import Client
from trailfold.search.documents import decode_row
from trailfold.search.fields import Field
from trailfold.search.index import Index, find_concrete, find_named, read_index
from trailfold.search.mappings import extend_mapping, require_whole_source
from trailfold.search.names import column_name, new_generation, stem
from trailfold.search.pages import EVERYTHING, Hit, Pager, refresh
from trailfold.search.rebuild import generations
from trailfold.search.rebuild.columns import Columns
from trailfold.search.rebuild.definitions import Definition, changes, definition_of, from_templates
from trailfold.search.rebuild.fitting import fit_stored
from trailfold.search.rebuild.generations import Outcome, OvertakenError, Succession
from trailfold.search.rebuild.ids import StoredIds
from trailfold.search.rebuild.parallel import map_ahead
from trailfold.search.row_writer import RowWriter
from trailfold.search.tombstones import Mark, Tombstones
from trailfold.search.views.shape import View, find_fields
from trailfold.search.views.tables import RowIndex, find_tables, require_joinable

_SLICE_ROWS = 2000


class TableRebuild:
    def __init__(
        self,
        client: Client,
        rows: RowIndex,
        settings: TableSettings,
        zones: Collection[str],
        views: Sequence[View],
        asked: Definition,
    ) -> None:
        self._client = client
        self._name = rows.name
        self._old = rows.index
        self._views = [view for view in views if view.nodes_of(rows.mark.table)]
        self._asked = asked
        self._tombstones = Tombstones(client, rows.name, rows.index.lineage)
        nodes = (node for view in self._views for node in view.nodes_of(rows.mark.table))
        joined = [column for node in nodes for column in node.join_columns()]
        self._columns = Columns(settings, rows.mark, set(find_fields(joined, rows.index.fields)))
        self._ids = StoredIds(settings, rows.mark, zones)

    def clear_up(self) -> Outcome | int:
        """Ends an earlier run that had made its swap. Otherwise gives how many indexes went."""
        client, successor = self._client, self._tombstones.read_mark().successor
        self._old = read_index(client, quote(self._name, safe=""))
        if successor == self._old.name:
            self._finish(self._old)
            return Outcome(successor)
        left = generations.find_successors(client, self._name, self._old)
        generations.discard(client, left, self._old)
        self._withdraw(successor)
        return len(left)

    def run(self, on_progress: Callable[[int, int], object]) -> Outcome:
        """After `clear_up`."""
        client, old = self._client, self._old
        before = definition_of(client, old)
        asked = from_templates(client, stem(old.name)).under(self._asked)
        # Whatever is asked, the tombstones must go on to hold.
        label = {"_meta": {"trailfold": {"lineage": old.lineage}}}
        definition = self._columns.definition(before, asked).under(Definition(mapping=label))
        name = stem(old.name) + new_generation()
        try:
            new = generations.create(client, name, definition, old)
            require_whole_source(new)
            self._require_views_to_join(new)
            self._tombstones.update_mark(partial(_announce, name))
            self._fill(new, on_progress)
            self._map_late_fields(new, asked)
            changed = list(changes(before, definition_of(client, new)))
            self._tombstones.update_mark(partial(_commit, name))
            generations.swap_in(client, [Succession(self._name, old, new)])
        except TableError as error:
            raise self._given_up(name, error) from None
        self._finish(new)
        return Outcome(name, Pager(client).count(new.path), changed)

    def _require_views_to_join(self, new: Index) -> None:
        for view in self._views:
            tables = find_tables(self._client, view)
            try:
                require_joinable(view, tables)
            except TableError:
                # The remedy can take the rebuilds of two tables.
                continue
            for rows in tables.values():
                rows.index = new if rows.name == self._name else rows.index
            try:
                require_joinable(view, tables)
            except TableError as error:
                cause = f"the view {view.name} could not use the new index: {error.cause}"
                raise TableError(cause, "Correct the type, or the view") from None

    def _fill(self, new: Index, on_progress: Callable[[int, int], object]) -> None:
        pager, path, done = Pager(self._client), self._old.path, 0
        refresh(self._client, path)
        total = pager.count(path)

        def slices() -> Iterator[list[Hit]]:
            for hits, _ in pager.pages(path, EVERYTHING):
                yield from (hits[at : at + _SLICE_ROWS] for at in range(0, len(hits), _SLICE_ROWS))

        for count in map_ahead(partial(self._copy, new), slices(), self._client.connections):
            on_progress(done := done + count, total)

    def _copy(self, new: Index, hits: list[Hit]) -> int:
        states = {hit["_id"]: decode_row(hit["_source"]) for hit in hits}
        images = {id_: state.values for id_, state in states.items()}
        self._ids.require_same(images)
        self._columns.convert(images.values())

        misfits = fit_stored(self._client, self._old, self._latest(new), self._columns, images)
        writer = RowWriter(self._client, new)
        self._client.outlasting_lost_creates(partial(writer.write, states, misfits))
        mark = self._tombstones.read_mark()
        _require_going_on(new.name, mark)
        floors = self._tombstones.floors(states, mark.newest, mark.truncated)
        writer.raise_floors(floors)
        for key, refusal in writer.set_aside.items():
            if key not in floors or states[key].above(floors[key]).values:
                raise _misfit(refusal.blamed)
        return len(hits)

    def _map_late_fields(self, new: Index, asked: Definition) -> None:
        """A slow worker may have mapped a column in the old index, and write it after the swap."""
        wanted = self._columns.definition(definition_of(self._client, self._old), asked).fields

        def lacking(mapping: dict[str, Any]) -> dict[str, Field]:
            return {name: wanted[name] for name in wanted if name not in mapping["properties"]}

        extend_mapping(self._client, self._latest(new), lacking)

    def _latest(self, new: Index) -> Index:
        """Workers, and other slices, may have mapped more columns."""
        if (latest := find_concrete(self._client, new.name)) is None:
            raise OvertakenError
        return latest

    def _given_up(self, name: str, error: TableError) -> TableError:
        """Leaves the old index as it was, and no copy of its values."""
        with suppress(TrailfoldError):
            live, own = (find_named(self._client, n) for n in (self._name, name))
            if own and own.name != name:
                error = OvertakenError()
            elif own and live and live.name == name:
                return error
            elif own:
                generations.discard(self._client, [name], live)
            self._withdraw(name)
        return error

    def _withdraw(self, successor: str) -> None:
        def withdraw(mark: Mark) -> None:
            if mark.successor == successor:
                mark.successor, mark.misfit, mark.is_swapping = "", "", False

        self._tombstones.update_mark(withdraw)

    def _finish(self, new: Index) -> None:
        def finish(mark: Mark) -> None:
            if mark.successor == new.name:
                mark.rebuilt, mark.successor, mark.is_swapping = new.name, "", False

        generations.reveal(self._client, new)
        self._tombstones.update_mark(finish)


def _announce(name: str, mark: Mark) -> None:
    if mark.successor not in ("", name):
        raise OvertakenError
    mark.successor = name


def _commit(name: str, mark: Mark) -> None:
    _require_going_on(name, mark)
    mark.is_swapping = True


def _require_going_on(name: str, mark: Mark) -> None:
    if mark.successor != name:
        raise OvertakenError
    if mark.misfit:
        raise _misfit(mark.misfit)


def _misfit(field: str) -> TableError:
    return TableError(
        f"a row's value of {column_name(field) or 'a column'} does not fit the new mapping, so "
        "the index stays as it was",
        "Correct the type or the value, and run the command again",
    )
