"""Finds the tables and views that the user has named for a rebuild."""

from collections.abc import Sequence

import msgspec

from trailfold.changes.dead_letter import SEARCH
from trailfold.changes.values import decode_json
from trailfold.config.patterns import TABLE_PATTERN, has_wildcard
from trailfold.config.secrets import read_place
from trailfold.config.settings import Settings
from trailfold.errors import PausedError, SettingsError
from trailfold.pipeline.pauses import pauses_record
from trailfold.pipeline.state import open_state
from trailfold.pipeline.views import Views, command_notes
from trailfold.search.client import Client
from trailfold.search.rebuild.definitions import Definition
from trailfold.search.rebuild.table import TableRebuild
from trailfold.search.rebuild.view import ViewRebuild
from trailfold.search.views.letters import Letters
from trailfold.search.views.shape import plain_name
from trailfold.search.views.tables import find_row_indexes


class _Mappings(msgspec.Struct):
    properties: dict[str, dict[str, object]] = {}
    dynamic_templates: list[dict[str, dict[str, object]]] = []
    meta: dict[str, object] = msgspec.field(name="_meta", default={})


class _DefinitionFile(msgspec.Struct, forbid_unknown_fields=True):
    settings: dict[str, object] = {}
    mappings: _Mappings = msgspec.field(default_factory=_Mappings)


def read_definition(place: str) -> Definition:
    try:
        body = decode_json(read_place(place))
        msgspec.convert(body, _DefinitionFile)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise SettingsError(
            f"{place}: {error}",
            'Write it as {"settings": {...}, "mappings": {"properties": {...}}}',
        ) from None
    return Definition.of(body)


class Rebuilds:
    def __init__(self, settings: Settings) -> None:
        if not settings.opensearch.url:
            raise SettingsError("there is no cluster", "Pass --opensearch, or set opensearch.url")
        self._settings = settings
        self._client = Client(settings.opensearch)
        self.views = Views(settings, self._client, open_state(settings))

    def find(
        self, names: Sequence[str], definition: Definition | None = None, *, abandons: bool = False
    ) -> dict[str, TableRebuild | ViewRebuild]:
        """The tables come first, since a view's fields are mapped as theirs are."""
        by_name = {view.name: view for view in self.views.views}
        views = [by_name[name.lower()] for name in names if name.lower() in by_name]
        tables = [name for name in names if name.lower() not in by_name]
        if definition and len(tables) != 1:
            raise SettingsError(
                "--definition is for one table",
                "Name exactly one. A view has `mappings` and `settings` in the settings file",
            )
        if not abandons:
            self._require_unpaused(
                [*map(self._settings.in_targets, tables), *(t for v in views for t in v.tables)]
            )
        found: dict[str, TableRebuild | ViewRebuild] = {}
        found |= dict(self._table(name, definition or Definition()) for name in tables)
        for view in views:
            letters = Letters(self.views.state, view.name, set())
            notes = command_notes(self._client)
            found[f"the view {view.name}"] = ViewRebuild(self._client, view, notes, letters)
        return found

    def is_all_paused(self) -> bool:
        return pauses_record(self.views.state).read().holding(SEARCH) is not None

    def _require_unpaused(self, tables: Sequence[str]) -> None:
        pauses = pauses_record(self.views.state).read()
        if not pauses.pauses:
            return
        # Before any request, since the cluster may be down for the length of the pause.
        pause = pauses.holding(SEARCH)
        for table in tables:
            pause = pause or pauses.holding(SEARCH, self._full_name(table))
        if pause:
            raise PausedError(
                f"nothing is rebuilt while {pause}", "Run `trailfold resume`, and then this again"
            )

    def _full_name(self, table: str) -> str:
        """As the workers hold it against a pause, which may name the catalog."""
        rows = find_row_indexes(self._client, [table]).get(table)
        return (rows and rows.mark.table) or plain_name(table)

    def _table(self, name: str, definition: Definition) -> tuple[str, TableRebuild]:
        if not TABLE_PATTERN.fullmatch(name) or has_wildcard(name):
            raise SettingsError(
                f"{name!r} is neither SCHEMA.TABLE nor a view", "Name each, without wildcards"
            )
        table = self._settings.in_targets(name)
        rows = find_row_indexes(self._client, [table]).get(table)
        if rows is None or rows.index.view:
            raise SettingsError(
                f"{name} is no table that has an index, and no view of these settings",
                "Check the name, --opensearch and --config",
            )
        if not rows.mark.table:
            raise SettingsError(
                f"trailfold has not yet written the index {rows.name}",
                "Apply a chunk of the table first",
            )
        # As the chunks spell it, which a quoted name in the settings must match.
        own = self._settings.table(self._settings.source_meant(name, rows.mark.table))
        zones, views = self._settings.time_zones(), self.views.views
        return rows.mark.table, TableRebuild(self._client, rows, own, zones, views, definition)
