"""A row's state as a document: the columns, and `_trail` for the floor and the positions."""

from typing import Any

from trailfold.changes.position import BEFORE_TRAILFOLD, NOWHERE
from trailfold.changes.state import RowState
from trailfold.changes.values import encode_json
from trailfold.errors import require_format
from trailfold.search.names import TRAIL_FIELD

_FORMAT = 1


def encode_row(state: RowState) -> bytes:
    trail: dict[str, Any] = {"v": _FORMAT, "floor": state.floor, "at": state.base}
    if state.positions:
        trail["except"] = state.positions
    return encode_json({**state.values, TRAIL_FIELD: trail})


def decode_row(source: dict[str, Any]) -> RowState:
    """Takes `source` over."""
    trail = source.pop(TRAIL_FIELD, None)
    if trail is None:
        return RowState(NOWHERE, source, BEFORE_TRAILFOLD, {})
    require_format(trail.get("v"), _FORMAT, f"a document's {TRAIL_FIELD}")
    return RowState(trail["floor"], source, trail["at"], trail.get("except", {}))
