"""Holds a warehouse table against a folded one. Only the stage says which changes wrote a row."""

from collections.abc import Callable, Iterator
from itertools import islice

from trailfold.changes.keys import key_reader
from trailfold.changes.position import (
    EVERYWHERE,
    LOWEST,
    NOWHERE,
    Position,
    position_text,
    values_over,
)
from trailfold.changes.state import RowState
from trailfold.changes.times import zone_suffix
from trailfold.changes.values import Image, MisfitError
from trailfold.config.settings import Settings
from trailfold.errors import TableError
from trailfold.operating.folded import Folded, Row
from trailfold.operating.known import read_schema
from trailfold.operating.spill import Lot, Spill, side_by_side
from trailfold.operating.verify.differences import (
    Difference,
    Verdict,
    is_same,
    verdict_on,
)
from trailfold.operating.writing import Write
from trailfold.storage.base import Storage
from trailfold.warehouse.engines.base import Engine
from trailfold.warehouse.landmarks import kept_landmarks
from trailfold.warehouse.ledger import ledger_record
from trailfold.warehouse.names import target_name
from trailfold.warehouse.pending import pending_notes
from trailfold.warehouse.plan import Seal
from trailfold.warehouse.reading import read_table
from trailfold.warehouse.readings import key_reading, reading_of
from trailfold.warehouse.reshape import real_names
from trailfold.warehouse.staged_rows import StagedRows

_ROWS_AT_ONCE = 1000

_Differing = tuple[str, Row, Image | None, list[str]]


