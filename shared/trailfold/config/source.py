"""Settings that say how to read the chunks of one source."""

import re
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, field
from msgspec.structs import astuple

from trailfold.changes.change import Op
from trailfold.changes.position import (
    LIVE_EPOCH,
    LOAD_EPOCH,
    MAX_EPOCH,
    NOWHERE,
    Position,
    parse_position,
)
from trailfold.changes.times import zone_name
from trailfold.config.section import Section, Text
from trailfold.config.templates import file_name_pattern, template_fields

Epoch: TypeAlias = Annotated[int, Meta(ge=LOAD_EPOCH, le=MAX_EPOCH)]
NullInUpdate: TypeAlias = Literal["refuse", "null", "missing"]


class OpTypes(Section):
    insert: Text = "I"
    update: Text = "U"
    delete: Text = "D"
    truncate: Text = "T"

    def __post_init__(self) -> None:
        if len(set(astuple(self))) < len(astuple(self)):
            raise ValueError("two kinds of change share one op type, and cannot be told apart")

    def meanings(self) -> dict[str, Op]:
        return {op.name: op for op in Op} | dict(zip(astuple(self), Op, strict=True))


class DelimitedSettings(Section):
    """What is None is worked out from the file, where it allows only one answer."""

    layout: Literal["row", "operation"] | None = None
    column_names: bool | None = None
    metadata_names: bool = False
    field_delimiter: Text | None = None
    line_delimiter: Text | None = None
    quote: Annotated[str, Meta(max_length=1)] | None = None
    escapes: dict[Text, str] = {}
    null: str = "NULL"
    missing: str = ""

    def __post_init__(self) -> None:
        marks = [self.field_delimiter, self.line_delimiter or "\n", self.quote, *self.escapes]
        given = [mark for mark in marks if mark]
        if len(set(given)) < len(given):
            raise ValueError("the delimiters, the quote and the escapes must all differ")


class FormatSettings(Section):
    metadata: str | None = None
    file_name: str | None = None
    encoding: Text | None = None
    op_types: OpTypes = field(default_factory=OpTypes)
    delimited: DelimitedSettings = field(default_factory=DelimitedSettings)

    def __post_init__(self) -> None:
        if self.metadata is not None:
            template_fields(self.metadata)
        if self.file_name is not None:
            file_name_pattern(self.file_name)
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(f"{self.encoding!r} is not an encoding") from None


class Source(Section):
    epoch: Epoch = LIVE_EPOCH
    time_zone: str = "UTC"
    start_position: str | int | None = None
    null_in_update: NullInUpdate = "refuse"
    format: FormatSettings = field(default_factory=FormatSettings)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[+-](0\d|1[0-4]):[0-5]\d", self.time_zone):
            if (name := zone_name(self.time_zone)) is None:
                raise ValueError("time_zone is not UTC, a region such as Asia/Tokyo, or +09:00")
            self.time_zone = name
        if self.start_position is not None:
            try:
                parse_position(str(self.start_position))
            except ValueError:
                raise ValueError("start_position is not a `pos`, which is all digits") from None

    def start(self) -> Position:
        start = self.start_position
        return NOWHERE if start is None else parse_position(str(start), self.epoch)


class PrefixedSource(Source, kw_only=True):
    prefix: Text
