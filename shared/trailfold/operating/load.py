"""Makes a table what an export says it was at one position, and keeps all later changes.

The rows are inserts just after that position. The truncate that precedes them is written last, so
that readers never miss a row which stays.
"""

import time
from dataclasses import dataclass

from trailfold.changes.change import Change, Op
from trailfold.changes.counts import Counts
from trailfold.changes.dead_letter import SEARCH, WAREHOUSE
from trailfold.changes.position import (
    Position,
    floor_of,
    is_made_up,
    position_text,
    snapshot_position,
)
from trailfold.changes.state import RowState
from trailfold.errors import START_AFRESH, TableError
from trailfold.operating.export import Export, ExportReader
from trailfold.operating.history import History
from trailfold.operating.key_spelling import require_known_spelling
from trailfold.operating.known import known_table, read_schema
from trailfold.operating.replay import note_made_good
from trailfold.operating.spill import spilling
from trailfold.operating.writing import Write, in_rounds
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.pauses import pauses_record
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.rounds import Round
from trailfold.pipeline.stats import leave_slip, read_stats
from trailfold.pipeline.trail_reset import ResetGuard
from trailfold.storage.base import Storage
from trailfold.warehouse.names import pending_prefix, target_name
from trailfold.warehouse.pending import pending_notes


@dataclass
class LoadReport:
    table: str
    rows: int
    written: ApplyReport


def load(applier: Applier, export: Export, as_of: Position, targets: frozenset[str]) -> LoadReport:
    settings, state = applier.settings, applier.state
    stats = read_stats(state)
    known = known_table(settings, state, export.table, list(stats))
    position = snapshot_position(as_of, time.time())
    if WAREHOUSE in targets and position < (
        since := read_schema(state, known.table).kept.open_from
    ):
        raise TableError(
            f"the stage files of {known.table} before {position_text(since)} have been pruned, so "
            "the changes that follow this export would be lost",
            "Take a newer export",
        )
    if known.truncated > position and is_made_up(known.truncated):
        raise TableError(
            f"{known.table} was loaded as of {position_text(known.truncated)}, so an export as of "
            f"{position_text(position)} would change nothing",
            f"Take a newer export. If that position was wrong, {START_AFRESH}",
        )
    if SEARCH in targets and (pause := pauses_record(state).read().holding(SEARCH, known.table)):
        raise TableError(str(pause), "Run `trailfold resume`, and then the load")
    reader = ExportReader(export, settings, known)
    origin = export.files[0].location
    with spilling() as spill:
        folded = reader.fold(position, spill, History(None))
        reader.require_whole_table(folded)
        require_known_spelling(settings, state, folded)
        rows = (Write(origin, key, RowState(*row[:-1])) for key, row in folded.lot)
        written = applier.write(in_rounds(folded.table, rows, targets))
    if not written.failures:
        last = Round(targets)
        truncate = Change(folded.table, Op.TRUNCATE, position, None, {}, {})
        last.fold(origin, [truncate], 0, ResetGuard(state))
        written.add(applier.write([last]))
    if not written.failures:
        counts = Counts(inserts=folded.lot.size, first=position, last=position)
        leave_slip(state, export.files[0], {known.table: counts}, targets)
        if WAREHOUSE in targets:
            _withdraw_superseded(state, known.table, position)
            note_made_good(state, known.table)
    return LoadReport(known.table, folded.lot.size, written)


def _withdraw_superseded(state: Storage, table: str, loaded: Position) -> None:
    """Changes that came too late for the stage would go on holding the merge."""
    whole_from, target = read_schema(state, table).kept.whole_from, target_name(table)
    for note in pending_notes(state, target, is_in_doubt=False):
        if note.first < whole_from and note.last < floor_of(loaded):
            state.delete(pending_prefix(target) + note.name)
