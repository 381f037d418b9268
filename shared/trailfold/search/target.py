"""Writes a batch to its row index, so that order, repeats and crashes cannot matter.

1. Record the batch's deletes and truncates, before touching any row.
2. Join each row with its document, and write it by compare-and-swap.
3. Join in any tombstone that was recorded meanwhile.

Of a writer and a deleter that run side by side, at least one sees the other: the deleter reads
the document after recording, and the writer reads the record after writing.
"""

from collections.abc import Callable, Container, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Protocol, TypeVar
from uuid import uuid4

from trailfold.changes.batch import Batch, Delivery
from trailfold.changes.dead_letter import DeadLetter
from trailfold.changes.position import NOWHERE, Position
from trailfold.changes.state import RowState
from trailfold.changes.values import Image
from trailfold.errors import START_AFRESH, TableError
from trailfold.search.client import Client, Failure, RefusedError
from trailfold.search.documents import decode_row, encode_row
from trailfold.search.index import Index, open_index
from trailfold.search.mappings import TRAIL_MAPPING, map_columns
from trailfold.search.names import TRAIL_FIELD, field_name, index_name
from trailfold.search.rows import FittedRows
from trailfold.search.scan import ids_reaching_below
from trailfold.search.swap import DELETE, swap
from trailfold.search.takeover import take_over
from trailfold.search.tombstones import Mark, Tombstones

_SLICE_ROWS = 2000

V = TypeVar("V")


class Watch(Protocol):
    """The views that hold one table's rows."""

    views: dict[str, str]
    """The digest of each."""
    joined: set[str]
    """The batch's fields that they find rows by."""

    def noting(self, index: Index) -> AbstractContextManager["Noting"]:
        """For the length of one swap."""

    def finish(self, index: Index) -> None:
        """After the batch's last write."""


class Noting(Protocol):
    def see(self, key: str, before: Image, after: Image) -> None:
        """Of a write that is about to be sent. A row that does not exist has no values."""

    def see_repeat(self) -> None: ...

    def record(self) -> None:
        """On return, the documents that these writes affect are durably known."""


class SearchTarget:
    name = "opensearch"

    def __init__(
        self, client: Client, watch_for: Callable[[Batch], Watch | None] = lambda _: None
    ) -> None:
        self.client = client
        self._watch_for = watch_for
        # The first node alone, so that adding one does not make this another cluster.
        self.address = client.address.partition(", ")[0]

    def write(self, batch: Batch) -> list[DeadLetter]:
        with ThreadPoolExecutor(self.client.connections) as pool:
            return _BatchWriter(self.client, pool, batch, self._watch_for(batch)).write()


