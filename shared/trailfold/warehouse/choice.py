"""Which stage files the next MERGE reads."""

from itertools import accumulate
from typing import NamedTuple

from trailfold.changes.position import NOWHERE, Position
from trailfold.errors import START_AFRESH, TableError
from trailfold.storage.base import Storage
from trailfold.warehouse.names import stage_prefix
from trailfold.warehouse.pending import is_replay
from trailfold.warehouse.stage_file import StageFile, listed_stage

# Each is named in the SQL, of which an engine takes only so much.
_MAX_NEW_FILES = 2000


class Choice(NamedTuple):
    start: Position
    files: list[StageFile]
    settles: list[StageFile]
    resumes: Position
    """Where a replay that is over the cap must go on. Until then, its rest has yet to arrive."""
    is_pruned: bool
    """Whether a file that awaits the merge has gone."""


def choose_files(
    state: Storage,
    target: str,
    pending: list[StageFile],
    *,
    max_bytes: int,
    seen: Position,
    from_scratch: bool,
    whole_from: Position,
) -> Choice:
    """`seen` is how far a late change calls for a replay."""
    start = pending[0].first
    is_replayed = from_scratch or start <= seen
    listed = listed_stage(state, target, "" if is_replayed else pending[0].name[:-1])
    sizes = {file: entry.size for file, entry in listed}
    new = [file for file in pending if not is_replay(file.name)]
    # One that was pruned just before its note was written calls for a replay, as a late one does.
    if lost := next((file for file in new if file not in sizes and file.last >= whole_from), None):
        raise TableError(
            f"{state.location(stage_prefix(target) + lost.name)} awaits a merge, and is gone",
            f"Apply its chunk again, or {START_AFRESH}",
        )
    if from_scratch:
        start = min([start, *(max(file.first, whole_from) for file in sizes)])
    old = {f for f in sizes if is_replayed and f.last >= start and f.first <= seen} - {*new}
    wanted = sorted([*old, *new])
    totals = accumulate((sizes.get(file, 0) for file in wanted), initial=0)
    within_cap = sum(total <= max_bytes for total in totals) - 1
    if len(new) > _MAX_NEW_FILES:
        within_cap = min(within_cap, wanted.index(new[_MAX_NEW_FILES]))
    # Whatever their size, or the next piece would start where this one does.
    at_start = sum(file.first <= start for file in wanted)
    files = wanted[: max(within_cap, at_start, 1)]
    rest = wanted[len(files) :]
    settles = sorted({*pending} - {*rest})
    # Even if those have notes: the merge before this one may be about to delete them.
    resumes = rest[0].first if rest and rest[0].first <= seen else NOWHERE
    return Choice(start, files, settles, resumes, not sizes.keys() >= {*new})
