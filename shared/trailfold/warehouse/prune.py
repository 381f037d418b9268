"""Deletes one table's old stage files, and their copies."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from trailfold.changes.position import EVERYWHERE, Position, is_made_up, just_above
from trailfold.storage.base import Storage
from trailfold.warehouse.external_stage import ExternalStage
from trailfold.warehouse.landmarks import keep_landmarks
from trailfold.warehouse.ledger import ledger_record
from trailfold.warehouse.names import stage_prefix, target_name
from trailfold.warehouse.pending import pending_notes
from trailfold.warehouse.schema import Schema, schema_record
from trailfold.warehouse.stage_file import StageFile, listed_stage

_FILES_AT_ONCE = 200
_PARALLEL_REQUESTS = 8


def prune_stage(
    state: Storage,
    external: ExternalStage | None,
    target: str,
    written_before: float,
    lowest_letter: Position,
    must_stop: Callable[[], bool],
) -> int:
    """Gives the number of files that went. They are those that the pruning before it closed."""
    files = {file: entry.modified for file, entry in listed_stage(state, target)}
    if min(files.values(), default=written_before) >= written_before:
        return 0
    # After the listing: a file that was listed and is not pending now has been merged.
    needed = [
        *(note.first for note in pending_notes(state, target, is_in_doubt=False)),
        *(f.first for f, at in files.items() if at >= written_before or f.last >= lowest_letter),
    ]
    attempts = ledger_record(state, target).read().attempts
    limit = min([EVERYWHERE, *needed, *(a.start for a in attempts.values() if a.start)])
    old = [file for file in files if file.last < limit]

    closed_to = schema_record(state, target).read().kept.open_from
    keep_landmarks(state, target, (file.last for file in old if file.last >= closed_to))

    def close(schema: Schema) -> tuple[str, list[StageFile]]:
        kept = schema.kept
        doomed = [file for file in old if file.last < kept.open_from]
        loads = [file for file in doomed if file.truncated and is_made_up(file.truncated)]
        kept.loaded_to = max([kept.loaded_to, *(just_above(file.last) for file in loads)])
        exported = (just_above(f.last) for f in doomed if is_made_up(f.last) and not f.is_lifted)
        kept.exported_to = max([kept.exported_to, *exported])
        kept.whole_from = max([kept.whole_from, *(just_above(file.last) for file in doomed)])
        kept.open_from = max([kept.whole_from, *(just_above(file.last) for file in old)])
        return schema.table, doomed

    table, doomed = schema_record(state, target).update(close)
    for done in range(0, len(doomed), _FILES_AT_ONCE):
        if done and must_stop():
            return done
        delete_stage_files(state, external, table, doomed[done : done + _FILES_AT_ONCE])
    return len(doomed)


def delete_stage_files(
    state: Storage, external: ExternalStage | None, table: str, files: list[StageFile]
) -> None:
    names, prefix = [file.name for file in files], stage_prefix(target_name(table))
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        # The copies first, since nothing else tells of them.
        if external and names:
            list(pool.map(external.bucket(table).delete, external.copies(table, names)))
        list(pool.map(state.delete, (prefix + name for name in names)))
