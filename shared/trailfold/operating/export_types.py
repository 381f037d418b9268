"""CSV has no types. A column gets the one that it has in the targets, or that its values share."""

import re
from collections.abc import Callable, Iterable, Mapping

from trailfold.changes.times import iso_time
from trailfold.changes.types import EXACT_NUMBERS, Kind
from trailfold.changes.values import Image, Value, as_boolean, number_from_text

# A leading zero or plus would be lost, so it makes a column text. Oracle writes 0.5 as .5.
_SPELLINGS = {
    Kind.DECIMAL: re.compile(r"-?(?:(?:0|[1-9]\d*)(?:\.\d+)?|\.\d+)", re.ASCII).fullmatch,
    Kind.BOOLEAN: re.compile("true|false", re.IGNORECASE).fullmatch,
}


def _time(text: str) -> str:
    iso_time(text := text.strip())
    return text


def _number(text: str) -> Value:
    return text if text in ("NaN", "Infinity", "-Infinity") else number_from_text(text.strip())


def _boolean(text: str) -> bool:
    return text == "1" if text in ("0", "1") else as_boolean(text.lower())


READERS: Mapping[Kind | None, Callable[[str], Value]] = {
    **dict.fromkeys((*EXACT_NUMBERS, Kind.DOUBLE), _number),
    Kind.BOOLEAN: _boolean,
    Kind.DATE: _time,
    Kind.TIMESTAMP: _time,
}


def infer_kinds(columns: Iterable[str], runs: Iterable[list[Image]]) -> dict[str, Kind]:
    """Of those that are not text. It reads on for as long as one may not be."""
    possible = {column: set(_SPELLINGS) for column in columns}
    for rows in runs:
        for column, kinds in list(possible.items()):
            values = [value for row in rows if (value := row.get(column)) is not None]
            kinds -= {kind for kind in kinds if not all(map(_SPELLINGS[kind], values))}
            if not kinds:
                del possible[column]
        if not possible:
            break
    return {column: kinds.pop() for column, kinds in possible.items() if len(kinds) == 1}


def remedy_for(kind: Kind | None) -> str:
    spelling = {
        Kind.BOOLEAN: "true or false",
        Kind.DATE: "YYYY-MM-DD",
        Kind.TIMESTAMP: "YYYY-MM-DD HH:MM:SS",
    }.get(kind or Kind.DECIMAL, "digits with a point and no grouping")
    return f"Export it as {spelling}, or say with --null how the file writes NULL"
