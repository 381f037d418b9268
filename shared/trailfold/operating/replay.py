"""Applies chunks again to a target that has lost changes, whatever their receipts say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from trailfold.changes.change import Change, by_table
from trailfold.changes.dead_letter import WAREHOUSE
from trailfold.changes.position import (
    EVERYWHERE,
    NOWHERE,
    Position,
    floor_of,
    is_made_up,
    position_text,
)
from trailfold.changes.times import commit_seconds
from trailfold.config.patterns import matches_table
from trailfold.errors import TableError
from trailfold.operating.history import History
from trailfold.operating.known import read_schema
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.job import Replay, Terms
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.spans import WHOLE
from trailfold.pipeline.stats import read_stats
from trailfold.storage.base import Storage
from trailfold.warehouse.buckets import open_external_stage
from trailfold.warehouse.landmarks import kept_landmarks
from trailfold.warehouse.ledger import Ledger, ledger_record
from trailfold.warehouse.names import pending_prefix, target_name
from trailfold.warehouse.pending import is_replay, pending_notes
from trailfold.warehouse.prune import delete_stage_files
from trailfold.warehouse.schema import Schema, schema_record
from trailfold.warehouse.stage_file import listed_stage
from trailfold.warehouse.table_names import claimed_targets


@dataclass
class Scope:
    targets: frozenset[str]
    tables: Sequence[str] = ("*",)
    start: Position = NOWHERE
    since: float | None = None
    """A commit time, in place of `start`."""


@dataclass
class _Stretch:
    """What the chunks have of one table."""

    history: History
    first: Position = EVERYWHERE


def replay(
    applier: Applier,
    chunks: Sequence[Chunk],
    scope: Scope,
    on_read: Callable[[int], object] | None = None,
) -> ApplyReport:
    state = applier.state
    is_wanted = cache(lambda table: any(matches_table(t, table) for t in scope.tables))
    staged = claimed_targets(state) if WAREHOUSE in scope.targets else []
    pruned = {t for t in staged if is_wanted(t) and read_schema(state, t).kept.open_from}
    is_surveyed = bool(pruned) or scope.since is not None
    stretches = _survey(applier, chunks, scope, is_wanted) if is_surveyed else {}
    restaged = {table: own for table, own in stretches.items() if target_name(table) in pruned}
    for table, stretch in restaged.items():
        _require_all_that_was_pruned(state, table, stretch, scope)

    def takes(change: Change) -> bool:
        if not is_wanted(table := change.table.name):
            return False
        if scope.since is None:
            return change.position >= scope.start
        return table in stretches and change.position >= stretches[table].first

    report = applier.apply(chunks, Terms(replay=Replay(scope.targets, takes), on_read=on_read))
    for table, stretch in () if report.failures else restaged.items():
        _reopen(applier, table, stretch, scope)
    return report


def note_made_good(state: Storage, table: str) -> None:
    def note(ledger: Ledger) -> None:
        ledger.made_good = ledger.merges

    ledger_record(state, target_name(table)).update(note)


def _survey(
    applier: Applier, chunks: Sequence[Chunk], scope: Scope, is_wanted: Callable[[str], bool]
) -> dict[str, _Stretch]:
    """Commit times need not rise, so a time stands for the lowest position that has reached it."""
    stats = read_stats(applier.state)
    stretches: dict[str, _Stretch] = {}

    def history(table: str) -> History:
        packed = kept_landmarks(applier.state, target_name(table), scope.start)
        return History(stats.get(table), packed)

    for chunk in chunks:
        with chunk.open(applier.settings) as opened:
            for block in opened.blocks(WHOLE):
                for table, changes in by_table(block.changes).items():
                    if not is_wanted(name := table.name):
                        continue
                    own = stretches.get(name) or _Stretch(history(name))
                    stretches[name] = own
                    own.history.see([change.position for change in changes])
                    for change in changes:
                        if scope.start <= change.position < own.first and (
                            scope.since is None
                            or (commit_seconds(change.commit_time) or 0) >= scope.since
                        ):
                            own.first = change.position
    return {table: own for table, own in stretches.items() if own.first != EVERYWHERE}


def _start(stretch: _Stretch, scope: Scope) -> Position:
    """From here on, the target is to be given every change."""
    return scope.start if scope.since is None else stretch.first


def _require_all_that_was_pruned(
    state: Storage, table: str, stretch: _Stretch, scope: Scope
) -> None:
    """The merge takes the stage for all changes from its start on."""
    kept = read_schema(state, table).kept
    start = max(_start(stretch, scope), kept.loaded_to)
    if start >= kept.whole_from:
        return
    lacking = [at for at in stretch.history.lacking(start) if at < kept.whole_from]
    lacking = [position for position in lacking if not is_made_up(position)]
    if lacking:
        raise TableError(
            f"the chunks lack the change to {table} at {position_text(lacking[0])}, whose stage "
            "file was pruned too, so a merge would put old values back",
            "Give every chunk from the start on, start later with --from, or `trailfold load`",
        )


def _reopen(applier: Applier, table: str, stretch: _Stretch, scope: Scope) -> None:
    state, target = applier.state, target_name(table)
    notes = pending_notes(state, target, is_in_doubt=False)
    staged = {file for file, _ in listed_stage(state, target)}
    # They would outrank a late change that the stage is about to take.
    lifted = [f for f in staged if f.is_lifted and f.first > stretch.first]
    pruned = [
        note
        for note in notes
        if not (note in staged or is_replay(note.name))
        and floor_of(stretch.first) <= note.first <= note.last <= stretch.history.last
    ]
    for file in (*lifted, *pruned):
        state.delete(pending_prefix(target) + file.name)
    delete_stage_files(state, open_external_stage(applier.settings), table, lifted)

    def reopen(schema: Schema) -> bool:
        kept = schema.kept
        start = max(floor_of(stretch.first), kept.loaded_to)
        kept.whole_from, kept.open_from = min(kept.whole_from, start), min(kept.open_from, start)
        return _start(stretch, scope) >= kept.loaded_to

    if schema_record(state, target).update(reopen):
        note_made_good(state, table)
