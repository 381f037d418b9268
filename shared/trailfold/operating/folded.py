"""What the chunks, or an export, say that a table must hold. The rows are kept on disk."""

import time
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import NamedTuple

from msgspec.structs import replace

from trailfold.changes.batch import Batch
from trailfold.changes.change import Change, Op, Table
from trailfold.changes.position import EVERYWHERE, LOAD_EPOCH, NOWHERE, Position, epoch_of
from trailfold.changes.state import RowState
from trailfold.changes.values import Image
from trailfold.errors import ChunkError
from trailfold.operating.history import History
from trailfold.operating.spill import Lot, Spill
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.rounds import Round
from trailfold.pipeline.spans import WHOLE
from trailfold.pipeline.trail_reset import ResetGuard


class Row(NamedTuple):
    state: RowState
    key_image: Image
    """Has the key's columns, where the state has no values."""


class Folded:
    def __init__(self, table: Table, spill: Spill, history: History) -> None:
        self.table = table
        self.history = history
        self.columns: dict[str, None] = {}
        self.is_export = False
        """Then it says nothing of other columns."""
        self.has_no_empty_text = False
        """CSV cannot tell that from NULL."""
        self.truncated = NOWHERE
        self.notes: list[str] = []
        self.count_other_chunks: Callable[[], int] = lambda: 0
        """Those that may have changed the table, and were not given. It lists every receipt."""
        self.open_ends: Container[Position] = ()
        """Of the deletes that end a chunk. The next may have the other half of a key change."""
        self.lot: Lot[tuple[Position, Image, Position, dict[str, Position], Image]] = spill.lot()
        self._spill = spill
        self._positions: Lot[list[Position]] = spill.lot()
        self._floors: Lot[bool] = spill.lot()
        self._first, self._last = EVERYWHERE, NOWHERE

    def add(self, batch: Batch) -> None:
        known = batch.described if batch.key else self.table
        batch.claim(SimpleNamespace(table=self.table.name, key=self.table.key), batch.table)
        self.table = replace(known, types={**self.table.types, **batch.types})
        self.columns |= dict.fromkeys(batch.columns)
        self.truncated = max(self.truncated, batch.truncated)
        self._first, self._last = min(self._first, batch.span[0]), max(self._last, batch.span[1])
        deletes = batch.deletes
        self.lot.add(
            (key, (r.floor, r.values, r.base, r.positions, {} if r.values else deletes[key].image))
            for key, r in batch.rows.items()
        )
        self._floors.add((key, bool(row.floor)) for key, row in batch.rows.items())
        for positions in batch.chunks.values():
            self._positions.add([("", positions)])
            self.history.see(positions)

    def rows(self) -> Iterator[tuple[str, Row]]:
        """In the order of their keys, with those that are gone."""
        for key, (first, *others) in self.lot.groups():
            state, image = RowState(*first[:4]), first[4]
            for other in others:
                image = image or other[4]
                state.join(RowState(*other[:4]))
            if state.floor < self.truncated:
                image = image or {c: state.values[c] for c in self.table.key}
                state.join(RowState.deleted(self.truncated))
            yield key, Row(state, image)

    def doubts(self) -> list[str]:
        """The signs that other changes than these have been made to the table."""
        doubts = self.history.doubts(self.truncated)
        if not self.truncated and (count := self._floors.keys_without(True)):
            doubts.append(f"they update {count:,} row(s) whose inserts they lack")
        return doubts

    def has_change(self, position: Position) -> bool:
        """The rows of an initial load can share a position, which then tells nothing."""
        if not self._first <= position <= self._last or epoch_of(position) == LOAD_EPOCH:
            return False
        return position not in self.open_ends and bool(self._each_position.get(position))

    def has_all(self, positions: Iterable[Position]) -> bool:
        return all(self._each_position.get(position) for position in positions)

    @cached_property
    def _each_position(self) -> Lot[None]:
        lot = self._spill.lot()
        lot.add((position, None) for _, positions in self._positions for position in positions)
        return lot


def fold_chunks(
    chunks: Iterable[Chunk],
    applier: Applier,
    begin: Callable[[Table], Folded | None],
    on_read: Callable[[int], object] | None = None,
) -> list[Folded]:
    """`begin` gives None for a table that is not wanted."""
    tables: dict[str, Folded | None] = {}
    guard, began = ResetGuard(applier.state), time.time()
    versions, open_ends = list[Chunk](), set[Position]()

    def keep(round_: Round) -> Round:
        for name, batch in round_.batches.items():
            if name not in tables:
                tables[name] = begin(batch.described)
            if folded := tables[name]:
                folded.add(batch)
        return Round(frozenset())

    round_ = Round(frozenset())
    for chunk in chunks:
        with chunk.open(applier.settings, on_read) as opened:
            versions.append(opened.chunk)
            last: list[Change] = []
            for block in opened.blocks(WHOLE):
                if block.changes:
                    round_.fold(chunk.location, block.changes, block.size, guard)
                    last = block.changes[-1:]
                round_ = keep(round_) if round_.is_full() else round_
            open_ends.update(change.position for change in last if change.op is Op.DELETE)
    keep(round_)
    _require_same_epochs(applier, versions)

    # What has its receipt only since is still in the stage, or has left a landmark.
    others = cache(lambda: applier.receipts.of_others(versions, began))

    def count_others(table: str) -> int:
        sources = (s for s in others() if not s or applier.settings.in_targets(s) == table)
        return sum(map(others().__getitem__, sources))

    chosen = [folded for _, folded in sorted(tables.items()) if folded]
    for folded in chosen:
        folded.open_ends = open_ends
        folded.count_other_chunks = partial(count_others, folded.table.name)
    return chosen


def _require_same_epochs(applier: Applier, versions: list[Chunk]) -> None:
    for version, standing in zip(versions, applier.receipts.standings(versions), strict=True):
        try:
            standing.require_same_epoch()
        except ChunkError as error:
            raise error.at(version.location) from None
