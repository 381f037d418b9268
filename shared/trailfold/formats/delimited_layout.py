"""Which field of a delimited line is which. It does not say, so only a sure reading counts."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from trailfold.config.patterns import matches
from trailfold.config.source import DelimitedSettings
from trailfold.errors import ChunkError

_NAME = re.compile(r"[^\W\d][\w$#]*")
_TOKENS = re.compile(r"[\w-]+=[^=]")
_IMAGES = {"row": (1,), "operation": (2,), None: (1, 2)}


class Layout(NamedTuple):
    """Of the fields after the metadata."""

    has_tokens: bool | None
    """None where the metadata is known exactly, and nothing else precedes the columns."""
    has_names: bool
    images: int

    @property
    def width(self) -> int:
        return self.has_names + self.images

    def names(self, fields: list[str]) -> list[str]:
        return fields[bool(self.has_tokens) :: self.width]

    def image(self, fields: list[str], number: int) -> list[str]:
        return fields[bool(self.has_tokens) + self.has_names + number :: self.width]

    def __str__(self) -> str:
        layout = "row" if self.images == 1 else "operation"
        return f"the {layout} layout with{'' if self.has_names else 'out'} column names"


class Evidence(NamedTuple):
    """What is known about a line from outside it."""

    table: str
    columns: Sequence[str]
    holds_key: Callable[[list[str]], bool] | None
    """Whether these names include the key. None if the key is not known."""
    unused_image: int | None
    """An insert has no before image, and a delete no after image."""


def possible_layouts(settings: DelimitedSettings, *, may_have_tokens: bool) -> list[Layout]:
    names = (False, True) if settings.column_names is None else (settings.column_names,)
    tokens = (False, True) if may_have_tokens else (None,)
    return [Layout(*choice) for choice in product(tokens, names, _IMAGES[settings.layout])]


def choose_layout(
    layouts: Sequence[Layout], fields: list[str], known: Evidence, settings: DelimitedSettings
) -> Layout:
    fitting = list(_fitting(layouts, fields, known, settings))
    if len(fitting) > 1:
        plain = [f for f in fitting if not f.has_names or _look_like_names(f.names(fields))]
        fitting = plain or fitting
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise ChunkError(
            f"the line reads as {' and as '.join(map(str, fitting))}",
            "Set `layout` and `column_names` under [format.delimited], and `format.metadata`",
        )
    if known.columns or settings.column_names:
        raise misfit(known.table, len(fields))
    raise ChunkError(
        f"delimited text does not say which columns of {known.table} it holds",
        f'List them in order as tables."{known.table}".columns or, if each name stands before its '
        "value, set format.delimited.column_names = true",
    )


def misfit(table: str, fields: int) -> ChunkError:
    return ChunkError(
        f"the {fields} fields after the metadata are not the columns of {table}",
        "Set or correct the table's `columns`, and `format.metadata`. If values hold a "
        "delimiter, set `quote` or `escapes` under [format.delimited], or write json",
    )


def is_tokens(field: str) -> bool:
    return not field or "=" in field


def _fitting(
    layouts: Sequence[Layout], fields: list[str], known: Evidence, settings: DelimitedSettings
) -> Iterator[Layout]:
    for layout in layouts:
        count, stray = divmod(len(fields) - bool(layout.has_tokens), layout.width)
        if stray or count < 1 or (layout.has_tokens and not is_tokens(fields[0])):
            continue
        # With a column fewer than listed, tokens would pass for the first, and all would shift.
        if layout.has_tokens is False and _TOKENS.match(fields[0]):
            continue
        has_unused = layout.images == 2 and known.unused_image is not None
        unused = layout.image(fields, known.unused_image or 0) if has_unused else ()
        if set(unused) - {settings.missing, settings.null}:
            continue
        if not layout.has_names:
            if count == len(known.columns):
                yield layout
        elif _are_names(layout.names(fields), known, is_declared=bool(settings.column_names)):
            yield layout


def _are_names(names: list[str], known: Evidence, *, is_declared: bool) -> bool:
    if not all(names) or len(set(names)) < len(names):
        return False
    if known.columns:
        return all(any(matches(column, name) for column in known.columns) for name in names)
    if known.holds_key is None:
        return is_declared
    return known.holds_key(names) and (is_declared or _look_like_names(names))


def _look_like_names(names: list[str]) -> bool:
    return all(map(_NAME.fullmatch, names))
