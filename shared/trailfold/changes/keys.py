"""The text of a row's key: one spelling for each key, and one key for each spelling."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256

from trailfold.changes.change import Table
from trailfold.changes.id_form import NULL_TEXT, IdForm
from trailfold.changes.times import as_time
from trailfold.changes.types import EXACT_NUMBERS, STRING, ColumnType, Kind
from trailfold.changes.values import (
    Image,
    MisfitError,
    Value,
    as_number,
    as_text,
    number_text,
)

MAX_KEY_BYTES = 512
_EXACT_DOUBLES = 2**53

# The merge's SQL runs this pattern too, so it keeps to what Python, Java and Rust read alike.
KEY_TIME_PATTERN = (
    "^([0-9]{4}-[0-9]{2}-[0-9]{2})[ :T]([0-9]{2}:[0-9]{2}:[0-9]{2})(?:[.]0+|([.][0-9]*[1-9])0*)?"
    "(Z|[+-][0-9:]+| [^ ]+)?$"
)
match_key_time = re.compile(KEY_TIME_PATTERN).fullmatch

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
    if kind is float and abs(value) >= _EXACT_DOUBLES:
        raise MisfitError(
            "is a double too large to differ from its neighbours. Have the File Writer write "
            "decimals (format.enableDecimalLogicalType) or json"
        )
    if kind is int or kind is Decimal or kind is float:
        return number_text(as_number(value))
    return as_text(value)


def key_reader(table: Table) -> Callable[[Image], str]:
    """A function from an image to its key's text.

    It raises KeyError for a missing column, and MisfitError for a key that cannot be told
    from another.
    """
    types = {c: table.declared_type(c) or table.types.get(c) for c in table.key}
    spellers = {c: key_speller(column_type) for c, column_type in types.items()}
    if table.id_form:
        return _formed(IdForm(table.id_form), spellers)
    if len(spellers) != 1:
        return lambda image: _bounded(
            "_".join([_escaped(image[c], s) for c, s in spellers.items()])
        )
    [(column, spell)] = spellers.items()

    def single(image: Image) -> str:
        value = image[column]
        if type(value) is int and value.bit_length() < MAX_KEY_BYTES:
            return str(value)
        if value is None:
            return NULL_TEXT
        text = spell(value)
        return _bounded("~" + text if text[:1] in ("", "~") else text)

    return single


def text_key_part(value: Value) -> str:
    """Text stays as it is. A number in a text key needs its one spelling, to match itself."""
    return value if isinstance(value, str) else key_part(value)


def key_speller(column_type: ColumnType | None) -> Callable[[Value], str]:
    if column_type == STRING:
        return text_key_part
    if column_type is None or (parse := _TEXT_PARSERS.get(column_type.kind)) is None:
        return key_part

    def spell(value: Value) -> str:
        with suppress(MisfitError):
            value = parse(value) if type(value) is str else value
        return key_part(value)

    return spell


def _formed(form: IdForm, spellers: Mapping[str, Callable[[Value], str]]) -> Callable[[Image], str]:
    def part(column: str, value: Value) -> tuple[str | None, bool]:
        return None if value is None else spellers[column](value), type(value) is not str

    return lambda image: _bounded(form.text([part(c, image[c]) for c in form.columns]))


def _escaped(value: Value, spell: Callable[[Value], str]) -> str:
    return NULL_TEXT if value is None else spell(value).replace("~", "~~").replace("_", "~_")


def _bounded(text: str) -> str:
    data = text.encode()
    return text if len(data) <= MAX_KEY_BYTES else "~sha256:" + sha256(data).hexdigest()
