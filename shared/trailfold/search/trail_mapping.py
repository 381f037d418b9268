"""A `_trail` that the server mapped by itself, as when documents were copied without the mapping.

No object can be disabled once it is mapped. It can be closed to new fields, which serves as well
if those that it has take any position.
"""

from trailfold.search.fields import Field

_OWN_PARTS = {"v", "floor", "at", "except"}
_FOR_ANY_TEXT = ("text", "keyword")


def has_only_own_parts(trail: Field) -> bool:
    is_indexed = trail.get("type", "object") == "object" and trail.get("enabled") is not False
    return is_indexed and trail.get("properties", {}).keys() <= _OWN_PARTS


def takes_any_position(trail: Field) -> bool:
    """A position is digits, but too many for a number's field."""
    parts = dict(trail.get("properties", {}))
    version, by_column = parts.pop("v", None), parts.pop("except", {})
    positions = (*parts.values(), *by_column.get("properties", {}).values())
    return (
        (version is None or version.get("type") in ("long", "integer", *_FOR_ANY_TEXT))
        and by_column.get("type", "object") == "object"
        # With a setting of its own, it would not be closed along with the whole.
        and by_column.get("dynamic", "false") == "false"
        and all(map(_takes_any_text, positions))
    )


def closing(trail: Field) -> Field | None:
    """What to add to its mapping, if anything. Left open, it would gain fields for each column."""
    is_open = has_only_own_parts(trail) and trail.get("dynamic") != "false"
    return {"type": "object", "dynamic": False} if is_open else None


def _takes_any_text(field: Field) -> bool:
    subfields = field.get("fields", {}).values()
    return field.get("type") in _FOR_ANY_TEXT and all(map(_takes_any_text, subfields))
