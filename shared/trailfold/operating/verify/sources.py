"""What the targets are held against."""

import time
from collections.abc import Callable, Mapping, Sequence

from trailfold.changes.change import Table
from trailfold.changes.position import HIGHEST, Position, snapshot_position
from trailfold.config.patterns import matches_table
from trailfold.errors import SettingsError
from trailfold.operating.export import Export, ExportReader
from trailfold.operating.folded import Folded, fold_chunks
from trailfold.operating.history import History
from trailfold.operating.key_spelling import require_known_spelling
from trailfold.operating.known import known_table
from trailfold.operating.spill import Spill
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.stats import Totals


def from_chunks(
    applier: Applier,
    chunks: Sequence[Chunk],
    wanted: Sequence[str],
    stats: Mapping[str, Totals],
    spill: Spill,
    on_read: Callable[[int], object] | None = None,
) -> list[Folded]:
    def begin(table: Table) -> Folded | None:
        if not any(matches_table(pattern, table.name) for pattern in wanted):
            return None
        return Folded(table, spill, History(stats.get(table.name)))

    tables = fold_chunks(chunks, applier, begin, on_read)
    for pattern in wanted:
        if not any(matches_table(pattern, folded.table.name) for folded in tables):
            which = "any table that is selected" if pattern == "*" else pattern
            raise SettingsError(
                f"the chunks hold no change to {which}", "Check the paths and names"
            )
    return tables


def from_export(
    applier: Applier,
    export: Export,
    as_of: Position | None,
    stats: Mapping[str, Totals],
    spill: Spill,
    *,
    is_for_repair: bool = False,
) -> Folded:
    """With no position, it is taken to be newer than every change."""
    known = known_table(applier.settings, applier.state, export.table, list(stats))
    reader = ExportReader(export, applier.settings, known)
    position = snapshot_position(as_of or HIGHEST, time.time())
    folded = reader.fold(position, spill, History(stats.get(known.table)))
    if is_for_repair:
        reader.require_whole_table(folded)
        require_known_spelling(applier.settings, applier.state, folded)
    elif lacking := reader.lacking_columns(folded):
        folded.notes.append(f"the export lacks {', '.join(lacking)}, which was not compared")
    return folded
