"""Names as people type them in the settings: in any letter case, with `*` and `?` as wildcards.

In double quotes, the letter case counts.
"""

import re
from collections.abc import Iterable, Mapping
from fnmatch import translate
from functools import lru_cache
from itertools import zip_longest
from typing import TypeVar

T = TypeVar("T")

_PART = r'"[^"]+"|[^.",]+'
TABLE_PATTERN = re.compile(rf"(?:(?:{_PART})\.){{0,2}}(?:{_PART})")


def name_parts(pattern: str) -> list[str]:
    return re.findall(_PART, pattern)


def unquoted(pattern: str) -> str:
    return pattern[1:-1] if _is_quoted(pattern) else pattern


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def matches(pattern: str, name: str) -> bool:
    """For a column, or one part of a table's name."""
    return _compiled(pattern).match(name) is not None


def may_match_table(pattern: str, table: str) -> bool:
    """Compares the parts that both have: a File Writer often leaves the catalog out."""
    return all(map(matches, reversed(name_parts(pattern)), reversed(table.split("."))))


def matches_table(pattern: str, table: str) -> bool:
    """`HR.*` says nothing about a table that is only called ORDERS."""
    parts, shared = list(map(unquoted, name_parts(pattern))), table.count(".") + 1
    is_blind = set(parts[-shared:]) == {"*"} and set(parts) != {"*"}
    return not is_blind and may_match_table(pattern, table)


def may_overlap(one: str, other: str) -> bool:
    """Whether some table may match both. Two parts with wildcards are taken to."""
    return all(
        matches(a, unquoted(b)) or matches(b, unquoted(a)) or (has_wildcard(a) and has_wildcard(b))
        for a, b in zip(reversed(name_parts(one)), reversed(name_parts(other)), strict=False)
    )


def closest_last(patterns: Iterable[str], name: str) -> list[str]:
    """Patterns that match `name`, from the most general to the one that spells it out."""

    def closeness(pattern: str) -> tuple[bool, int, bool]:
        literal = re.sub(r'[*?"]', "", pattern)
        return not has_wildcard(pattern), len(literal), literal == name

    return sorted(patterns, key=closeness)


def look_up(by_pattern: Mapping[str, T], column: str) -> T | None:
    found = [pattern for pattern in by_pattern if matches(pattern, column)]
    return by_pattern[closest_last(found, column)[-1]] if found else None


def renamed_table(target: str, table: str) -> str:
    """As in a MAP's TARGET, each `*` stands for the whole of that part of the source's name."""
    own = table.split(".")[::-1]
    parts = [
        unquoted(part).replace("*", "".join(own[depth : depth + 1]))
        for depth, part in enumerate(reversed(name_parts(target)))
    ]
    return ".".join(part for part in reversed(parts) if part)


def before_renaming(pattern: str, target: str, table: str) -> str:
    """What `renamed_table` was given, if it gave `table`. Parts that it lost are the pattern's."""
    own, new = ([unquoted(part) for part in name_parts(name)[::-1]] for name in (pattern, target))
    # A pattern with no schema stands for every schema.
    own += ["*"] * (2 - len(own))
    parts = []
    for old, form, part in zip_longest(own, new, table.split(".")[::-1], fillvalue=""):
        if stars := form.count("*"):
            start, length = form.index("*"), (len(part) - len(form)) // stars + 1
            parts.append(part[start : start + length])
        else:
            parts.append(old)
    return ".".join(part for part in reversed(parts) if part)


def _is_quoted(pattern: str) -> bool:
    return len(pattern) > 2 and pattern[0] == pattern[-1] == '"'


@lru_cache(maxsize=16_384)
def _compiled(pattern: str) -> re.Pattern[str]:
    flags = re.NOFLAG if _is_quoted(pattern) else re.IGNORECASE
    return re.compile(translate(unquoted(pattern).replace("[", "[[]")), flags)
