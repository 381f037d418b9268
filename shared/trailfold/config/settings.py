"""The settings model."""

from functools import reduce

from msgspec import field

from trailfold.config.functions import FunctionSettings, SweepSettings
from trailfold.config.patterns import (
    before_renaming,
    closest_last,
    has_wildcard,
    matches_table,
    may_match_table,
    may_overlap,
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
from trailfold.errors import SettingsError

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

    def at_source(self, name: str) -> str:
        """The name by which the settings go of a table that the targets call `name`.

        If several tables of equal settings have that target, it is one of them or their pattern.
        """
        if not (sources := self._renamed_to(name)):
            return name
        first = min(sources)
        possible = sources if self._is_renamed(name) else {*sources, name}
        shared = self._entries_for(first)
        set_apart = {
            pattern
            for pattern, entry in self.tables.items()
            if not (entry.target or pattern in shared)
            and any(may_overlap(pattern, source) for source in possible)
        }
        if set_apart or any(self.table(source) != self.table(first) for source in sources):
            raise _ambiguous(name, sources | set_apart, "whose settings differ")
        return first

    def source_meant(self, typed: str, found: str) -> str:
        """For a name that may be the source's or the targets'. The targets spell it `found`."""
        name = typed.replace('"', "")
        if any(self.tables[p].target and not has_wildcard(p) for p in self._entries_for(name)):
            return name
        if not self._is_renamed(name):
            return self.at_source(found)
        if others := self._renamed_to(name):
            raise _ambiguous(name, {*others, name}, "which have different targets")
        return name

    def _is_renamed(self, name: str) -> bool:
        return self.in_targets(name).lower() != name.lower()

    def _renamed_to(self, name: str) -> set[str]:
        guesses = {
            before_renaming(pattern, entry.target, name)
            for pattern, entry in self.tables.items()
            if entry.target and may_match_table(entry.target, name)
        }
        return {
            source
            for source in guesses
            if (target := self.table(source).target)
            and renamed_table(target, source).lower() == name.lower()
        }

    def _entries_for(self, table: str) -> list[str]:
        return [pattern for pattern in self.tables if matches_table(pattern, table)]


def _ambiguous(name: str, sources: set[str], why: str) -> SettingsError:
    return SettingsError(
        f"{name} can be {' or '.join(sorted(sources))} at the source, {why}",
        f"Name it as the source does. If that is {name}, give it an entry with its `target`",
    )
