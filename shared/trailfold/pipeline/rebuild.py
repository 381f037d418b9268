"""Finds the tables and views that the user has named for a rebuild."""

from collections.abc import Sequence

import msgspec

from trailfold.changes.values import decode_json
from trailfold.config.patterns import TABLE_PATTERN, has_wildcard
from trailfold.config.secrets import read_place
from trailfold.config.settings import Settings
from trailfold.errors import SettingsError
from trailfold.pipeline.state import open_state
from trailfold.pipeline.views import Views, command_notes
from trailfold.search.client import Client
from trailfold.search.rebuild.definitions import Definition
from trailfold.search.rebuild.table import TableRebuild
from trailfold.search.rebuild.view import ViewRebuild
from trailfold.search.views.letters import Letters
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
        self, names: Sequence[str], definition: Definition | None = None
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
        found: dict[str, TableRebuild | ViewRebuild] = {}
        found |= dict(self._table(name, definition or Definition()) for name in tables)
        for view in views:
            letters = Letters(self.views.state, view.name, set())
            notes = command_notes(self._client)
            found[f"the view {view.name}"] = ViewRebuild(self._client, view, notes, letters)
        return found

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
        return rows.mark.table, TableRebuild(self._client, rows, own, self.views.views, definition)
