"""Reads all of an export, and refuses what is unsound, before any of it is used."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from msgspec.structs import replace

from trailfold.changes.change import Table
from trailfold.changes.keys import key_reader
from trailfold.changes.position import Position, floor_of
from trailfold.changes.times import zone_suffix
from trailfold.changes.types import Kind
from trailfold.changes.values import Image, MisfitError
from trailfold.config.patterns import has_wildcard, matches_table, may_match_table, name_parts
from trailfold.config.settings import Settings
from trailfold.errors import ChunkError, SettingsError
from trailfold.formats.exports import read_export
from trailfold.formats.records import UNTYPED, Run
from trailfold.mapping.tables import TableMap
from trailfold.operating.export_types import READERS, infer_kinds, remedy_for
from trailfold.operating.folded import Folded
from trailfold.operating.history import History
from trailfold.operating.known import Known
from trailfold.operating.spill import Spill
from trailfold.pipeline.chunk import Chunk

logger = logging.getLogger("trailfold")


@dataclass
class Export:
    table: str
    """As the source or the targets name it."""
    files: Sequence[Chunk]
    null: str = ""
    on_read: Callable[[int], object] | None = None
    may_be_empty: bool = False
    covers_target: bool = False
    """Whether it has the rows of all the tables that share its target."""


def export_files(files: Sequence[Chunk]) -> list[Chunk]:
    """Without the mark that Spark and Hadoop leave beside an export's parts."""
    return [file for file in files if not file.name.endswith("_SUCCESS")] or list(files)


def _may_share_target(settings: Settings, table: str) -> bool:
    target = settings.in_targets(table)
    for pattern, entry in settings.tables.items():
        if entry.target and may_match_table(entry.target, target):
            pairs = zip_longest(name_parts(pattern)[::-1], name_parts(entry.target)[::-1])
            gathers = any(has_wildcard(own or "") and "*" not in (new or "") for own, new in pairs)
            if gathers or not matches_table(pattern, table):
                return True
    return False


