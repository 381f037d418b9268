"""The text of a row's key: one spelling for each key, and one key for each spelling."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256

from trailfold.changes.types import EXACT_NUMBERS, ColumnType, Kind
from trailfold.changes.values import (
    Image,
    MisfitError,
    Value,
    as_number,
    as_text,
    as_time,
    number_text,
)

MAX_KEY_BYTES = 512

# The merge's SQL runs this pattern too, so it keeps to what Python, Java and Rust read alike.
KEY_TIME_PATTERN = (
    "^([0-9]{4}-[0-9]{2}-[0-9]{2})[ :T]([0-9]{2}:[0-9]{2}:[0-9]{2})(?:[.]0+|([.][0-9]*[1-9])0*)?"
    "(Z|[+-][0-9:]+| [^ ]+)?$"
)
match_key_time = re.compile(KEY_TIME_PATTERN).fullmatch

_NULL = "~null"
# Where a column's type is known, text is only a spelling of a value.
_TEXT_PARSERS: dict[Kind, Callable[[str], Value]] = {
    **dict.fromkeys((*EXACT_NUMBERS, Kind.DOUBLE), as_number),
    Kind.TIMESTAMP: lambda text: as_time(text).replace(tzinfo=None).isoformat(" "),
    Kind.DATE: lambda text: as_time(text).isoformat().removesuffix("T00:00:00+00:00"),
}


def key_part(value: Value) -> str:
    """The one spelling of a key column's value, which is not NULL."""
    kind = type(value)
    if kind is str:
        time = match_key_time(value)
        return f"{time[1]} {time[2]}{time[3] or ''}{time[4] or ''}" if time else value
    if kind is int or kind is Decimal or kind is float:
        return number_text(as_number(value))
    return as_text(value)


def key_reader(columns: Sequence[str], types: Mapping[str, ColumnType]) -> Callable[[Image], str]:
    """A function from an image to its key's text. It raises KeyError for a missing column."""
    parsers = {
        column: _TEXT_PARSERS[types[column].kind]
        for column in columns
        if column in types and types[column].kind in _TEXT_PARSERS
    }

    def single(image: Image) -> str:
        value = image[columns[0]]
        if type(value) is int and value.bit_length() < MAX_KEY_BYTES:
            return str(value)
        if value is None:
            return _NULL
        text = key_part(value)
        return _bounded("~" + text if text[:1] in ("", "~") else text)

    def composite(image: Image) -> str:
        return _bounded("_".join([_escaped(image[column]) for column in columns]))

    read = single if len(columns) == 1 else composite

    def typed(image: Image) -> str:
        for column, parse in parsers.items():
            if type(image[column]) is str:
                with suppress(MisfitError):
                    image = {**image, column: parse(image[column])}
        return read(image)

    return typed if parsers else read


def _escaped(value: Value) -> str:
    return _NULL if value is None else key_part(value).replace("~", "~~").replace("_", "~_")


def _bounded(text: str) -> str:
    data = text.encode()
    return text if len(data) <= MAX_KEY_BYTES else "~sha256:" + sha256(data).hexdigest()