class TableCheck:
    def __init__(
        self, settings: Settings, state: Storage, engine: Engine, folded: Folded, spill: Spill
    ) -> None:
        self._state = state
        self._folded = folded
        self._spill = spill
        self._schema = schema = read_schema(state, name := folded.table.name)
        schema.key = schema.key or folded.table.key
        schema.add_columns(folded.columns)
        self._table = read_table(engine, name)
        self._ledger = ledger_record(state, target_name(name)).read()
        if (
            self._table
            and self._table.seal
            and Seal.parse(self._table.seal).ledger != self._ledger.id
        ):
            raise TableError("the table is merged from another state bucket", "Give that --state")
        types = self._table.types if self._table else {}
        names = real_names(engine.dialect, schema, types)
        zone = zone_suffix(settings.time_zone)
        self._names, self._readings = {}, {}
        for column, real in zip(schema.columns, names, strict=True):
            is_dropped = folded.table.is_left_out(column.source)
            if column.source in folded.columns or not (folded.is_export or is_dropped):
                self._names[column.source] = real
                self._readings[column.source] = reading_of(column, types.get(real), zone)
        self._key = key_reading({column: self._readings[column] for column in schema.key})
        self.compared = 0
        self.notes = [] if self._table else ["the table does not exist"]
        if waiting := len(pending_notes(state, target_name(name), is_in_doubt=False)):
            self.notes.append(f"{waiting:,} stage file(s) await `trailfold merge`")

    def differences(self, on_rows: Callable[[int], object]) -> Iterator[Difference]:
        differing: Lot[_Differing] = self._spill.lot()
        oldest = EVERYWHERE
        gone = "", Row(RowState.deleted(self._folded.truncated), {})
        for key, wanted, found in side_by_side(self._wanted(), self._found(on_rows)):
            id_, row = wanted or gone
            if not (row.state.values or found):
                continue
            self.compared += 1
            own, *twins = found or [None]
            if twins:
                yield Difference(Verdict.DUPLICATE, id_ or self._id(own))
            if columns := self._unlike(row.state.values, own):
                differing.add([(key, (id_ or self._id(own), row, own, columns))])
                oldest = min(oldest, *(row.state.written_at(column) for column in columns))
        if differing.size:
            yield from self._judged(
                differing, StagedRows(self._state, self._folded.table.name, oldest)
            )

    def _wanted(self) -> Iterator[tuple[str, tuple[str, Row]]]:
        """Keys that a chunk spells in two ways can be one to the table."""
        lot: Lot[tuple[str, RowState, Image]] = self._spill.lot()
        rows = self._folded.rows()
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            lot.add(
                (self._key(row.state.values or row.key_image), (id_, *row)) for id_, row in some
            )
        for key, ((id_, state, image), *others) in lot.groups():
            for _, other, _ in others:
                state.join(other)
            yield key, (id_, Row(state, image))

    def _found(self, on_rows: Callable[[int], object]) -> Iterator[tuple[str, list[Image]]]:
        lot: Lot[Image] = self._spill.lot()
        names = self._names.items()
        while self._table and (some := list(islice(self._table.rows, _ROWS_AT_ONCE))):
            rows = [{source: row.get(name) for source, name in names} for row in some]
            lot.add((self._key(row), row) for row in rows)
            on_rows(len(rows))
        return lot.groups()

    def _unlike(self, wanted: Image, found: Image | None) -> list[str]:
        if not (wanted and found):
            row = wanted or found or {}
            return [c for c in self._names if c in self._schema.key or row.get(c) is not None]
        unlike = []
        for column, read in self._readings.items():
            one, other = wanted.get(column), found[column]
            if one == other:
                continue
            if one is None or other is None:
                is_alike = other == "" and self._folded.has_no_empty_text
            else:
                is_alike = str(one) == other or read(one) == read(other) or is_same(one, other)
            if not is_alike:
                unlike.append(column)
        return unlike

    def _id(self, row: Image | None) -> str:
        try:
            return key_reader(self._folded.table)(row or {}) or self._key(row or {})
        except (KeyError, MisfitError):
            return self._key(row or {})

    def _judged(self, differing: Lot[_Differing], stage: StagedRows) -> Iterator[Difference]:
        staged: Lot[RowState] = self._spill.lot()
        staged.add((self._key(image), state) for image, state in stage)
        blind_below = self._blind_below(stage)
        for _, own, states in side_by_side(differing.groups(), staged.groups()):
            if own is None:
                continue
            [(id_, row, found, columns)] = own
            known = RowState.deleted(stage.truncated)
            for state in states or ():
                known.join(state)
            wrong = [
                column
                for column in columns
                if known.written_at(column) <= (at := row.state.written_at(column))
                and at >= blind_below
            ]
            shown = tuple(wrong or columns) if row.state.values and found else ()
            repair = self._repair(id_, row, found, wrong, stage.schema.kept.open_from)
            # No change explains a table that is gone, though its repair is still only what is sure.
            verdict = verdict_on(row.state, found is not None, wrong if self._table else columns)
            yield Difference(verdict, id_, shown, repair)

    def _blind_below(self, stage: StagedRows) -> Position:
        """Below this, something may have written a column and left no trace in the stage."""
        folded, kept = self._folded, stage.schema.kept
        # A repair from an older export would be lifted, and so leave no trace itself.
        pruned_to = kept.open_from if folded.is_export else kept.whole_from
        landmarks = kept_landmarks(self._state, target_name(folded.table.name), folded.truncated)
        if pruned_to > folded.truncated and (
            folded.is_export
            or kept.exported_to > folded.truncated
            or folded.count_other_chunks()
            or not folded.has_all(landmarks)
        ):
            outcome = (
                "older differences are undecided. A newer export decides them"
                if self._table
                else "a repair cannot fill the table. Run `trailfold replay` or `trailfold load`"
            )
            self.notes.append(
                f"the stage is pruned up to {position_text(pruned_to)}, and not all that it "
                f"held is known to be among what was given, so {outcome}"
            )
            return pruned_to
        return NOWHERE if self._table is None or self._ledger.created_here else LOWEST

    def _repair(
        self, id_: str, row: Row, found: Image | None, wrong: list[str], open_from: Position
    ) -> Write | None:
        """Only what is wrong is staged, where it belongs or else as early as the stage allows."""
        wanted, key = row.state, self._schema.key
        lowest = max(LOWEST, open_from)
        if not wanted.values:
            image = row.key_image or {column: (found or {})[column] for column in key}
            if not set(key) <= set(wrong):
                return None
            return Write("", id_, RowState.deleted(max(wanted.floor, lowest)), image)
        positions = {c: values_over(max(wanted.written_at(c), lowest)) for c in wrong}
        if not positions:
            return None
        # The merge takes the key's position for that of the row's newest change.
        newest = max(positions.values())
        values = {column: wanted.values.get(column) for column in (*key, *wrong)}
        return Write(
            "", id_, RowState(NOWHERE, values, newest, positions | dict.fromkeys(key, newest))
        )
