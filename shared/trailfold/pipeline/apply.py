"""The apply job: decode chunks, fold them, and write each batch to every target."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from trailfold.changes.batch import Batch
from trailfold.changes.change import Change, Table
from trailfold.changes.dead_letter import DeadLetter
from trailfold.config.settings import Settings
from trailfold.errors import ChunkError, OutageError, SettingsError, TrailfoldError
from trailfold.mapping.interpreter import Block
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.dead_letters import store_dead_letters
from trailfold.pipeline.holds import require_not_held
from trailfold.pipeline.image_check import check_images
from trailfold.pipeline.state import open_state
from trailfold.pipeline.tally import Tally
from trailfold.pipeline.trail_reset import ResetGuard
from trailfold.storage.base import Storage

# Folding across chunks spares the targets work. These bound the memory that it takes: one round
# of batches is being written while the next is being filled.
ROUND_BYTES = 32 * 1024 * 1024
ROUND_CHANGES = 100_000


class Target(Protocol):
    name: str

    def write(self, batch: Batch) -> list[DeadLetter]:
        """On return each row is durable or is among the letters. Safe to repeat after a failure."""


@dataclass
class ApplyReport:
    chunks: int = 0
    changes: int = 0
    skipped: int = 0
    tables: set[str] = field(default_factory=set)
    """As the source names them."""
    dead_letters: set[str] = field(default_factory=set)
    """Their names in the state bucket."""
    failures: dict[str, list[str]] = field(default_factory=dict)
    """By location, why a chunk must be applied again. Every other chunk is durable."""

    def fail(self, location: str, message: str) -> None:
        messages = self.failures.setdefault(location, [])
        if message not in messages:
            messages.append(message)

    def count(self, block: Block) -> None:
        self.changes += len(block.changes)
        self.skipped += block.skipped
        self.tables |= block.tables

    def errors(self) -> list[str]:
        return [message for messages in self.failures.values() for message in messages]

    def counts(self) -> dict[str, int]:
        return {
            "chunks": self.chunks,
            "changes": self.changes,
            "skipped": self.skipped,
            "dead_letters": len(self.dead_letters),
            "failed_chunks": len(self.failures),
        }


class Applier:
    """Holds connections, and nothing else between calls: a function keeps one while it is warm."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.state = open_state(settings)
        self._targets = list(_open_targets(settings, self.state))
        if not self._targets:
            raise SettingsError(
                "there is no target",
                "Pass --opensearch or --warehouse, or set opensearch.url or warehouse.path",
            )

    def apply(
        self, chunks: Iterable[Chunk], on_read: Callable[[int], object] | None = None
    ) -> ApplyReport:
        report = ApplyReport()
        guard = ResetGuard(self.state)
        writer = _RoundWriter(self.state, self._targets, guard, report)
        with writer.pool:
            for batches in self._rounds(chunks, guard, report, on_read):
                writer.finish()
                writer.start(batches)
            writer.finish()
        return report

    def _rounds(
        self,
        chunks: Iterable[Chunk],
        guard: ResetGuard,
        report: ApplyReport,
        on_read: Callable[[int], object] | None,
    ) -> Iterator[list[Batch]]:
        batches: dict[str, Batch] = {}
        size = count = 0
        enough = self.settings.batch_changes or ROUND_CHANGES
        tally = Tally(self.settings.report)
        commit_time = None
        for chunk in chunks:
            report.chunks += 1
            location = chunk.location
            try:
                for block in chunk.blocks(self.settings, on_read):
                    report.count(block)
                    tally.note(report.changes)
                    if not block.changes:
                        continue
                    # Two rows under one key show only if their commit is in one batch.
                    if count >= enough and block.changes[0].commit_time != commit_time:
                        yield list(batches.values())
                        batches, size, count = {}, 0, 0
                    _fold(location, block.changes, guard, batches)
                    commit_time = block.changes[-1].commit_time
                    size, count = size + block.size, count + len(block.changes)
                    if size >= ROUND_BYTES or count >= ROUND_CHANGES:
                        yield list(batches.values())
                        batches, size, count = {}, 0, 0
            except TrailfoldError as error:
                # What was read before the fault is still written: a repeat does no harm.
                report.fail(location, str(error))
        if batches:
            yield list(batches.values())


class _RoundWriter:
    """Each lane works through a round on its own, so one target's outage holds up no other."""

    def __init__(
        self, state: Storage, targets: Sequence[Target], guard: ResetGuard, report: ApplyReport
    ) -> None:
        self._state = state
        self._guard = guard
        self._report = report
        self._outages: dict[Callable[[Batch], None], OutageError] = {}
        steps: list[Callable[[Batch], None]] = [partial(self._write, t) for t in targets]
        self._steps = (self._check, *steps)
        self.pool = ThreadPoolExecutor(len(self._steps))
        self._batches: list[Batch] = []
        self._in_flight: list[Future[None]] = []

    def start(self, batches: Sequence[Batch]) -> None:
        self._batches = self._not_held(batches)
        self._in_flight = [self.pool.submit(self._run_lane, s, self._batches) for s in self._steps]

    def finish(self) -> None:
        for lane in self._in_flight:
            lane.result()
        # The chunk whose letter holds a table is unfinished too.
        self._not_held(self._batches)

    def _not_held(self, batches: Sequence[Batch]) -> list[Batch]:
        free = []
        for batch in batches:
            try:
                require_not_held(self._state, batch)
                free.append(batch)
            except TrailfoldError as error:
                self._fail(batch, error)
        return free

    def _fail(self, batch: Batch, failure: TrailfoldError) -> None:
        for location in batch.chunks:
            self._report.fail(location, f"{location}: {batch.table}: {failure}")

    def _run_lane(self, step: Callable[[Batch], None], batches: Sequence[Batch]) -> None:
        for batch in batches:
            # A target that used up its retries is not made to do so again for every batch.
            failure: TrailfoldError | None = self._outages.get(step)
            try:
                if failure is None:
                    step(batch)
            except TrailfoldError as error:
                failure = error
                if isinstance(error, OutageError):
                    self._outages[step] = error
            if failure:
                self._fail(batch, failure)

    def _write(self, target: Target, batch: Batch) -> None:
        self._keep(target.write(batch))

    def _check(self, batch: Batch) -> None:
        self._guard.remember(batch.table)
        self._keep(batch.dead_letters())
        check_images(self._state, batch, self._keep)

    def _keep(self, letters: list[DeadLetter]) -> None:
        self._report.dead_letters.update(store_dead_letters(self._state, letters))


def _open_targets(settings: Settings, state: Storage) -> Iterator[Target]:
    if settings.opensearch.url:
        from trailfold.search.target import SearchTarget

        yield SearchTarget(settings.opensearch)
    if settings.warehouse.wants_stage():
        from trailfold.warehouse.target import StageTarget

        yield StageTarget(state)


def _fold(
    location: str, changes: list[Change], guard: ResetGuard, batches: dict[str, Batch]
) -> None:
    by_table: defaultdict[Table, list[Change]] = defaultdict(list)
    for change in changes:
        by_table[change.table].append(change)
    for table, own in by_table.items():
        try:
            guard.check(table.name, own[0], own[-1])
            if table.name not in batches:
                batches[table.name] = Batch(table)
            batches[table.name].fold(location, table, own)
        except ChunkError as error:
            raise error.at(location) from None
