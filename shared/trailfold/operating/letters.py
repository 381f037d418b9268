"""Tries dead letters again, and removes those that later changes have made pointless.

A letter's values keep their positions, so the join lets none of them overwrite a newer one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from trailfold.changes.change import Table
from trailfold.changes.dead_letter import SEARCH, VIEW, WAREHOUSE, DeadLetter
from trailfold.changes.position import NOWHERE
from trailfold.changes.state import RowState
from trailfold.changes.times import plain_time, zone_suffix
from trailfold.changes.types import Kind
from trailfold.config.settings import Settings
from trailfold.errors import SettingsError
from trailfold.operating.known import find_rows
from trailfold.operating.writing import Write, in_rounds
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import source_of
from trailfold.pipeline.dead_letters import Filed
from trailfold.search.client import Client
from trailfold.search.documents import decode_row
from trailfold.search.names import field_name
from trailfold.storage.base import Storage

_LETTERS_AT_ONCE = 20_000
_BYTES_AT_ONCE = 32 * 1024 * 1024

_Held = list[tuple[Filed, DeadLetter, RowState]]


@dataclass
class LettersReport:
    settled: int = 0
    """Their rows were written, or have been overwritten since."""
    unfit: int = 0
    """Those that no replay can settle."""
    errors: list[str] = field(default_factory=list)


def replay_letters(applier: Applier, chosen: Sequence[Filed]) -> LettersReport:
    report, state = LettersReport(), applier.state
    targets = applier.receipts.targets
    report.unfit = sum(filed.target not in (SEARCH, WAREHOUSE, VIEW) for filed in chosen)
    for target in sorted({f.target for f in chosen} & {SEARCH, WAREHOUSE} - targets):
        report.errors.append(f"there are letters for {target}, and the settings do not name it.")
    for held in _by_source(_in_lots(applier, chosen)):
        filed, first, _ = held[0]
        try:
            table = _table_of(first, applier.settings)
        except SettingsError as error:
            report.errors.append(
                f"{len(held):,} letter(s) do not name their table at the source, and "
                f'{error.cause}. Add "source": "SCHEMA.TABLE" to their files.'
            )
            continue
        rows = (
            Write(letter.chunk, letter.key or "", _as_now_declared(row, letter, table, applier))
            for _, letter, row in held
            if row.values
        )
        written = applier.write(in_rounds(table, rows, [filed.target]))
        report.errors += written.errors()
        if not written.failures:
            # Only now: until here, these are the only copy.
            for filed, _, _ in held:
                if filed.name not in written.dead_letters:
                    state.delete(filed.name)
            report.settled += max(len(held) - len(written.dead_letters), 0)
    if of_views := [filed for filed in chosen if filed.target == VIEW]:
        report.errors += applier.apply([]).errors()
        report.settled += sum(state.read(filed.name) is None for filed in of_views)
    return report


def prune_letters(applier: Applier, chosen: Sequence[Filed]) -> int:
    """Those whose every value the source has since changed or deleted."""
    pruned = 0
    for held in _in_lots(applier, chosen):
        for filed, _, row in held:
            if not row.values:
                applier.state.delete(filed.name)
                pruned += 1
    return pruned


def _in_lots(applier: Applier, chosen: Sequence[Filed]) -> Iterator[_Held]:
    """Each lot is of one table and target, and each letter has what is still news to that."""
    ours = sorted(
        (filed for filed in chosen if filed.target in applier.receipts.targets),
        key=lambda filed: (filed.table, filed.target),
    )
    for _, alike in groupby(ours, lambda filed: (filed.table, filed.target)):
        held: _Held = []
        size = 0
        for filed in alike:
            if (letter := filed.read(applier.state)) and letter.row:
                held.append((filed, letter, letter.row))
                size += filed.size
            if len(held) >= _LETTERS_AT_ONCE or size >= _BYTES_AT_ONCE:
                yield _without_the_overwritten(applier, held)
                held, size = [], 0
        if held:
            yield _without_the_overwritten(applier, held)


def _by_source(lots: Iterable[_Held]) -> Iterator[_Held]:
    """Tables that share a target each have their own settings."""
    for held in lots:
        for source in sorted({letter.source for _, letter, _ in held}):
            yield [(filed, letter, row) for filed, letter, row in held if letter.source == source]


def _without_the_overwritten(applier: Applier, held: _Held) -> _Held:
    letters = [letter for _, letter, _ in held]
    if letters[0].target == SEARCH:
        known = _indexed(Client(applier.settings.opensearch), letters)
    else:
        known = _staged(applier.state, held)
    return [
        (filed, letter, _news(row, own, letter.key_columns or key))
        for (filed, letter, row), (own, key) in zip(held, known, strict=True)
    ]


def _news(row: RowState, known: RowState, key: tuple[str, ...]) -> RowState:
    news = {c for c in row.values if row.position(c) > known.written_at(c)}
    kept = [column for column in row.values if news and (column in news or column in key)]
    positions = {column: row.position(column) for column in kept}
    return RowState(row.floor, {c: row.values[c] for c in kept}, row.base, positions)


def _indexed(
    client: Client, letters: list[DeadLetter]
) -> Iterator[tuple[RowState, tuple[str, ...]]]:
    rows, keys = find_rows(client, letters[0].table), [letter.key or "" for letter in letters]
    if not (rows and rows.tombstones):
        yield from ((RowState.deleted(NOWHERE), ()) for _ in letters)
        return
    documents = client.get(rows.index.path, keys)
    floors = rows.tombstones.look_up(keys)
    for key, letter in zip(keys, letters, strict=True):
        known = RowState.deleted(max(floors.get(key, NOWHERE), rows.mark.truncated))
        stored = decode_row(dict(documents[key]["_source"]) if key in documents else {})
        columns = {field_name(column): column for column in (letter.row or known).values}
        stored.values = {field: None for field in stored.values if field in columns}
        stored.positions = {f: at for f, at in stored.positions.items() if f in columns}
        # A replay that died may have brought the row back, and the next must remove it.
        is_stale = stored.values and min(map(stored.position, stored.values)) <= known.floor
        known.join(stored.renamed(columns))
        yield RowState.deleted(NOWHERE) if is_stale else known, rows.mark.key


def _staged(state: Storage, held: _Held) -> Iterator[tuple[RowState, tuple[str, ...]]]:
    from trailfold.warehouse.readings import key_reading, reading_of
    from trailfold.warehouse.staged_rows import StagedRows

    stage = StagedRows(state, held[0][0].table, min(row.oldest() for _, _, row in held))
    columns = [column for column in stage.schema.columns if column.is_key]
    key_of = key_reading({column.source: reading_of(column, None, "") for column in columns})
    known = {key_of(row.values): RowState.deleted(stage.truncated) for _, _, row in held}
    for image, staged in stage:
        if own := known.get(key_of(image)):
            own.join(staged)
    yield from ((known[key_of(row.values)], stage.schema.key) for _, _, row in held)


def _table_of(letter: DeadLetter, settings: Settings) -> Table:
    source = letter.source or settings.at_source(letter.table)
    own = settings.table(source)
    is_log = own.mode == "audit"
    logs_own = {*letter.key_columns, *own.audit_fields().values()}
    return Table(
        letter.table,
        letter.key_columns,
        declared_type=own.declared_type,
        is_left_out=lambda column: column not in logs_own and own.is_left_out(column),
        id_form=letter.id_form,
        is_log=is_log,
        source=source,
    )


def _as_now_declared(row: RowState, letter: DeadLetter, table: Table, applier: Applier) -> RowState:
    """The remedy may have been to drop a column, or to declare its type."""
    zone = zone_suffix(source_of(letter.chunk, applier.settings).time_zone)
    values = {column: v for column, v in row.values.items() if not table.is_left_out(column)}
    for column, value in values.items():
        declared = table.declared_type(column)
        if declared and declared.kind is Kind.TIMESTAMP:
            values[column] = plain_time(value, zone)
    return RowState(row.floor, values, row.base, {c: row.position(c) for c in values})
