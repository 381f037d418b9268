"""One source table, as the settings make it appear to the targets."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache

from trailfold.changes.change import Table
from trailfold.changes.id_form import IdForm
from trailfold.changes.values import Image
from trailfold.config.patterns import has_wildcard, matches, renamed_table
from trailfold.config.table import ALL_COLUMNS, TableSettings
from trailfold.errors import ChunkError
from trailfold.formats.records import Shape
from trailfold.mapping.audit import AuditLog
from trailfold.mapping.columns import ColumnMap

logger = logging.getLogger("trailfold")


class TableMap:
    def __init__(self, name: str, settings: TableSettings, shape: Shape, zone: str) -> None:
        self._source_name = name
        self._settings = settings
        self._name = renamed_table(settings.target, name) if settings.target else name
        self.columns = ColumnMap(settings, shape.types_of(name), shape.instants, zone)
        self._by_key: dict[tuple[str, ...], Table] = {}
        self._latest = self._with_key(())
        self.audit = AuditLog(self._latest, settings) if settings.mode == "audit" else None
        self.key_may_vary = settings.key == ALL_COLUMNS
        self.unchecked_drops = [name for name in settings.drop if not has_wildcard(name)]

    def check_drops(self, inserted: Iterable[str]) -> None:
        """A misspelt name would let its column through. Only an insert shows every column."""
        names = [name for column in inserted for name in self._settings.names_of(column)]
        for dropped in self.unchecked_drops:
            if not any(matches(dropped, name) for name in names):
                _warn_of_idle_drop(self._source_name, dropped)
        self.unchecked_drops = []

    def table(self, listed: Sequence[str] | None, images: Image | None, *, need_key: bool) -> Table:
        """For a record that lists these key columns and has these values. A truncate has None."""
        if images is None:
            return self._latest
        if self.key_may_vary:
            key = tuple(images)
        elif self._settings.key:
            key = self._find(self._settings.key, list(images))
        else:
            key = tuple(map(self._kept, listed or ()))
            # Its dead letter would hold what was to be dropped, under a name that is not known.
            if self._settings.drop and not images.keys() >= set(key):
                raise ChunkError(
                    f"the record lacks the key of {self._source_name}, ({', '.join(key)})",
                    "Check that it is in one of the layouts of docs/chunks.md",
                )
        if key:
            self._latest = self._with_key(key)
        elif need_key and not (self._latest.key or self.audit):
            name = self._source_name
            raise ChunkError(
                f"nothing names the key of {name}",
                f"Pass --key {name}=COLUMN or set the table's `key`, with * if it has none. Or add "
                "${primarykeycolumns[primary_keys]} to metaColumnsTemplate",
            )
        return self._latest

    def _with_key(self, key: tuple[str, ...]) -> Table:
        if key not in self._by_key:
            self._by_key[key] = Table(
                self._name,
                key,
                self.columns.types,
                self.columns.declared_type,
                self._settings.is_left_out,
                self._id_form(key) if key and self._settings.id else "",
                holds=self._settings.on_bad_row == "hold",
                source=self._source_name,
            )
        return self._by_key[key]

    def _id_form(self, key: tuple[str, ...]) -> str:
        form = IdForm(self._settings.id or "")
        names = {typed: self._settings.spelling(typed, key) for typed in form.columns}
        if set(names.values()) != set(key):
            raise ChunkError(
                f"the `id` of {self._source_name} is not made of exactly its key, {', '.join(key)}",
                "Correct the table's `id`",
            )
        return form.with_columns({typed: name or "" for typed, name in names.items()})

    def _kept(self, column: str) -> str:
        if (name := self.columns.new_name(column)) is None:
            raise ChunkError(
                f"{column} is in the key of {self._source_name}, and is dropped",
                "Keep the column, or set the table's `key` to columns that are kept",
            )
        return name

    def _find(self, typed: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
        found = [self._settings.spelling(name, columns) for name in typed]
        if not all(found):
            raise ChunkError(
                f"the key given for {self._source_name} is ({', '.join(typed)}), "
                f"but the record's columns are ({', '.join(columns)})",
                "Correct --key or the table's `key` setting, and drop none of its columns",
            )
        return tuple(dict.fromkeys(name for name in found if name))


@cache
def _warn_of_idle_drop(table: str, column: str) -> None:
    """Once in a process."""
    logger.warning("`drop` names %s, and an insert into %s has no such column", column, table)
