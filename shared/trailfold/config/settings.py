"""The settings model."""

from functools import reduce

from msgspec import field

from trailfold.config.functions import FunctionSettings, SweepSettings
from trailfold.config.patterns import (
    closest_last,
    has_wildcard,
    matches_table,
    may_match_table,
    name_parts,
    renamed_table,
    unquoted,
)
from trailfold.config.search import SearchSettings
from trailfold.config.section import Count, Seconds, Section
from trailfold.config.source import PrefixedSource, Source
from trailfold.config.table import TableSettings, require_table_pattern
from trailfold.config.view import ViewSettings
from trailfold.config.warehouse import WarehouseSettings

_HEARTBEATS = ("GG_HEARTBEAT", "GG_HEARTBEAT_SEED", "GG_HEARTBEAT_HISTORY")


def is_heartbeat(table: str) -> bool:
    return any(matches_table(pattern, table) for pattern in _HEARTBEATS)


class ReportSettings(Section):
    every_seconds: Seconds | None = None
    every_changes: Count | None = None


class Settings(Source):
    """It is also the source of the chunks that are under none of `sources`."""

    state: str | None = None
    sources: list[PrefixedSource] = []
    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    tables: dict[str, TableSettings] = {}
    views: dict[str, ViewSettings] = {}
    """By the name of its index."""
    batch_changes: Count | None = None
    report: ReportSettings = field(default_factory=ReportSettings)
    opensearch: SearchSettings = field(default_factory=SearchSettings)
    warehouse: WarehouseSettings = field(default_factory=WarehouseSettings)
    functions: FunctionSettings = field(default_factory=FunctionSettings)
    sweep: SweepSettings = field(default_factory=SweepSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        for pattern in (*self.include, *self.exclude, *self.tables):
            require_table_pattern(pattern)
        if not self.include:
            raise ValueError("`include` is empty, so every change would be skipped")
        if len({source.prefix.rstrip("/") for source in self.sources}) < len(self.sources):
            raise ValueError("two sources have the same prefix")

    def selects(self, table: str) -> bool:
        return (
            any(may_match_table(pattern, table) for pattern in self.include)
            and not any(matches_table(pattern, table) for pattern in self.exclude)
            and not is_heartbeat(table)
        )

    def time_zones(self) -> set[str]:
        return {source.time_zone for source in (self, *self.sources)}

    def catalogs_for(self, table: str) -> set[str]:
        """Those under which the settings have a table whose name lacks its own."""
        entries = map(name_parts, self._entries_for(table))
        named = (parts[0] for parts in entries if len(parts) == 3 > len(table.split(".")))
        return {unquoted(catalog).upper() for catalog in named if not has_wildcard(catalog)}

    def table(self, name: str) -> TableSettings:
        matching = closest_last(self._entries_for(name), name)
        return reduce(
            TableSettings.overlaid, map(self.tables.__getitem__, matching), TableSettings()
        )

    def in_targets(self, typed: str) -> str:
        """A table's name as the targets have it. One with wildcards is taken to be theirs."""
        target = self.table(name := typed.replace('"', "")).target
        return renamed_table(target, name) if target and not has_wildcard(name) else name

    def _entries_for(self, table: str) -> list[str]:
        return [pattern for pattern in self.tables if matches_table(pattern, table)]
