"""Holds the ids of an index's documents against those that trailfold gives their keys."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from trailfold.changes.batch import Batch
from trailfold.changes.change import Table
from trailfold.changes.keys import key_reader
from trailfold.changes.times import TIME_TEXT, plain_time
from trailfold.changes.types import EXACT_NUMBERS, Kind
from trailfold.changes.values import Image, MisfitError, Value, as_number, as_text, infer_kind
from trailfold.errors import TableError
from trailfold.search.names import field_name

NEW_INDEX = "Give the table a new index by its `target` setting, and fill it with `trailfold load`"

_KEPT = 1000
_MODELS = 20
_MAX_STEPS = 500
_SPELLINGS = ["", "::", ":T", *(f":{mark}.{n}" for n in range(1, 10) for mark in ("", ":", "T"))]


class _Held(NamedTuple):
    id: str
    key: Image


class IdSurvey:
    """It takes any number of documents, and keeps the keys of a few."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._id_of = self._reader(batch.key, batch.id_form)
        self._respell = {column: _as_in_chunks(batch, column) for column in batch.key}
        self._seen = self._strays = self._keyless = 0
        self._kept: dict[bool, list[_Held]] = {True: [], False: []}
        """By whether the id is right."""
        self._private: set[str] = set()

    def add(self, id_: str, source: Mapping[str, Value]) -> None:
        self._seen += 1
        found = {column: source.get(field_name(column)) for column in self._batch.key}
        key = {column: self._respell[column](value) for column, value in found.items()}
        held = _Held(id_, key)
        is_right = _gives(self._id_of, held)
        if not is_right:
            self._private = self._private or set(map(as_text, source.values()))
            self._keyless += not any(field_name(column) in source for column in key)
            self._strays += 1
        if len(self._kept[is_right]) < _KEPT:
            self._kept[is_right].append(held)

    def require_match(self, index: str) -> None:
        if not self._strays:
            return
        key, among = ", ".join(self._batch.key), f"of {self._seen:,} documents read in {index}"
        if self._keyless:
            raise TableError(
                f"{self._keyless:,} {among} lack the key ({key}), so rows could double",
                f"{NEW_INDEX}, unless its `key` or `rename` is wrong",
            )
        cause = f"{self._strays:,} {among} have another id than their key ({key}) gets"
        held = [*self._kept[False], *self._kept[True]]
        form = next((f for f in self._guesses(held) if self._serves(f, held)), None)
        if form is None:
            raise TableError(
                f"{cause}, so rows would double. No `id` setting was found that gives them all: "
                "they may be generated, or made of other columns",
                f"{NEW_INDEX}, unless its `key` is wrong",
            )
        setting = f"Set the table's `id = {json.dumps(form, ensure_ascii=False)}`"
        raise TableError(
            f"{cause}, so rows would double", setting if form else "Remove the table's `id`"
        )

    def _reader(self, key: tuple[str, ...], form: str) -> Callable[[Image], str]:
        batch = self._batch
        return key_reader(Table(batch.table, key, batch.types, batch.declared_type, id_form=form))

    def _serves(self, form: str, held: Sequence[_Held]) -> bool:
        try:
            id_of = self._reader(self._batch.key, form)
        except ValueError:
            return False
        return all(_gives(id_of, each) for each in held)

    def _guesses(self, held: Sequence[_Held]) -> Iterator[str]:
        """Every way to read some of the ids as their keys' columns, with text around them.

        One id is not enough: 1.25 does not show that 1.5 is padded.
        """
        yield ""
        readings = (
            islice(_readings(id_, {c: self._spellings(c, key) for c in key}), _MAX_STEPS)
            for id_, key in held[:_MODELS]
        )
        for fields, literals, is_whole in chain.from_iterable(readings):
            # Text that one id alone has, or that a column holds, is a row's value and no form.
            words = {word for text in literals if (word := re.sub(r"^[\W_]+|[\W_]+$", "", text))}
            if is_whole and not (words and (len(held) == 1 or words & self._private)):
                yield "".join(map(str.__add__, literals, (*fields, "")))

    def _spellings(self, column: str, key: Image) -> dict[str, str]:
        """By each field of a form, what it makes of this value. The longest comes first."""
        found = {}
        for spelling in _SPELLINGS:
            field = f"{{{column}{spelling}}}"
            with suppress(MisfitError, ValueError, KeyError):
                found[field] = self._reader((column,), field)(key)
        # Of the fields that spell it alike, the plainest stands for all.
        first = {text: field for field, text in reversed(found.items())}
        return {first[text]: text for text in sorted(first, key=len, reverse=True)}


def _readings(
    id_: str, spelt: Mapping[str, Mapping[str, str]]
) -> Iterator[tuple[list[str], list[str], bool]]:
    """Fields, the text around them, and whether every column has its place.

    The dead ends are given too, so that the caller can bound the search.
    """
    yield [], [id_], not spelt
    for start in range(len(id_) if spelt else 0):
        for column, spellings in spelt.items():
            for field, text in spellings.items():
                if id_.startswith(text, start):
                    others = {name: each for name, each in spelt.items() if name != column}
                    for fields, literals, is_whole in _readings(id_[start + len(text) :], others):
                        yield [field, *fields], [id_[:start], *literals], is_whole


def _gives(id_of: Callable[[Image], str], held: _Held) -> bool:
    try:
        return id_of(held.key) == held.id
    except MisfitError:
        return False


def _as_in_chunks(batch: Batch, column: str) -> Callable[[Value], Value]:
    """A document may hold as text what a chunk has as a number, or lack the source's time zone."""
    images = batch.key_images().values()
    values = [value for image in islice(images, _KEPT) if (value := image.get(column)) is not None]
    declared = batch.declared_type(column) or batch.types.get(column)
    kind = declared.kind if declared else infer_kind(values)
    time = TIME_TEXT.fullmatch(as_text(values[0])) if values and kind is Kind.TIMESTAMP else None

    def respell(value: Value) -> Value:
        if kind in (*EXACT_NUMBERS, Kind.DOUBLE):
            with suppress(MisfitError):
                return as_number(value)
        return plain_time(value, time[4] or time[5] or "") if time else value

    return respell
