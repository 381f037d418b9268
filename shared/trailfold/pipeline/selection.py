"""A short name for what the settings ask of a chunk. A receipt counts only while it is the same."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec

from trailfold.config.settings import Settings
from trailfold.config.source import Source
from trailfold.config.table import TableSettings

SEVERAL_TABLES = ""

# A change to one of these gives a target rows or columns that old chunks hold and it lacks.
_SELECTING = ("target", "mode", "rename", "drop", "keep")


class Selection:
    def __init__(self, settings: Settings, addresses: Mapping[str, str]) -> None:
        """`addresses` says where each target is."""
        self._settings = settings
        self._addresses = addresses
        self.targets = frozenset(addresses)
        self._asked: dict[str, object] = {}

    def digest(self, target: str, source: Source, table: str, *, is_whole: bool) -> str:
        """A chunk of one table, as most are, is not affected by the settings of another."""
        if table not in self._asked:
            self._asked[table] = self._ask(table)
        start = source.start_position
        parts = [self._addresses[target], start if start is None else int(start)]
        if not is_whole:
            # What is read later must fit what was read before, to the byte.
            parts += [source.epoch, source.format.encoding]
        text = msgspec.json.encode([target, *map(str, parts), self._asked[table]], order="sorted")
        return sha256(text).hexdigest()[:12]

    def _ask(self, table: str) -> object:
        settings = self._settings
        if table != SEVERAL_TABLES:
            return settings.selects(table) and _selecting(settings.table(table))
        entries = ((name, _selecting(entry)) for name, entry in settings.tables.items())
        chosen = {name: entry for name, entry in entries if entry}
        return [sorted(settings.include), sorted(settings.exclude), chosen]


def _selecting(table: TableSettings) -> dict[str, Any]:
    return {name: value for name in _SELECTING if (value := getattr(table, name))}
