"""A column's value, and the exact ways to read it as a number or as text."""

import re
from base64 import b64encode
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

from trailfold.changes.types import Kind

Value: TypeAlias = Any
"""None for NULL, or a bool, int, Decimal, finite float, str or bytes. Times are text.

JSON can also deliver a list or a dict, which the targets take as its JSON text.
"""

Image: TypeAlias = dict[str, Value]
"""Values by column. A missing column has no entry."""

encode_json = msgspec.json.Encoder(decimal_format="number").encode
decode_json = msgspec.json.Decoder(float_hook=Decimal).decode

_NUMBER_TEXT = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,4})?", re.ASCII)
_NUMBER_TYPES = frozenset({int, Decimal, float})
# Wider than any double or Oracle NUMBER. Past it, writing out the zeros would only burn memory.
_MAX_PLAIN_EXPONENT = 400


class MisfitError(Exception):
    """A value cannot be stored as some type without being changed. Says why, without the value."""


def as_number(value: Value) -> int | Decimal:
    kind = type(value)
    if kind is int or kind is Decimal:
        return value  # type: ignore[no-any-return]
    if kind is float:
        return Decimal(repr(value))
    # GoldenGate can write an unconstrained NUMBER as a string.
    if kind is str and _NUMBER_TEXT.fullmatch(value):
        return Decimal(value)
    raise MisfitError("is not a number")


def number_from_text(text: str) -> int | Decimal:
    """As JSON would have delivered it."""
    is_whole = (
        text.isascii() and text.removeprefix("-").isdigit() and len(text) < _MAX_PLAIN_EXPONENT
    )
    return int(text) if is_whole else as_number(text)


def number_text(number: int | Decimal) -> str:
    """The one spelling of a number: no exponent, and no zeros that carry nothing."""
    if isinstance(number, int):
        return str(number)
    if not number:
        return "0"
    if abs(number.adjusted()) > _MAX_PLAIN_EXPONENT:
        mantissa, exponent = format(number, "E").split("E")
        return f"{mantissa.rstrip('0').rstrip('.')}E{exponent}"
    text = format(number, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def as_text(value: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return encode_json(value).decode()


def as_boolean(value: Value) -> bool:
    if value is True or value == "true":
        return True
    if value is False or value == "false":
        return False
    raise MisfitError("is neither true nor false")


def infer_kind(values: Iterable[Value]) -> Kind | None:
    """The kind of an untyped column. DECIMAL stands for any number, and None for only NULLs."""
    types = set(map(type, values)) - {type(None)}
    # GoldenGate may write a number as text, but never text as a number.
    if types & _NUMBER_TYPES:
        return Kind.DECIMAL
    if bool in types:
        return Kind.BOOLEAN
    return Kind.STRING if types else None
