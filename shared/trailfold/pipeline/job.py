"""One run of the apply job: which stretches of which chunks it reads, and when it stops."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from trailfold.changes.batch import Delivery
from trailfold.changes.change import Change
from trailfold.changes.counts import Counts, counted_on
from trailfold.changes.dead_letter import SEARCH, WAREHOUSE
from trailfold.errors import ReplacedError, TrailfoldError
from trailfold.mapping.interpreter import Block
from trailfold.pipeline.chunk import Chunk, OpenChunk
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.receipts import Standing
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.rounds import Progress, Round, RoundWriter
from trailfold.pipeline.spans import END, SHARED_OUT, WHOLE, Gap, Span
from trailfold.pipeline.tally import Tally

if TYPE_CHECKING:
    from trailfold.pipeline.apply import Applier


class Replay(NamedTuple):
    """Only these changes are applied, only to these targets, and they get no receipts."""

    targets: frozenset[str]
    takes: Callable[[Change], bool]


@dataclass
class Terms:
    """How to go about one run. By default all is applied, however long that takes."""

    resume: bool = False
    """Whether to pass over what has a receipt."""
    apart: bool = False
    """Whether each chunk gets batches of its own, so that it cannot fail for another's fault."""
    deadline: Deadline = field(default_factory=Deadline)
    share: Callable[[Chunk], object] | None = None
    """Gives a part of a large chunk to another worker."""
    admits: Callable[[str, Block], bool] = lambda _location, _first: True
    """Whether to go on with a chunk that starts so."""
    views: bool = False
    """Whether to see to all that the views are owed, and not only for these chunks."""
    replay: Replay | None = None
    on_read: Callable[[int], object] | None = None
    on_views: Callable[[int, int], object] = lambda _done, _total: None


