"""Keeps the state bucket from growing: adds up the slips, and prunes the stage."""

import time
from dataclasses import dataclass, field

from trailfold.changes.dead_letter import SEARCH
from trailfold.changes.position import EVERYWHERE, LOAD_EPOCH, epoch_of
from trailfold.config.settings import Settings
from trailfold.errors import TrailfoldError
from trailfold.pipeline.dead_letters import filed_letters
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.stats import add_up_slips, read_stats
from trailfold.pipeline.suspects import suspects_record
from trailfold.storage.base import Storage
from trailfold.storage.layout import TIMER
from trailfold.storage.shared_record import SharedRecord, Stored
from trailfold.warehouse.buckets import open_external_stage
from trailfold.warehouse.names import target_name
from trailfold.warehouse.prune import prune_stage
from trailfold.warehouse.table_names import claimed_targets

_DAY_SECONDS = 86_400
# Longer than a worker can take between asking whether the stage is open and writing to it.
_PRUNE_EVERY_SECONDS = 3600


@dataclass
class PruneReport:
    files: int = 0
    reasons: list[str] = field(default_factory=list)
    """Why files that are old enough may have stayed."""
    errors: list[str] = field(default_factory=list)


class _Pruning(Stored):
    at: float = 0
    left: list[str] = []
    """The tables that its time did not suffice for."""


def keep_up(settings: Settings, state: Storage, deadline: Deadline) -> list[str]:
    """What is due. Gives the errors."""
    try:
        while add_up_slips(state) and not deadline.is_near():
            pass
        if not settings.warehouse.wants_stage() or deadline.is_near():
            return []
        record, now = SharedRecord(state, f"{TIMER}pruned.json", _Pruning), time.time()

        def take_turn(last: _Pruning) -> list[str]:
            if last.at + _PRUNE_EVERY_SECONDS < now and not last.left:
                last.at, last.left = now, claimed_targets(state)
            taken, last.left = last.left, []
            return taken

        if not (targets := record.update(take_turn)):
            return []
        errors = _prune(settings, state, targets, deadline).errors
        record.update(lambda last: last.left.extend(targets))
        return errors
    except TrailfoldError as error:
        return [str(error)]


def prune_now(settings: Settings, state: Storage) -> PruneReport:
    """Twice, since one pruning closes the stage to old changes and the next deletes the files."""
    while add_up_slips(state):
        pass
    targets = claimed_targets(state) if settings.warehouse.wants_stage() else []
    closed = _prune(settings, state, list(targets), Deadline())
    report = _prune(settings, state, targets, Deadline())
    report.files += closed.files
    return report


def _prune(
    settings: Settings, state: Storage, targets: list[str], deadline: Deadline
) -> PruneReport:
    """Takes from `targets` those that it gets to."""
    report, since = PruneReport(), time.time()
    if unfinished := suspects_record(state).read().chunks:
        since, location = min((suspect.found, at) for at, suspect in unfinished.items())
        report.reasons.append(f"the age of stage files counts from when {location} began to wait")
    before = since - settings.warehouse.keep_days * _DAY_SECONDS
    letters: dict[str, str] = {}
    for filed in filed_letters(state):
        if filed.position and filed.target != SEARCH:
            lowest = letters.get(target := target_name(filed.table), filed.position)
            letters[target] = min(lowest, filed.position)
    unloaded = _awaiting_a_load(settings, state, targets)
    external = open_external_stage(settings)
    while targets and not deadline.is_near():
        if (target := targets.pop(0)) in unloaded:
            report.reasons.append(f"{target} awaits the load that a source of epoch 0 declares")
            continue
        if target in letters:
            report.reasons.append(f"{target} keeps the stage files that follow a dead letter")
        letter = letters.get(target, EVERYWHERE)
        try:
            report.files += prune_stage(state, external, target, before, letter, deadline.is_near)
        except TrailfoldError as error:
            report.errors.append(f"{target}: pruning: {error}")
    return report


def _awaiting_a_load(settings: Settings, state: Storage, targets: list[str]) -> set[str]:
    """It is older than every change, and so needs them all. Once it has begun, its own files
    keep them."""
    if all(source.epoch != LOAD_EPOCH for source in (settings, *settings.sources)):
        return set()
    return set(targets) - {
        target_name(table)
        for table, totals in read_stats(state).items()
        if totals.landmarks and epoch_of(totals.landmarks[0]) == LOAD_EPOCH
    }
