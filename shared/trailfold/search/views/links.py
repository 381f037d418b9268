"""A link: the values by which a row joins another, as text. And the queries that find its rows.

A query may find too much, as doubles and milliseconds blur values. Equal links decide.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import zip_longest
from typing import TypeAlias

from trailfold.changes.keys import key_part, match_key_time
from trailfold.changes.times import as_time, iso_time, plain_time
from trailfold.changes.values import (
    Image,
    MisfitError,
    Value,
    as_number,
    decode_json,
    encode_json,
)
from trailfold.search.fields import Field
from trailfold.search.fit import DATES, FRACTIONAL_LIMITS, INTEGER_RANGES
from trailfold.search.pages import Query

Link: TypeAlias = str
Reader: TypeAlias = Callable[[str], Value]

is_integer = re.compile("0|-?[1-9][0-9]{0,99}").fullmatch

# The server allows 1,024 clauses in a query and 65,536 terms in a clause.
_MAX_CLAUSES = 900
_MAX_TERMS = 10_000
_MAX_TERM_CHARACTERS = 500_000
_TIMES_PER_CLAUSE = 100
_SEPARATORS = " :T"


def link_text(value: Value) -> str:
    if type(value) is int:
        return str(value)
    # A row index gives a double back as a decimal.
    return key_part(as_number(value) if type(value) is float else value)


def links_of(
    rows: Collection[Image], fields: Sequence[str], readers: Sequence[Reader | None] = ()
) -> list[Link | None]:
    """As in SQL, a NULL joins nothing."""
    columns = [values_of(rows, *pair) for pair in zip_longest(fields, readers)]
    if len(columns) == 1:
        if set(map(type, columns[0])) == {int}:
            return list(map(str, columns[0]))
        return [None if value is None else link_text(value) for value in columns[0]]
    return [
        None if None in values else encode_json(list(map(link_text, values))).decode()
        for values in zip(*columns, strict=True)
    ]


def values_of(rows: Iterable[Image], name: str, read: Reader | None) -> list[Value]:
    values = [row.get(name) for row in rows]
    if read is None or str not in map(type, values):
        return values
    return [read(value) if type(value) is str else value for value in values]


def reader_of(field: Field) -> Reader | None:
    """In a field of numbers or times, text is only a spelling of one."""
    if field.get("type") in (*INTEGER_RANGES, *FRACTIONAL_LIMITS):
        return _as_number
    # Text that only looks like a time has subfields.
    return _in_utc if field.get("type") in DATES and "fields" not in field else None


def _as_number(text: str) -> Value:
    return next(_numbers([text]), text)


def _in_utc(value: Value) -> Value:
    with suppress(MisfitError):
        if time := match_key_time(str(plain_time(value))):
            seconds = as_time(f"{time[1]} {time[2]}{time[4] or ''}").replace(tzinfo=None)
            return f"{seconds}{time[3] or ''}"
    return value


def searched_field(name: str, field: Field) -> tuple[str, Field] | None:
    """The field or subfield in which a whole value can be found."""
    kind = field.get("type", "object")
    if kind not in ("text", "match_only_text", "binary", "object", "nested", *DATES):
        return name, field
    for subname, subfield in field.get("fields", {}).items():
        if subfield.get("type") == "keyword":
            return f"{name}.{subname}", subfield
    return (name, field) if kind in DATES else None


def link_queries(
    fields: Sequence[tuple[str, Field]], links: Collection[Link]
) -> Iterator[tuple[Query, list[Link]]]:
    """Few queries, each with the links whose rows it finds. `fields` are the searched ones."""
    clauses: list[Query] = []
    held: list[Link] = []
    weight = characters = 0
    for wanted, own in _groups(fields, links):
        options = [_options(*field, texts) for field, texts in zip(fields, wanted, strict=True)]
        if not all(options):
            continue
        own_weight, own_characters = sum(map(len, options)) + len(options), sum(map(len, own))
        if held and (
            weight + own_weight > _MAX_CLAUSES
            or len(held) + len(own) > _MAX_TERMS
            or characters + own_characters > _MAX_TERM_CHARACTERS
        ):
            yield _any(clauses), held
            clauses, held, weight, characters = [], [], 0, 0
        clauses.append({"bool": {"filter": list(map(_any, options))}})
        held += own
        weight, characters = weight + own_weight, characters + own_characters
    if held:
        yield _any(clauses), held


def _groups(
    fields: Sequence[tuple[str, Field]], links: Collection[Link]
) -> Iterator[tuple[list[list[str]], list[Link]]]:
    """Links that differ in one column only, with each column's texts. Any mix of more columns
    would find rows for all their combinations."""
    if (width := len(fields)) == 1:
        for texts in _slices(sorted(links), fields[0][1]):
            yield [texts], texts
        return
    parts = {link: decode_json(link) for link in sorted(links)}
    widest = max(range(width), key=lambda at: len({texts[at] for texts in parts.values()}))
    by_rest: defaultdict[tuple[str, ...], dict[str, Link]] = defaultdict(dict)
    for link, texts in parts.items():
        varying = texts.pop(widest)
        by_rest[tuple(texts)][varying] = link
    for rest, by_text in by_rest.items():
        for texts in _slices(list(by_text), fields[widest][1]):
            wanted = [[text] for text in rest]
            wanted.insert(widest, texts)
            yield wanted, [by_text[text] for text in texts]


def _slices(texts: list[str], field: Field) -> Iterator[list[str]]:
    """A time has several spellings, and each takes a clause."""
    has_times = field["type"] in DATES or any(map(match_key_time, texts))
    longest = max(map(len, texts), default=1) or 1
    most = min(_TIMES_PER_CLAUSE if has_times else _MAX_TERMS, _MAX_TERM_CHARACTERS // longest) or 1
    return (texts[start : start + most] for start in range(0, len(texts), most))


def _any(options: list[Query]) -> Query:
    return options[0] if len(options) == 1 else {"bool": {"should": options}}


def _options(name: str, field: Field, texts: list[str]) -> list[Query]:
    """Without the texts that the field cannot hold, for which the server would fail the query."""
    kind = field["type"]
    options: list[Query] = []
    terms: Sequence[object] = texts
    if kind in INTEGER_RANGES:
        low, high = INTEGER_RANGES[kind]
        terms = [n for n in map(int, filter(is_integer, texts)) if low <= n < high]
    elif kind in FRACTIONAL_LIMITS:
        limit = FRACTIONAL_LIMITS[kind]
        minus_zero = [-0.0] if "0" in texts else []
        terms = [*(n for n in _numbers(texts) if -limit <= n <= limit), *minus_zero]
    elif kind == "boolean":
        terms = [text for text in texts if text in ("true", "false")]
    elif kind in DATES:
        terms = []
        options = [
            {"match": {name: {"query": spelling, "lenient": True}}}
            for text in texts
            for spelling in _date_spellings(text)
        ]
    else:
        terms, options = _keyword_options(name, field, texts)
    return [{"terms": {name: terms}}, *options] if terms else options


def _keyword_options(name: str, field: Field, texts: list[str]) -> tuple[list[str], list[Query]]:
    terms, options = [], list[Query]()
    indexed = field.get("ignore_above", 2**31)
    for text in texts:
        if time := match_key_time(text):
            options += [{"prefix": {name: f"{time[1]}{s}{time[2]}"}} for s in _SEPARATORS]
        elif len(text) <= indexed:
            terms.append(text)
    # The limit counts UTF-16 units, of which a character takes up to two.
    if 2 * max(map(len, texts)) > indexed:
        options.append(_lacking(name))
    return terms, options


def _lacking(name: str) -> Query:
    """The rows whose value was too long for the keyword."""
    whole = name.partition(".")[0]
    has_value = [{"exists": {"field": whole}}] if whole != name else []
    return {"bool": {"filter": has_value, "must_not": {"exists": {"field": name}}}}


def _numbers(texts: list[str]) -> Iterator[int | Decimal]:
    for text in texts:
        with suppress(MisfitError):
            yield as_number(text)


def _date_spellings(text: str) -> set[str]:
    try:
        return {text, iso_time(text)}
    except MisfitError:
        return {text}
