"""Checks values against a field's real type, where OpenSearch would coerce them in silence."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial

from trailfold.changes.times import iso_time
from trailfold.changes.values import (
    MisfitError,
    Value,
    as_boolean,
    as_number,
    as_text,
    number_text,
)
from trailfold.search.fields import Field

INTEGER_RANGES = {
    "byte": (-(2**7), 2**7),
    "short": (-(2**15), 2**15),
    "integer": (-(2**31), 2**31),
    "long": (-(2**63), 2**63),
    "unsigned_long": (0, 2**64),
}
FRACTIONAL_LIMITS: dict[str, float] = {
    "double": 1.79e308,
    "float": 3.4e38,
    "half_float": 65504,
    "scaled_float": 9e18,
}
_TEXTUAL = ("text", "keyword", "match_only_text", "wildcard")
DATES = ("date", "date_nanos")


def choose_fitter(field: Field, values: Sequence[Value]) -> Callable[[Value], Value] | None:
    """A function that gives a value as the field needs it, or raises MisfitError.

    None if these values can go as they are, and the server will reject aloud any that is wrong.
    """
    kind = field.get("type")
    types = set(map(type, values))
    if kind in INTEGER_RANGES:
        low, high = INTEGER_RANGES[kind]
        if types <= {int} and low <= min(values, default=0) and max(values, default=0) < high:
            return None
        return partial(_integer, low, high)
    if kind in FRACTIONAL_LIMITS:
        return None if types <= {int, Decimal, float} else _number
    if kind == "boolean":
        return None if types <= {bool} else as_boolean
    if kind in DATES and _reads_only_iso(field):
        return _iso_if_time
    if (kind in _TEXTUAL or kind in DATES) and types & {list, dict}:
        return _scalar
    if kind in _TEXTUAL and Decimal in types:
        return _plain_number
    return None


def _integer(low: int, high: int, value: Value) -> Value:
    number = as_number(value)
    if not low <= number < high:
        raise MisfitError("is out of range")
    if number != int(number):
        raise MisfitError("has a fraction")
    # With a point or an exponent, the server would read it through a double.
    return int(number)


def _number(value: Value) -> Value:
    as_number(value)
    return value


def _plain_number(value: Value) -> Value:
    return Decimal(number_text(value)) if isinstance(value, Decimal) else value


def _scalar(value: Value) -> Value:
    return as_text(value) if isinstance(value, list | dict) else value


def _reads_only_iso(field: Field) -> bool:
    formats = field.get("format", "strict_date_optional_time").split("||")
    return all("date_optional_time" in name or name.startswith("epoch_") for name in formats)


def _iso_if_time(value: Value) -> Value:
    try:
        return iso_time(value)
    except MisfitError:
        return value
