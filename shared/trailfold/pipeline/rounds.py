"""A round: the batches that are written together, and the receipts that follow them."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from trailfold.changes.batch import Batch, Delivery
from trailfold.changes.change import Change, by_table
from trailfold.changes.counts import Counts
from trailfold.changes.dead_letter import ALL_TARGETS, SEARCH, DeadLetter
from trailfold.errors import OutageError, PausedError, TrailfoldError
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.dead_letters import store_dead_letters
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.holds import require_not_held
from trailfold.pipeline.image_check import check_images
from trailfold.pipeline.pauses import Pauses, pauses_record
from trailfold.pipeline.receipts import Receipts, Standing
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.spans import WHOLE, Span
from trailfold.pipeline.stats import leave_slip
from trailfold.pipeline.trail_reset import ResetGuard
from trailfold.storage.base import Storage

if TYPE_CHECKING:
    from trailfold.search.target import SearchTarget

# Folding across chunks spares the targets work. These bound the memory that it takes: one round
# of batches is being written while the next is being filled.
ROUND_BYTES = 32 * 1024 * 1024
ROUND_CHANGES = 100_000
# However few bytes a value has in the file, it takes about 140 on its way to both targets. Its row
# takes as much as two more.
ROUND_VALUES = 650_000

_PARALLEL_REQUESTS = 8


class Target(Protocol):
    name: str
    address: str
    """Another address is another target, which old receipts do not count for."""

    def write(self, batch: Batch) -> list[DeadLetter]:
        """On return each row is durable or is among the letters. Safe to repeat after a failure."""


class Progress(NamedTuple):
    end: int
    """All before this is in the round, or in earlier ones."""
    tables: frozenset[str]
    counts: Mapping[str, Counts]
    """By table, of the changes before `end`."""
    new_to: frozenset[str]
    """The targets that have not counted them before."""


@dataclass
class Round:
    targets: frozenset[str]
    delivery: Delivery = Delivery.FIRST
    batches: dict[str, Batch] = field(default_factory=dict)
    progress: dict[Chunk, Progress] = field(default_factory=dict)
    intents: dict[Chunk, Future[str]] = field(default_factory=dict)
    size: int = 0
    changes: int = 0
    values: int = 0
    commit_time: object = None
    """That of the last change."""

    def is_full(self) -> bool:
        return (
            self.size >= ROUND_BYTES or self.changes >= ROUND_CHANGES or self.values >= ROUND_VALUES
        )

    def fold(self, location: str, changes: list[Change], size: int, guard: ResetGuard) -> None:
        for table, own in by_table(changes).items():
            guard.check(table.name, own[0], own[-1])
            batch = self.batches.get(table.name) or Batch(table)
            batch.delivery = self.delivery
            batch.fold(location, table, own)
            self.batches[table.name] = batch
        self.size, self.changes = self.size + size, self.changes + len(changes)
        self.values += sum([len(change.after or change.before) + 2 for change in changes])
        self.commit_time = changes[-1].commit_time


class RoundWriter:
    """Each lane works through a round on its own, so one target's outage holds up no other."""

    def __init__(
        self,
        state: Storage,
        targets: Sequence[Target],
        receipts: Receipts,
        report: ApplyReport,
        deadline: Deadline,
    ) -> None:
        self._state = state
        self._receipts = receipts
        self._report = report
        self._deadline = deadline
        self.guard = ResetGuard(state)
        self._lanes: Mapping[str, Callable[[Batch], None]] = {
            ALL_TARGETS: self._check,
            **{target.name: partial(self._write, target) for target in targets},
        }
        self._outages: dict[str, OutageError] = {}
        self._failed_lanes: defaultdict[str, set[str]] = defaultdict(set)
        """By location. They get no more receipts for it."""
        self._failed_tables: set[str] = set()
        self._in_parts: set[str] = set()
        self._in_doubt: set[str] = set()
        """The locations of this round whose write to OpenSearch failed, or may still land."""
        self._pauses: Pauses | None = None
        """As they were when this round was about to be written."""
        self.pool = ThreadPoolExecutor(_PARALLEL_REQUESTS)
        self.in_flight = Round(frozenset())
        self._running: list[Future[float]] = []

    def take_over(self, chunk: Chunk, standing: Standing) -> None:
        """What failed workers left of a chunk is tidied once it is finished."""
        self._receipts.drop_idle_intents(chunk, standing)
        if standing.due:
            self._in_parts.add(chunk.location)

    def intend(self, round_: Round, part: Chunk) -> None:
        """The intent is written while the round fills."""
        if SEARCH in round_.targets and part.etag and part not in round_.intents:
            round_.intents[part] = self.pool.submit(self._receipts.intend, part)

    def start(self, round_: Round) -> None:
        self.finish()
        self.in_flight = round_
        batches = self._not_held()
        lanes = (ALL_TARGETS, *round_.targets) if batches else ()
        self._running = [self.pool.submit(self._run_lane, lane, batches) for lane in lanes]

    def finish(self) -> None:
        round_ = self.in_flight
        if self._running:
            self._deadline.note_round(round_.changes, max(r.result() for r in self._running))
            # The chunk whose letter holds a table is unfinished too.
            for batch in self._not_held():
                if batch.table not in self._failed_tables:
                    self._report.count_written(batch)
        ended = [self.pool.submit(self._end_intent, part) for part in round_.intents]
        list(self.pool.map(partial(self._write_receipt, ended), round_.progress))
        for future in ended:
            future.result()
        self._in_doubt = set()
        self.in_flight, self._running, self._failed_tables = Round(frozenset()), [], set()
        self._pauses = None if round_.batches else self._pauses

    def outage(self, targets: frozenset[str]) -> OutageError | None:
        """If all of these are down or paused."""
        if targets == {SEARCH} and (pause := self._read_pauses().holding(SEARCH)):
            return pause.error()
        return self._outages[min(targets)] if self._outages.keys() >= targets else None

    def _read_pauses(self) -> Pauses:
        self._pauses = pauses = self._pauses or pauses_record(self._state).read()
        return pauses

    def _end_intent(self, part: Chunk) -> None:
        # One that stays only has its span applied once more.
        with suppress(TrailfoldError):
            name = self.in_flight.intents[part].result()
            if part.location not in self._in_doubt:
                self._state.delete(name)

    def _write_receipt(self, intents_ended: Sequence[Future[None]], chunk: Chunk) -> None:
        end, tables, counts, new_to = self.in_flight.progress[chunk]
        failed = self._failed_lanes[chunk.location]
        targets = self.in_flight.targets - failed
        if ALL_TARGETS in failed or not targets or end <= chunk.span.start:
            return
        done = chunk._replace(span=Span(chunk.span.start, end))
        try:
            if counts and targets & new_to:
                leave_slip(self._state, chunk, counts, targets & new_to)
            self._receipts.write(done, tables, targets)
            if done.span != WHOLE:
                self._in_parts.add(chunk.location)
            if end == chunk.span.end and chunk.location in self._in_parts:
                for future in intents_ended:
                    future.result()
                self._receipts.consolidate(chunk)
        except TrailfoldError as error:
            self._report.fail(chunk.location, error, f"{chunk.location}: ")

    def _not_held(self) -> list[Batch]:
        free = []
        for batch in self.in_flight.batches.values():
            try:
                require_not_held(self._state, batch)
                free.append(batch)
            except TrailfoldError as error:
                self._fail(ALL_TARGETS, batch, error)
        return free

    def _fail(self, lane: str, batch: Batch, failure: TrailfoldError) -> None:
        self._failed_tables.add(batch.table)
        for location in batch.chunks:
            self._failed_lanes[location].add(lane)
            self._report.fail(location, failure, f"{location}: {batch.table}: ")

    def _run_lane(self, lane: str, batches: Sequence[Batch]) -> float:
        """Gives the seconds that it took."""
        started = time.monotonic()
        for batch in batches:
            # A target that used up its retries is not made to do so again for every batch.
            failure: TrailfoldError | None = self._outages.get(lane)
            try:
                if failure is None:
                    self._lanes[lane](batch)
            except TrailfoldError as error:
                failure = error
                if isinstance(error, OutageError) and not isinstance(error, PausedError):
                    self._outages[lane] = error
            if failure:
                self._fail(lane, batch, failure)
        return time.monotonic() - started

    def _write(self, target: Target, batch: Batch) -> None:
        # The stage goes on filling in a pause, which holds its merge.
        write = partial(self._write_rows, target) if target.name == SEARCH else target.write
        self._keep(write(batch))

    def _write_rows(self, target: Target, batch: Batch) -> list[DeadLetter]:
        if pause := self._read_pauses().holding(SEARCH, batch.table):
            raise pause.error()
        for intent in self.in_flight.intents.values():
            intent.result()
        client = cast("SearchTarget", target).client
        lost = client.lost_creates
        try:
            # A command cannot count on a sweep to act on its intents.
            if self._deadline.is_endless():
                return client.outlasting_lost_creates(partial(target.write, batch))
            letters = target.write(batch)
        except BaseException:
            self._in_doubt.update(batch.chunks)
            raise
        if client.lost_creates != lost:
            self._in_doubt.update(batch.chunks)
        return letters

    def _check(self, batch: Batch) -> None:
        self.guard.remember(batch.table)
        self._keep(batch.dead_letters())
        if batch.delivery is not Delivery.REPAIR:
            check_images(self._state, batch, self._keep)

    def _keep(self, letters: list[DeadLetter]) -> None:
        self._report.dead_letters.update(store_dead_letters(self._state, letters))
