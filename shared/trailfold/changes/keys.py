"""The text of a row's key: one spelling for each key, and one key for each spelling."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from hashlib import sha256

from trailfold.changes.values import Image, Value, as_number, as_text, number_text

MAX_KEY_BYTES = 512

# The merge's SQL runs this pattern too, so it keeps to what Python, Java and Rust read alike.
KEY_TIME_PATTERN = (
    "^([0-9]{4}-[0-9]{2}-[0-9]{2})[ :T]([0-9]{2}:[0-9]{2}:[0-9]{2})(?:[.]0+|([.][0-9]*[1-9])0*)?$"
)
match_key_time = re.compile(KEY_TIME_PATTERN).fullmatch

_NULL = "~null"


def key_part(value: Value) -> str:
    """The one spelling of a key column's value, which is not NULL."""
    kind = type(value)
    if kind is str:
        time = match_key_time(value)
        return f"{time[1]} {time[2]}{time[3] or ''}" if time else value
    if kind is int or kind is Decimal or kind is float:
        return number_text(as_number(value))
    return as_text(value)


def key_reader(columns: Sequence[str]) -> Callable[[Image], str]:
    """A function from an image to its key's text. It raises KeyError for a missing column."""
    first = columns[0]

    def single(image: Image) -> str:
        value = image[first]
        if type(value) is int and value.bit_length() < MAX_KEY_BYTES:
            return str(value)
        if value is None:
            return _NULL
        text = key_part(value)
        return _bounded("~" + text if text[:1] in ("", "~") else text)

    def composite(image: Image) -> str:
        return _bounded("_".join([_escaped(image[column]) for column in columns]))

    return single if len(columns) == 1 else composite


def _escaped(value: Value) -> str:
    return _NULL if value is None else key_part(value).replace("~", "~~").replace("_", "~_")


def _bounded(text: str) -> str:
    data = text.encode()
    return text if len(data) <= MAX_KEY_BYTES else "~sha256:" + sha256(data).hexdigest()
