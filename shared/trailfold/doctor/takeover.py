"""The checks before a cut-over: the chunks, their start, and what the targets already hold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from copy import deepcopy

from trailfold.changes.batch import Batch
from trailfold.changes.change import by_table
from trailfold.changes.position import LOAD_EPOCH, NOWHERE, Position, parse_position, pos_of
from trailfold.config.settings import Settings
from trailfold.config.source import PrefixedSource, Source
from trailfold.doctor.filled_index import check_indexes
from trailfold.doctor.filled_table import check_tables
from trailfold.doctor.finding import Finding, fault
from trailfold.errors import TrailfoldError
from trailfold.formats.detect import read_runs
from trailfold.pipeline.apply import require_a_target
from trailfold.pipeline.chunk import Chunk, source_of
from trailfold.pipeline.spans import WHOLE

_SAMPLE_CHANGES = 1000


def examine_takeover(settings: Settings, chunks: Sequence[Chunk]) -> Iterator[Finding]:
    require_a_target(settings)
    samples = _Samples(settings)
    readable = []
    for chunk in chunks:
        try:
            samples.add(chunk)
            readable.append(chunk)
        except TrailfoldError as error:
            yield fault("chunks", error)
    batches = [samples.batches[name] for name in sorted(samples.batches)]
    if not batches:
        yield Finding("FAIL", "chunks", "none holds a selected table. Pass some that do.")
        return
    names = ", ".join(batch.table for batch in batches)
    yield Finding("ok", "chunks", f"they hold changes to {names}. No other table is checked")
    for batch in batches:
        if not batch.key:
            text = "its only changes are truncates, so its key is not checked."
            yield Finding("note", batch.table, text)

    starts = []
    sourced = [(source_of(chunk.location, settings), chunk) for chunk in readable]
    # Replicat read the first trail. An initial load lies before it, and a re-created trail after.
    epoch = min({source.epoch for source, _ in sourced} - {LOAD_EPOCH}, default=None)
    for source in (settings, *settings.sources):
        own = [chunk for its, chunk in sourced if its is source]
        if own and source.epoch == epoch:
            yield _check_start(settings, source, own, has_log=any(b.is_log for b in batches))
            starts.append(source.start())
    if settings.opensearch.url:
        yield from check_indexes(settings.opensearch, batches)
    if settings.warehouse.wants_stage():
        yield from check_tables(settings, batches, min(starts, default=NOWHERE))


class _Samples:
    """Of each table its first changes, and any later one that shows another column."""

    def __init__(self, settings: Settings) -> None:
        # Changes before the start tell as much of a table as any others.
        self._settings = deepcopy(settings)
        for source in (self._settings, *self._settings.sources):
            source.start_position = None
        self._counts = Counter[str]()
        self.batches: dict[str, Batch] = {}

    def add(self, chunk: Chunk) -> None:
        with chunk.open(self._settings) as opened, closing(opened.blocks(WHOLE)) as blocks:
            for block in blocks:
                for table, changes in by_table(block.changes).items():
                    batch = self.batches.setdefault(table.name, Batch(table))
                    room = max(_SAMPLE_CHANGES - self._counts[table.name], 0)
                    self._counts[table.name] += len(changes)
                    if room:
                        batch.fold(chunk.location, table, changes[:room])
                    for change in changes[room:]:
                        if not change.after.keys() <= batch.columns.keys():
                            batch.fold(chunk.location, table, [change])


def _check_start(
    settings: Settings, source: Source, chunks: Sequence[Chunk], *, has_log: bool
) -> Finding:
    subject = "start_position" + (
        f" of {source.prefix}" if isinstance(source, PrefixedSource) else ""
    )
    remedy = "Set it to Replicat's last checkpoint (docs/cutover.md)."
    if not (start := source.start()):
        if has_log:
            text = "it is not set, so an audit log would get again the changes that Replicat wrote."
            return Finding("FAIL", subject, f"{text} {remedy}")
        text = (
            "it is not set, so changes that Replicat has applied put old values back for a while."
        )
        return Finding("note", subject, f"{text} {remedy}")
    firsts = []
    for chunk in chunks:
        if first := _first_position(chunk, settings):
            if first <= start:
                return Finding("ok", subject, f"the chunks reach back to {pos_of(start)}")
            firsts.append(first)
    if not firsts:
        return Finding("note", subject, "its chunks are empty, so a gap cannot be ruled out.")
    return Finding(
        "FAIL",
        subject,
        f"it is {pos_of(start)}, and the chunks begin at {pos_of(min(firsts))}, so changes between "
        "the two would be lost. Pass the earliest chunks too, or start the File Writer earlier. "
        "If the trail has no change there, raise it.",
    )


def _first_position(chunk: Chunk, settings: Settings) -> Position:
    """Of any record: a heartbeat shows as well as a change where the File Writer began."""
    with chunk.open(settings) as opened:
        for run in read_runs(opened.stream, opened.origin, 0):
            for record in run.records:
                return parse_position(str(record.pos), opened.origin.source.epoch)
    return NOWHERE
