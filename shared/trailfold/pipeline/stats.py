"""What has been applied to each table, for `status` and to tell whether chunks are all there.

A worker leaves a slip for each stretch of a chunk, named so that a repeat replaces it. Workers so
never wait for each other. Slips are later added into one record for each table.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from urllib.parse import unquote

import msgspec

from trailfold.changes.counts import Counts
from trailfold.changes.dead_letter import WAREHOUSE
from trailfold.changes.position import Position, is_made_up
from trailfold.pipeline.chunk import Chunk, absolute
from trailfold.storage.base import Entry, Storage
from trailfold.storage.layout import STATS
from trailfold.storage.shared_record import SharedRecord, Stored, decode_record, object_name
from trailfold.warehouse.landmarks import keep_landmarks
from trailfold.warehouse.names import target_name

_SLIPS, _TOTALS = f"{STATS}slips/", f"{STATS}tables/"
_SETTLED_SECONDS = 300
_SLIPS_AT_ONCE = 2000
_MAX_LANDMARKS = 1000
_PARALLEL_REQUESTS = 8


class Slip(Stored):
    at: float = 0
    targets: list[str] = []
    tables: dict[str, Counts] = {}


class Totals(Stored):
    """Of one table."""

    counts: dict[str, Counts] = {}
    """By target."""
    applied_at: dict[str, float] = {}
    landmarks: list[Position] = []
    """Where its first and its latest chunks began and ended, and its last load."""
    added: list[str] = []
    """The slips that are in it, and may not have been deleted yet."""
    listed_at: float = 0

    def add(self, table: str, slips: Mapping[str, Slip]) -> None:
        landmarks, added = set(self.landmarks), set(self.added)
        for name, slip in slips.items():
            if name in added:
                continue
            own = slip.tables[table]
            self.added.append(name)
            landmarks |= {own.first, own.last}
            for target in slip.targets:
                self.counts[target] = self.counts.get(target, Counts()) + own
                self.applied_at[target] = max(slip.at, self.applied_at.get(target, 0))
        self.landmarks = sorted(landmarks)


def last_load(landmarks: Iterable[Position]) -> list[Position]:
    return [position for position in landmarks if is_made_up(position)][-1:]


def leave_slip(
    state: Storage, chunk: Chunk, counts: Mapping[str, Counts], targets: Collection[str]
) -> None:
    slip = Slip(at=time.time(), targets=sorted(targets), tables=dict(counts))
    stretch = f"{chunk.etag} {chunk.span.start} {slip.targets} {absolute(chunk.location)}"
    name = sha256(stretch.encode(errors="surrogateescape")).hexdigest()[:24]
    state.write(f"{_SLIPS}{name}.json", msgspec.json.encode(slip))


def read_stats(state: Storage) -> dict[str, Totals]:
    """By table. The slips come first, so that one which is added meanwhile is not missed."""
    slips = _by_table(state, state.entries(_SLIPS))
    stored = (entry.name.removeprefix(_TOTALS) for entry in state.entries(_TOTALS))
    tables = sorted({*slips, *(unquote(name.removesuffix(".json")) for name in stored)})
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        totals = list(pool.map(lambda table: _record(state, table).read(), tables))
    for table, own in zip(tables, totals, strict=True):
        own.add(table, slips.get(table, {}))
    return dict(zip(tables, totals, strict=True))


def add_up_slips(state: Storage) -> bool:
    """Some of those that no worker will replace. True if more of them wait."""
    listed_at, entries = time.time(), list(state.entries(_SLIPS))
    present = {entry.name for entry in entries}
    settled = [entry for entry in entries if entry.modified < listed_at - _SETTLED_SECONDS]
    slips = _by_table(state, settled[:_SLIPS_AT_ONCE])

    def add_up(table: str) -> bool:
        def add(totals: Totals) -> bool:
            # One who listed later may have added these, deleted them and forgotten their names.
            if totals.listed_at > listed_at:
                return False
            totals.listed_at, totals.added = listed_at, [n for n in totals.added if n in present]
            totals.add(table, slips[table])
            if len(marks := totals.landmarks) > _MAX_LANDMARKS:
                if WAREHOUSE in totals.counts:
                    keep_landmarks(state, target_name(table), marks)
                latest = marks[-_MAX_LANDMARKS // 2 :]
                totals.landmarks = sorted({marks[0], *last_load(marks), *latest})
            return True

        return _record(state, table).update(add)

    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        if not all(list(pool.map(add_up, slips))):
            return False
        list(pool.map(state.delete, (entry.name for entry in settled[:_SLIPS_AT_ONCE])))
    return len(settled) > _SLIPS_AT_ONCE


def _by_table(state: Storage, entries: Iterable[Entry]) -> dict[str, dict[str, Slip]]:
    names = [entry.name for entry in entries]
    slips: dict[str, dict[str, Slip]] = {}
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        for name, stored in zip(names, pool.map(state.read, names), strict=True):
            slip = decode_record(stored.data, Slip, state.location(name)) if stored else Slip()
            for table in slip.tables:
                slips.setdefault(table, {})[name] = slip
    return slips


def _record(state: Storage, table: str) -> SharedRecord[Totals]:
    return SharedRecord(state, f"{_TOTALS}{object_name(table)}.json", Totals)