class _BatchWriter:
    def __init__(
        self, client: Client, pool: ThreadPoolExecutor, batch: Batch, watch: Watch | None
    ) -> None:
        self._client = client
        self._pool = pool
        self._batch = batch
        self._watch = watch
        self._views = watch.views if watch else {}
        self._letters: dict[str, DeadLetter] = {}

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

    def write(self) -> list[DeadLetter]:
        batch = self._batch
        before = self._tombstones.update_mark(self._claim)
        joined = self._watch.joined if self._watch else ()
        rows = FittedRows(batch, partial(map_columns, self._client, self._index), joined)
        known_tombstones = before.newest
        if batch.deletes or batch.truncated:
            before, known_tombstones = self._record_removals()
        # A restored index can be older than the scan that its mark tells of.
        is_swept = before.swept >= before.truncated and batch.delivery is not Delivery.REPLAY
        if batch.truncated and not is_swept:
            self._sweep(before.truncated)

        def write_slice(states: dict[str, RowState]) -> None:
            # A late chunk looks first, or a deleted row would flicker back.
            for key, floor in self._floors(states, known_tombstones, before.truncated).items():
                states[key] = states[key].above(floor)
            self._write_rows(states, rows.misfits)

        self._in_slices(write_slice, rows.states)

        after = self._tombstones.read_mark()
        if after.revision != before.revision:
            self._in_slices(
                lambda states: self._raise_floors(
                    self._floors(states, after.newest, after.truncated)
                ),
                rows.states,
            )
            after = self._tombstones.read_mark()
        if after.views.items() - self._views.items():
            self._tombstones.update_mark(self._drop_untold_views)
        if self._watch:
            self._watch.finish(self._index)
        return list(self._letters.values())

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
        for ids in ids_reaching_below(self._client, self._index.path, truncated):
            self._in_slices(self._raise_floors, dict.fromkeys(ids, truncated))

        def checkpoint(mark: Mark) -> None:
            mark.swept = max(mark.swept, truncated)

        self._tombstones.update_mark(checkpoint)

    def _floors(
        self, states: Mapping[str, RowState], newest_tombstone: Position, truncated: Position
    ) -> dict[str, Position]:
        """The recorded floors that remove something from these states."""
        if max(newest_tombstone, truncated) < self._batch.span[0]:
            return {}
        oldest = {key: state.oldest() for key, state in states.items() if state.values}
        found = self._tombstones.look_up(k for k, at in oldest.items() if at < newest_tombstone)
        floors = ((key, max(found.get(key, NOWHERE), truncated)) for key in oldest)
        return {key: floor for key, floor in floors if floor > oldest[key]}

    def _write_rows(
        self, states: Mapping[str, RowState], misfits: Mapping[str, Mapping[str, str]]
    ) -> None:
        def storable(key: str, stored: RowState | None) -> RowState:
            state = states[key]
            if key in misfits:
                for column, reason in misfits[key].items():
                    if _would_write(state, stored, field_name(column)):
                        self._set_aside(key, reason, column)
                        return RowState.deleted(state.floor)
            return state

        inserted = {k for k, s in states.items() if s.floor and s.values and k not in misfits}
        rejected = self._join_in(list(states), storable, inserted, self._batch.wrong)
        for key, failure in rejected.items():
            # A delete has no values to hold back. It is sent again below, or fails the batch.
            if states[key].values:
                self._set_aside(key, _explain(failure))
        # A rejected insert must not undo the delete before it.
        self._raise_floors({key: states[key].floor for key in rejected if states[key].floor})

    def _raise_floors(self, floors: Mapping[str, Position]) -> None:
        rejected = self._join_in(list(floors), lambda key, _: RowState.deleted(floors[key]))
        for failure in rejected.values():
            raise RefusedError(f"a delete in {self._index.path}", failure)

    def _join_in(
        self,
        keys: list[str],
        state_for: Callable[[str, RowState | None], RowState],
        likely_new: Container[str] = (),
        wrong: Mapping[str, RowState] = {},
    ) -> dict[str, Failure]:
        with self._watch.noting(self._index) if self._watch else nullcontext() as noting:

            def revise(key: str, source: dict[str, Any] | None) -> bytes | None:
                stored = None if source is None else decode_row(source)
                before = dict(stored.values) if stored and noting else {}
                is_mended = stored is not None and key in wrong and stored.discard(wrong[key])
                state = state_for(key, stored)
                written = _joined(state, stored, is_mended)
                if noting is None:
                    return written
                if written is None:
                    noting.see_repeat()
                # A repeated delete also mends a document that a late request has brought back.
                if written is not None or stored is None:
                    noting.see(key, before, (stored or state).values)
                return written

            record = noting.record if noting else lambda: None
            path = self._index.path
            return swap(self._client, path, keys, revise, likely_new, before_write=record)

    def _set_aside(self, key: str, reason: str, column: str | None = None) -> None:
        row = self._batch.rows[key]
        self._letters[key] = self._batch.dead_letter(SearchTarget.name, key, row, reason, column)

    def _in_slices(self, work: Callable[[dict[str, V]], None], items: Mapping[str, V]) -> None:
        """While one slice waits for the server, another is joined and encoded."""
        pairs = list(items.items())
        starts = range(0, len(pairs), _SLICE_ROWS)
        list(self._pool.map(work, (dict(pairs[at : at + _SLICE_ROWS]) for at in starts)))


def _joined(state: RowState, stored: RowState | None, is_changed: bool) -> bytes | None:
    if stored is None:
        return encode_row(state) if state.values else None
    if not (stored.join(state) or is_changed):
        return None
    return encode_row(stored) if stored.values else DELETE


def _would_write(state: RowState, stored: RowState | None, field: str) -> bool:
    """A bad value that something newer has already replaced is no reason for a dead letter."""
    if field not in state.values:
        return False
    if stored is None:
        return True
    return state.position(field) > (
        stored.position(field) if field in stored.values else stored.floor
    )


def _explain(failure: Failure) -> str:
    return (
        f"OpenSearch rejected the row ({failure}): {failure.reason}. "
        "Correct the value, the mapping or the limit, then apply the chunk again"
    )
