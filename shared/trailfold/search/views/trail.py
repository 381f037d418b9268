"""The `_trail` of a view's document, which tells trailfold's part of it from other programs'."""

from typing import Any

from trailfold.errors import require_format
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.views.enrich import Document

_FORMAT = 1


def new_trail(view: str, digest: str, routing: str | None) -> dict[str, Any]:
    """With an empty digest, the document's next build is written whatever it holds."""
    return {"v": _FORMAT, "view": view, "digest": digest, "routing": routing}


def trail_of(source: Document) -> dict[str, Any]:
    trail: dict[str, Any] = source.get(TRAIL_FIELD) or {}
    if trail:
        require_format(trail.get("v", 0), _FORMAT, f"a document's {TRAIL_FIELD}")
    return trail


def written_by_others(source: Document) -> Document:
    trail = trail_of(source)
    ours = {TRAIL_FIELD, *trail.get("fields", source if trail else ())}
    return {name: value for name, value in source.items() if name not in ours}