class ExportReader:
    def __init__(self, export: Export, settings: Settings, known: Known) -> None:
        self._export = export
        self._settings = settings
        self._known = known
        self._source = source = settings.source_meant(export.table, known.table)
        self._own = settings.table(source)
        self._zone = zone_suffix(settings.time_zone)
        self._inferred: dict[str, Kind] | None = None
        if not (has_wildcard(source) or settings.selects(source)):
            raise SettingsError(f"{source} is not selected", "Correct `include` or `exclude`")
        if self._own.mode == "audit":
            raise SettingsError(
                f"{export.table} is an audit log, whose rows are changes", "Use its chunks"
            )
        if not export.covers_target and _may_share_target(settings, export.table):
            raise SettingsError(
                f"other tables than {export.table} can have the target {known.table}, and their "
                "rows are not in its export",
                "If it has all rows of that target, pass --whole-target",
            )

    def fold(self, position: Position, spill: Spill, history: History) -> Folded:
        """As a truncate, followed by an insert of each row."""
        folded = Folded(Table(self._known.table, self._known.key), spill, history)
        folded.is_export, folded.truncated = True, (floor := floor_of(position))
        history.see([position])
        header: set[str] = set()
        for file in self._export.files:
            with file.open(self._settings, self._export.on_read) as opened:
                for run in read_export(opened.stream, opened.origin, self._export.null):
                    if not run.records:
                        continue
                    own = set(run.records[0].after or ())
                    if own != (header := header or own):
                        raise ChunkError(
                            "its columns are not the other files'", "Export them alike"
                        )
                    folded.has_no_empty_text = run.shape is UNTYPED and not self._export.null
                    keyed = self._keyed(run, folded)
                    folded.lot.add((key, (floor, row, position, {}, {})) for key, row in keyed)
        if (key := folded.lot.repeated_key()) is not None:
            raise ChunkError(
                f"{self._export.files[0].location}: {len(folded.lot.get(key))} rows of the export "
                f"have one value of the key ({', '.join(folded.table.key)})",
                "Correct --key, or leave out the file that is there twice",
            )
        return folded

    def lacking_columns(self, folded: Folded) -> list[str]:
        lacking = self._known.kinds.keys() - folded.columns.keys() if folded.lot.size else ()
        return sorted(column for column in lacking if not self._own.is_left_out(column))

    def require_whole_table(self, folded: Folded) -> None:
        """Before the targets are made to match it."""
        location = self._export.files[0].location
        if not (folded.lot.size or self._export.may_be_empty):
            raise ChunkError(
                f"{location}: the export has no rows, so the table would be emptied",
                "Check that the export worked. If the table is empty, pass --empty",
            )
        if lacking := self.lacking_columns(folded):
            raise ChunkError(
                f"{location}: the export lacks {', '.join(lacking)}, which every row would lose",
                "Export it too, or name it in the table's `drop`",
            )

    def _keyed(self, run: Run, folded: Folded) -> list[tuple[str, Image]]:
        names = {column: self._spelling(column) for column in run.records[0].after or ()}
        if len(set(names.values())) < len(names):
            raise ChunkError("two of its columns are the same one", "Export each once")
        types = run.shape.types_of(self._export.table)
        shape = replace(
            run.shape,
            types_of=lambda _: {names[column]: kind for column, kind in types.items()},
            instants=frozenset(map(names.__getitem__, run.shape.instants)),
        )
        mapped = TableMap(self._source, self._own, shape, self._zone)
        kinds = self._kinds(names) if run.shape is UNTYPED else {}
        readers = [(column, READERS[kind]) for column, kind in kinds.items() if kind in READERS]
        columns = mapped.columns.image(dict.fromkeys(names.values()))
        folded.table = self._table(mapped, columns)
        folded.columns |= columns
        is_respelt, key_of = list(names) != list(names.values()), key_reader(folded.table)

        keyed = []
        for number, record in enumerate(run.records):
            row = record.after or {}
            column = ""
            try:
                for column, read in readers:
                    if (text := row[column]) is not None:
                        row[column] = read(text)
                column = ""
                if is_respelt:
                    row = dict(zip(names.values(), row.values(), strict=True))
                row = mapped.columns.image(row) if mapped.columns.changes_images else row
                keyed.append((key_of(row), row))
            except MisfitError as misfit:
                remedy = remedy_for(kinds[column]) if column else "Correct the export"
                error = ChunkError(f"the value of {column or 'the key'} {misfit}", remedy)
                raise error.at(run.place(number)) from None
        return keyed

    def _table(self, mapped: TableMap, columns: Image) -> Table:
        known = self._known
        table = mapped.table(known.key, columns, need_key=False)
        if not table.key:
            raise ChunkError(
                f"nothing names the key of {self._source}",
                f"Pass --key {self._source}=COLUMN or set the table's `key`",
            )
        if lacking := set(table.key) - columns.keys():
            raise ChunkError(
                f"the first line does not name the key column {min(lacking)}",
                "Put the columns' names there, with no title above them",
            )
        # The key of a table that has none is its columns, which an export can order otherwise.
        key = known.key if set(known.key) == set(table.key) else table.key
        return replace(table, name=known.table, key=key, holds=False)

    def _spelling(self, column: str) -> str:
        """An export's tool may have changed the letter case."""
        known = [*self._known.kinds, *self._known.key]
        if column in known:
            return column
        return next((name for name in known if name.lower() == column.lower()), column)

    def _kinds(self, names: dict[str, str]) -> dict[str, Kind | None]:
        kinds = {}
        for column, name in names.items():
            if new := self._own.new_name(name):
                declared = self._own.declared_type(new)
                kinds[column] = declared.kind if declared else self._known.kinds.get(new)
        if self._inferred is None:
            unknown = [column for column, kind in kinds.items() if kind is None]
            self._inferred = infer_kinds(unknown, self._texts()) if unknown else {}
            if self._inferred:
                logger.warning(
                    "nothing gives the types of %s, so they are read as the numbers or booleans "
                    "that all their values are. Declare them as `string` if they are text",
                    ", ".join(self._inferred),
                )
        return kinds | self._inferred

    def _texts(self) -> Iterator[list[Image]]:
        for file in self._export.files:
            with file.open(self._settings) as opened:
                for run in read_export(opened.stream, opened.origin, self._export.null):
                    if run.shape is UNTYPED:
                        yield [record.after or {} for record in run.records]
