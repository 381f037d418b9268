"""Writes a batch to its row index, so that order, repeats and crashes cannot matter.

1. Record the batch's deletes and truncates, before touching any row.
2. Join each row with its document, and write it by compare-and-swap.
3. Join in any tombstone that was recorded meanwhile.

Of a writer and a deleter that run side by side, at least one sees the other: the deleter reads
the document after recording, and the writer reads the record after writing.

While `trailfold rebuild` fills another index, the mark names it, and each batch goes to both. A
batch during which that changes is written again.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar
from uuid import uuid4

from trailfold.changes.batch import Batch, Delivery
from trailfold.changes.dead_letter import SEARCH, DeadLetter
from trailfold.changes.position import Position
from trailfold.changes.state import RowState
from trailfold.errors import START_AFRESH, TableError, TrailfoldError
from trailfold.search.client import Client
from trailfold.search.index import find_concrete, is_replaced, open_index
from trailfold.search.mappings import TRAIL_MAPPING, map_columns
from trailfold.search.names import TRAIL_FIELD, index_name
from trailfold.search.pages import ShardFailedError
from trailfold.search.row_writer import RowWriter, Watch
from trailfold.search.rows import FittedRows
from trailfold.search.scan import ids_reaching_below
from trailfold.search.takeover import take_over
from trailfold.search.tombstones import Mark, Tombstones

_SLICE_ROWS = 2000

V = TypeVar("V")


class SearchTarget:
    name = SEARCH

    def __init__(
        self, client: Client, watch_for: Callable[[Batch], Watch | None] = lambda _: None
    ) -> None:
        self.client = client
        self._watch_for = watch_for
        # The first node alone, so that adding one does not make this another cluster.
        self.address = client.address.partition(", ")[0]

    def write(self, batch: Batch) -> list[DeadLetter]:
        backoff = self.client.backoff()
        with ThreadPoolExecutor(self.client.connections) as pool:
            while True:
                writer = _BatchWriter(self.client, pool, batch, self._watch_for(batch))
                try:
                    if (letters := writer.write()) is not None:
                        return letters
                except TableError:
                    if not writer.has_lost_an_index():
                        raise
                except ShardFailedError as error:
                    # A swap closes the old index's shards just before it shows as an alias.
                    if not writer.has_successor():
                        raise
                    backoff.wait(error.cause)


class _BatchWriter:
    def __init__(
        self, client: Client, pool: ThreadPoolExecutor, batch: Batch, watch: Watch | None
    ) -> None:
        self._client = client
        self._pool = pool
        self._batch = batch
        self._watch = watch
        self._views = watch.views if watch else {}

        # The lineage ties tombstones to this life of the index. Someone who deletes the index to
        # start afresh must not have new rows removed by old deletes.
        name = index_name(batch.table)
        mappings = {
            "_meta": {"trailfold": {"lineage": uuid4().hex}},
            "properties": {TRAIL_FIELD: TRAIL_MAPPING},
        }
        self._index = open_index(client, name, {"mappings": mappings})
        if self._index.view:
            raise TableError(
                f"the index {name} is that of the view {self._index.view}",
                "Rename the view, or give the table another name with its `target` setting",
            )
        self._tombstones = Tombstones(client, name, self._index.lineage)
        self._live = RowWriter(client, self._index, watch, batch.wrong)
        self._writers = [self._live]

    def write(self) -> list[DeadLetter] | None:
        """None if a rebuild has begun or ended meanwhile."""
        batch = self._batch
        before = claimed = self._tombstones.update_mark(self._claim)
        if before.rebuilt not in ("", self._index.name) and self.has_lost_an_index():
            return None
        self._include(before.successor)
        joined = self._watch.joined if self._watch else ()
        fitted = {
            writer: FittedRows(batch, partial(map_columns, self._client, writer.index), joined)
            for writer in self._writers
        }
        known_tombstones = before.newest
        if batch.deletes or batch.truncated:
            before, known_tombstones = self._record_removals()
        # Or the scan would be noted as done, though it had left out an index.
        if before.indexes() != claimed.indexes():
            return None
        # A restored index can be older than the scan that its mark tells of.
        is_swept = before.swept >= before.truncated and batch.delivery is not Delivery.REPLAY
        if batch.truncated and not is_swept:
            self._sweep(before.truncated)

        for writer, rows in fitted.items():
            self._write_rows(writer, rows, known_tombstones, before.truncated)

        after = self._tombstones.read_mark()
        if after.revision != before.revision:
            for writer, rows in fitted.items():
                self._in_slices(partial(self._check, writer, after), rows.states)
            after = self._tombstones.read_mark()
        if after.views.items() - self._views.items():
            self._tombstones.update_mark(self._drop_untold_views)
        if self._watch:
            self._watch.finish(self._index)
        return self._letters() if after.indexes() == before.indexes() else None

    def has_successor(self) -> bool:
        return len(self._writers) > 1

    def has_lost_an_index(self) -> bool:
        """To a rebuild, which leaves an alias in the place of each index that it removes."""
        with suppress(TrailfoldError):
            return any(is_replaced(self._client, writer.index) for writer in self._writers)
        return False

    def _include(self, successor: str) -> None:
        is_other = successor not in ("", self._index.name)
        if is_other and (index := find_concrete(self._client, successor)):
            # It comes first, so that it never lacks what readers have seen in the other.
            self._writers.insert(0, RowWriter(self._client, index, self._watch, self._batch.wrong))

    def _write_rows(
        self, writer: RowWriter, rows: FittedRows, known_tombstones: Position, truncated: Position
    ) -> None:
        def write_slice(states: dict[str, RowState]) -> None:
            # A late chunk looks first, or a deleted row would flicker back.
            for key, floor in self._floors(states, known_tombstones, truncated).items():
                states[key] = states[key].above(floor)
            writer.write(states, rows.misfits)

        self._in_slices(write_slice, rows.states)

    def _check(self, writer: RowWriter, mark: Mark, states: dict[str, RowState]) -> None:
        writer.raise_floors(self._floors(states, mark.newest, mark.truncated))

    def _letters(self) -> list[DeadLetter]:
        """A row that only the new index refuses stops the rebuild, unless it is too late."""
        set_aside, first = self._live.set_aside, self._writers[0]
        if misfits := first.set_aside.keys() - set_aside.keys():

            def object_to(mark: Mark) -> None:
                if mark.successor == first.index.name and not mark.is_swapping:
                    mark.misfit = first.set_aside[min(misfits)].blamed or "a column"

            mark = self._tombstones.update_mark(object_to)
            if first.index.name == (mark.successor if mark.is_swapping else mark.rebuilt):
                set_aside = first.set_aside | set_aside
        batch = self._batch
        return [
            batch.dead_letter(SearchTarget.name, key, batch.rows[key], reason, column)
            for key, (reason, column, _) in set_aside.items()
        ]

    def _drop_untold_views(self, mark: Mark) -> None:
        """A view that these settings lack, or declare otherwise, must then be filled again."""
        mark.views = {name: d for name, d in mark.views.items() if self._views.get(name) == d}

    def _claim(self, mark: Mark) -> None:
        batch = self._batch
        if self._index.lineage and not mark.table:
            mark.views = dict(self._views)
        self._drop_untold_views(mark)
        if not mark.key:
            mark.id_form = batch.id_form
            if not self._index.lineage:
                mark.began_empty = not take_over(self._client, self._index, batch)
        batch.claim(mark, f"the index {index_name(batch.table)}")
        if batch.key and mark.id_form != batch.id_form:
            raise TableError(
                f"the index was filled with `id` {mark.id_form or 'unset'}, and it is now "
                f"{batch.id_form or 'unset'}, so rows would double",
                f"Set it as it was, or {START_AFRESH}",
            )

    def _record_removals(self) -> tuple[Mark, Position]:
        """Gives the mark as this batch left it, and the newest tombstone that preceded it."""
        floors = {key: delete.floor for key, delete in self._batch.deletes.items()}
        self._in_slices(self._tombstones.record, floors)
        preceding = []

        def announce(mark: Mark) -> None:
            preceding.append(mark.newest)
            mark.newest = max([mark.newest, *floors.values()])
            mark.truncated = max(mark.truncated, self._batch.truncated)
            mark.revision += 1

        return self._tombstones.update_mark(announce), preceding[-1]

    def _sweep(self, truncated: Position) -> None:
        for writer in self._writers:
            for ids in ids_reaching_below(self._client, writer.index.path, truncated):
                self._in_slices(writer.raise_floors, dict.fromkeys(ids, truncated))

        def checkpoint(mark: Mark) -> None:
            mark.swept = max(mark.swept, truncated)

        self._tombstones.update_mark(checkpoint)

    def _floors(
        self, states: Mapping[str, RowState], newest_tombstone: Position, truncated: Position
    ) -> dict[str, Position]:
        if max(newest_tombstone, truncated) < self._batch.span[0]:
            return {}
        return self._tombstones.floors(states, newest_tombstone, truncated)

    def _in_slices(self, work: Callable[[dict[str, V]], None], items: Mapping[str, V]) -> None:
        """While one slice waits for the server, another is joined and encoded."""
        pairs = list(items.items())
        starts = range(0, len(pairs), _SLICE_ROWS)
        list(self._pool.map(work, (dict(pairs[at : at + _SLICE_ROWS]) for at in starts)))
