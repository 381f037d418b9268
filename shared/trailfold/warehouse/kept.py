"""How far back a table's stage reaches, once old files have been pruned.

A change can be merged only along with all that follow it. So the stage first stops taking older
changes, and deletes their successors only at the next pruning, when none can still be on its way.
"""

from msgspec import Struct

from trailfold.changes.batch import Batch, Delivery
from trailfold.changes.position import NOWHERE, Position, position_text
from trailfold.errors import TableError


class Kept(Struct):
    whole_from: Position = NOWHERE
    """No change from here on has been pruned."""
    open_from: Position = NOWHERE
    """An older change is refused."""
    loaded_to: Position = NOWHERE
    """A load that has been pruned settled all below this. No chunk can stand in for it."""
    exported_to: Position = NOWHERE
    """The newest values from an export, by a load or a repair, that have been pruned."""

    def start_of(self, batch: Batch) -> Position:
        """Where the merge of this batch must start, which may be after its end."""
        start = max(batch.span[0], self.loaded_to)
        if batch.delivery is Delivery.REPEAT:
            return max(start, self.open_from)
        if batch.delivery is not Delivery.REPLAY and start < self.open_from:
            raise too_late(batch.table, start)
        return start


def too_late(table: str, start: Position) -> TableError:
    return TableError(
        f"changes from {position_text(start)} on have come after the stage files that follow them "
        "were pruned, so a merge would put old values back",
        f"Run {replay_command(table, position_text(start))} on the chunks from there on",
    )


def replay_command(table: str, start: str) -> str:
    return f"`trailfold replay PATH --table {table} --target warehouse --from {start}`"
