"""The mapping that trailfold chooses for a column, such that any later value still fits."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from trailfold.changes.times import TIME_TEXT
from trailfold.changes.types import DOUBLE_DIGITS, ColumnType, Kind
from trailfold.changes.values import MisfitError, Value, as_number, infer_kind

Field: TypeAlias = dict[str, Any]

# Longest first: a shorter pattern would match the start of a longer fraction.
_FRACTIONS = "".join(f"[.{'S' * digits}]" for digits in range(9, 0, -1))
_TIME_FORMAT = f"uuuu-MM-dd[ ][:]HH:mm:ss{_FRACTIONS}[ ][VV]||strict_date_optional_time"
_LONG_DIGITS = 18
# The most characters that are sure to stay under Lucene's limit on a term's bytes.
_KEYWORD: Field = {"type": "keyword", "ignore_above": 8191}
_OURS: Field = {"meta": {"mapped_by": "trailfold"}}

TEXT: Field = {"type": "text", "fields": {"keyword": _KEYWORD}}
_DATE: Field = {"type": "date", "format": _TIME_FORMAT}
_DATE_OR_TEXT: Field = {**_DATE, **_OURS, "ignore_malformed": True, "fields": TEXT["fields"]}
_ANY_NUMBER: Field = {"type": "double", **_OURS}
_LONG: Field = {"type": "long"}
_BY_KIND: dict[Kind, Field] = {
    Kind.BOOLEAN: {"type": "boolean"},
    # An integer field is no smaller, and would not survive a column being widened.
    Kind.INT: _LONG,
    Kind.BIGINT: _LONG,
    Kind.DOUBLE: {"type": "double"},
    Kind.DECIMAL: _ANY_NUMBER,
    Kind.STRING: TEXT,
    Kind.BINARY: {"type": "binary"},
    Kind.DATE: _DATE,
    Kind.TIMESTAMP: _DATE,
}


def choose_field(
    declared: ColumnType | None, values: Sequence[Value], *, is_key: bool, by_user: bool
) -> Field | None:
    """A mapping for a column with these values, none of them NULL. None if it is too early."""
    kind = declared.kind if declared else infer_kind(values)
    if kind is None:
        return None
    if kind is Kind.STRING and not declared and _all_times(values):
        return _DATE_OR_TEXT
    if kind is not Kind.DECIMAL:
        return _BY_KIND[kind]

    if declared and declared.scale == 0 and declared.precision <= _LONG_DIGITS:
        return _LONG
    if not is_key or (declared and declared.scale):
        return _ANY_NUMBER
    # As doubles, two adjacent keys of 17 digits would each find the other's row.
    numbers = []
    for value in values:
        with suppress(MisfitError):
            numbers.append(as_number(value))
    if by_user or not all(-(2**63) <= number < 2**63 for number in numbers):
        return {"type": "keyword"}
    return _LONG if all(number == int(number) for number in numbers) else _ANY_NUMBER


def is_own_choice(field: Field) -> bool:
    """Whether it is one of trailfold's usual mappings, which holds no wish of the user's."""
    return field in _BY_KIND.values() or field.get("meta") == _OURS["meta"]


def searchable(field: Field) -> Field:
    """No query finds a binary field, and a RAW key is a common thing to join on."""
    return _KEYWORD if field["type"] == "binary" else field


def extend_field(field: Field, values: Sequence[Value]) -> Field | None:
    """One of our own mappings with the subfield that these values need, if it lacks it.

    Few columns ever need one, and every document would pay for it. It is added before the first
    value that needs it is written.
    """
    if field.get("meta") != _OURS["meta"]:
        return None
    subfields = field.get("fields", {})
    if field["type"] == "date" and "text" not in subfields and not _all_times(values):
        return {**field, "fields": {**subfields, "text": {"type": "text"}}}
    if field["type"] == "double" and "keyword" not in subfields and _outgrow_doubles(values):
        return {**field, "fields": {**subfields, "keyword": _KEYWORD}}
    return None


def _outgrow_doubles(values: Sequence[Value]) -> bool:
    return max(map(len, map(str, values)), default=0) > DOUBLE_DIGITS


def _all_times(values: Sequence[Value]) -> bool:
    return set(map(type, values)) <= {str} and all(map(TIME_TEXT.fullmatch, values))
