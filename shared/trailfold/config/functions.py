"""Settings that only the functions use."""

from typing import Annotated, TypeAlias

from msgspec import Meta

from trailfold.config.section import Count, Seconds, Section, Text

_Wait: TypeAlias = Annotated[float, Meta(ge=0, le=86_400)]


class FunctionSettings(Section):
    name: Text = "trailfold"
    hand_off: Text | None = None
    part_bytes: Count = 64 * 1024 * 1024
    max_parts: Annotated[int, Meta(ge=1, le=64)] = 4
    late_seconds: Seconds | None = None
    metrics_compartment: Text | None = None


class SweepSettings(Section):
    paths: tuple[Text, ...] = ()
    calls: Annotated[int, Meta(ge=1, le=64)] = 4
    max_listed: Count = 5000
    grace_seconds: _Wait = 60
    retry_seconds: _Wait = 300