class Job:
    def __init__(self, applier: "Applier", chunks: list[Chunk], terms: Terms) -> None:
        self._chunks = chunks
        self._settings = applier.settings
        self._receipts = applier.receipts
        self._terms = terms
        self._report = ApplyReport()
        self._views = applier.views and applier.views.begin(chunks, terms.deadline, self._report)
        targets = {target.name: target for target in applier.targets}
        if self._views:
            targets[self._views.target.name] = self._views.target
        self._writer = RoundWriter(
            applier.state, list(targets.values()), applier.receipts, self._report, terms.deadline
        )
        self._round = Round(applier.receipts.targets)
        self._tally = Tally(applier.settings.report)
        self._has_advanced = False

    def run(self) -> ApplyReport:
        chunks = self._chunks
        self._report.chunks = len(chunks)
        with self._writer.pool:
            standings = self._announced(chunks)
            for chunk in chunks:
                standing = self._noticed(standings.get(chunk))
                if standing and not standing.gaps and self._terms.resume:
                    self._report.repeats += 1
                elif self._report.left or self._must_stop():
                    self._report.left.append(chunk)
                else:
                    self._try(chunk, standing)
                    if self._terms.apart:
                        self._send_round()
            self._send_round()
            self._writer.finish()
        return self._with_views()

    def write(self, rounds: Iterable[Round]) -> ApplyReport:
        with self._writer.pool:
            for round_ in rounds:
                self._writer.start(round_)
                if self._report.failures:
                    break
            self._writer.finish()
        return self._with_views()

    def _with_views(self) -> ApplyReport:
        replay = self._terms.replay
        if not self._views or (replay and SEARCH not in replay.targets):
            return self._report
        try:
            if not self._writer.outage(frozenset({SEARCH})):
                self._views.catch_up(self._terms.on_views, is_errand=self._terms.views)
        except TrailfoldError as error:
            self._report.view_errors.append(f"the views: {error}")
        return self._report

    def _noticed(self, standing: Standing | None) -> Standing | None:
        """The call that wrote a receipt may have died before it had seen to the views."""
        if self._views and standing and standing.receipts:
            self._views.stir()
        return standing

    def _announced(self, chunks: list[Chunk]) -> dict[Chunk, Standing]:
        """Where the version is known, a repeat costs no read, and its object may be long gone."""
        known = [chunk for chunk in chunks if chunk.etag]
        # Each chunk will ask again, and report the error as its own.
        with suppress(TrailfoldError):
            return dict(zip(known, self._receipts.standings(known), strict=True))
        return {}

    def _try(self, chunk: Chunk, standing: Standing | None) -> None:
        try:
            try:
                self._read(chunk, standing)
            except ReplacedError:
                # Its old version must not share a batch with the new, as if it ran on into it.
                self._send_round()
                self._read(chunk._replace(etag=""), None)
        except TrailfoldError as error:
            self._has_advanced = True
            # What was read before the fault is still written: a repeat does no harm.
            named = chunk.location in error.cause
            self._report.fail(chunk.location, error, "" if named else f"{chunk.location}: ")

    def _read(self, announced: Chunk, standing: Standing | None) -> None:
        with announced.open(self._settings, self._terms.on_read) as opened:
            chunk = opened.chunk
            if chunk.etag != announced.etag and announced.span.end != END:
                # The object was replaced. Its last part starts over, and one is enough.
                return
            if standing is None or chunk.etag != announced.etag:
                [standing] = self._receipts.standings([chunk])
                self._noticed(standing)
            new_to = frozenset(target for gap in standing.unfinished for target in gap.targets)
            self._writer.take_over(chunk, standing)
            if self._terms.replay or (self._terms.resume and standing.gaps):
                standing.require_same_epoch()
            if not self._terms.resume:
                replay = self._terms.replay
                wanted = replay.targets if replay else self._receipts.targets
                standing = Standing([Gap(chunk.span, wanted)], [])
            self._report.repeats += not standing.gaps
            gaps = standing.gaps
            is_shared = any(receipt.span == SHARED_OUT for receipt in standing.receipts)
            if announced.span == WHOLE and [gap.span for gap in gaps] == [WHOLE] and not is_shared:
                chunk = chunk._replace(span=self._own_part(opened))
                gaps = [Gap(chunk.span, gaps[0].targets)]
            for gap in gaps:
                if (reached := self._fill(opened, gap, new_to)) < gap.span.end:
                    self._report.left.append(chunk._replace(span=Span(reached, chunk.span.end)))
                    return

    def _own_part(self, opened: OpenChunk) -> Span:
        """Order does not matter, so other workers can take the rest of a large chunk at once."""
        limits, share = self._settings.functions, self._terms.share
        count = min(limits.max_parts, opened.chunk.size // limits.part_bytes)
        if not share or count < 2:
            return WHOLE
        own, *others = opened.parts(count)
        if others:
            # Or each retry of this call would send them all again.
            self._receipts.write(opened.chunk._replace(span=SHARED_OUT), (), self._receipts.targets)
        for span in reversed(others):
            try:
                share(opened.chunk._replace(span=span))
            except TrailfoldError:
                return Span(0, span.end)
        return own

    def _fill(self, opened: OpenChunk, gap: Gap, new_to: frozenset[str]) -> int:
        """Gives the place from which another call must go on, which may be the gap's end."""
        part = opened.chunk._replace(span=gap.span)
        replay = self._terms.replay
        is_restaged = WAREHOUSE in gap.targets - new_to
        delivery = Delivery.REPLAY if replay else Delivery.REPEAT if is_restaged else Delivery.FIRST
        # A batch takes all that it has of one chunk for an unbroken stretch.
        if (gap.targets, delivery) != (self._round.targets, self._round.delivery) or gap.span.start:
            self._send_round()
            self._round = Round(gap.targets, delivery)
        tables: frozenset[str] = frozenset()
        counts: dict[str, Counts] = {}
        last: list[Change] = []
        for number, block in enumerate(opened.blocks(gap.span)):
            if not (number or self._terms.admits(part.location, block)):
                self._report.deferred += 1
                return gap.span.end
            if outage := self._writer.outage(gap.targets):
                raise outage
            if replay:
                block.changes = list(filter(replay.takes, block.changes))
            self._take(part, block, last)
            tables, last = tables | block.tables, block.changes[-1:]
            if gap.span.start < block.start < gap.span.end and not replay:
                # The block is not claimed, so whoever goes on has the change before the next.
                self._round.progress[part] = Progress(block.start, tables, counts, new_to)
                self._has_advanced = True
                if self._must_stop():
                    return block.start
            if block.start < gap.span.end:
                counts = counted_on(counts, block.changes)
        self._has_advanced = True
        if part.etag and not replay:
            self._round.progress[part] = Progress(gap.span.end, tables, counts, new_to)
        return gap.span.end

    def _take(self, part: Chunk, block: Block, last: list[Change]) -> None:
        self._report.count_read(block)
        self._tally.note(self._report.changes)
        if not block.changes:
            return
        round_ = self._round
        has_enough = round_.changes >= (self._settings.batch_changes or inf)
        # Two rows under one key show only if their commit is in one batch.
        if round_.is_full() or (has_enough and block.changes[0].commit_time != round_.commit_time):
            self._send_round()
        changes = block.changes
        # A flat key change is a delete and an insert at one position, which one batch must hold.
        if not self._round.changes and last and last[0].position == changes[0].position:
            changes = last + changes
        self._writer.intend(self._round, part)
        self._round.fold(part.location, changes, block.size, self._writer.guard)

    def _must_stop(self) -> bool:
        """Every call gets somewhere, so a chain of them ends however short each is."""
        deadline = self._terms.deadline
        unwritten = self._round.changes + self._writer.in_flight.changes
        if not (self._has_advanced and deadline.is_near(unwritten)):
            return False
        # The writing may turn out faster than was feared, and leave time for more.
        self._send_round()
        self._writer.finish()
        return deadline.is_near()

    def _send_round(self) -> None:
        if self._round.batches or self._round.progress or self._round.intents:
            self._writer.start(self._round)
            self._round = Round(self._round.targets, self._round.delivery)
