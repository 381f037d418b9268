"""A row that a target cannot be given, kept with all that is needed to try again."""

from msgspec import Struct

from trailfold.changes.state import RowState

SEARCH, WAREHOUSE, VIEW, ALL_TARGETS = "opensearch", "warehouse", "view", "all"


class DeadLetter(Struct, kw_only=True):
    format: int = 1
    target: str
    table: str
    key: str | None
    chunk: str
    epoch: int
    position: str
    """As GoldenGate spells it, so that it can be looked up in the chunk."""
    reason: str
    row: RowState | None
    """The row's folded state. None when the row was written and only lacks columns."""
    other_chunks: list[str] = []
    """Those whose changes to the row are held back along with the one at fault."""
    source: str = ""
    """The table's name at the source, by which its settings go."""
    key_columns: tuple[str, ...] = ()
    id_form: str = ""
