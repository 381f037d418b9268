"""Holds a table whose settings say that a dead letter stops it. The letters are the hold."""

from trailfold.changes.batch import Batch
from trailfold.errors import TableError
from trailfold.pipeline.dead_letters import letters_prefix
from trailfold.storage.base import Storage


def require_not_held(state: Storage, batch: Batch) -> None:
    prefix = letters_prefix(batch.table)
    if batch.holds and next(state.entries(prefix), None):
        raise TableError(
            f"the table is held by the dead letters in {state.location(prefix)}",
            "Fix their cause and run `trailfold dead-letters replay`, or `discard` them. Then "
            "apply the chunk again",
        )
