"""What the settings model can tell about itself: its keys, for suggestions and the environment."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeAlias

from msgspec import inspect

from trailfold.config.settings import Settings

Path: TypeAlias = tuple[str, ...]

_ALIKE = 0.6


@cache
def _model() -> inspect.Type:
    return inspect.type_info(Settings)


def branches(kind: inspect.Type) -> tuple[inspect.Type, ...]:
    return kind.types if isinstance(kind, inspect.UnionType) else (kind,)


def leaves(
    kind: inspect.Type | None = None, path: Path = ()
) -> Iterator[tuple[Path, inspect.Type]]:
    """Each setting outside of lists and maps, which count as one setting each."""
    section = branches(kind or _model())[0]
    if isinstance(section, inspect.StructType):
        for field in section.fields:
            yield from leaves(field.type, (*path, field.name))
    elif kind:
        yield path, kind


def closest(typed: str, known: Iterable[str], alike: float = _ALIKE) -> str | None:
    by_plain = {name.lower().replace("_", ""): name for name in known}
    plain = typed.lower().replace("_", "")
    found = get_close_matches(plain, by_plain, 3, alike)
    # People cut a name short more often than they mistype it.
    found.sort(key=lambda name: not name.startswith(plain))
    return by_plain[found[0]] if found else None


def unknown_keys(
    given: Any, kind: inspect.Type | None = None, path: Path = ()
) -> Iterator[tuple[str, str]]:
    """Each key that the model lacks, with what the user probably meant."""
    kind = branches(kind or _model())[0]
    if isinstance(kind, inspect.StructType) and isinstance(given, dict):
        fields = {field.name: field.type for field in kind.fields}
        for key, value in given.items():
            if key in fields:
                yield from unknown_keys(value, fields[key], (*path, key))
            else:
                yield ".".join((*path, key)), _suggestion(path, key, value, fields)
    elif isinstance(kind, inspect.DictType) and isinstance(given, dict):
        for key, value in given.items():
            yield from unknown_keys(value, kind.value_type, (*path, f'"{key}"'))
    elif isinstance(kind, inspect.ListType) and isinstance(given, list):
        for value in given:
            yield from unknown_keys(value, kind.item_type, path)


def _suggestion(path: Path, key: str, value: object, siblings: Iterable[str]) -> str:
    elsewhere = [leaf for leaf, _ in leaves() if leaf[-1] == key]
    similar = closest(key, siblings)
    if len(path) == 2 and path[0] == "tables" and isinstance(value, dict) and key != key.lower():
        return f'Quote the whole name, as in [tables.{path[1][:-1]}.{key}"]'
    if elsewhere and not closest(key, siblings, 0.8):
        sections = (f"under [{'.'.join(p[:-1])}]" if p[1:] else "at the top" for p in elsewhere)
        return f"Put it {' or '.join(sections)}"
    if similar:
        return f"Write `{similar}`, if that is what you meant"
    quoting = ', and quote a name as in [tables."SCHEMA.TABLE"]' if path[:1] == ("tables",) else ""
    return f"Use one of {', '.join(siblings)}{quoting}"
