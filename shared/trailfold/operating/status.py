"""How each table stands in each target. It changes nothing, and wakes no engine."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from trailfold.changes.counts import Counts
from trailfold.changes.dead_letter import ALL_TARGETS, SEARCH, VIEW, WAREHOUSE
from trailfold.changes.position import Position, epoch_of, pos_of
from trailfold.config.patterns import has_wildcard, matches_table
from trailfold.errors import SettingsError, TableError, TrailfoldError
from trailfold.operating.backlog import UNKNOWN_TABLE, Backlog, find_backlog
from trailfold.operating.known import find_rows, read_schema
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.dead_letters import filed_letters
from trailfold.pipeline.pauses import pauses_record
from trailfold.pipeline.stats import Totals, read_stats
from trailfold.search.client import Client
from trailfold.warehouse.ledger import ledger_record
from trailfold.warehouse.names import target_name
from trailfold.warehouse.pending import pending_notes, pending_tables
from trailfold.warehouse.table_names import claimed_targets

_PARALLEL_REQUESTS = 8


class Line(Struct, kw_only=True):
    table: str
    """Or the view."""
    target: str
    epoch: int | None = None
    position: str | None = None
    """The highest that is in the target. A lower one may still be pending."""
    last_commit: str | None = None
    last_applied: str | None = None
    lag_seconds: float = 0
    """The age of the oldest change that is known to be waiting."""
    pending_chunks: int = 0
    pending_merges: int = 0
    """Stage files."""
    pending_notes: int = 0
    """Of a view."""
    inserts: int = 0
    updates: int = 0
    deletes: int = 0
    truncates: int = 0
    dead_letters: int = 0
    held: list[str] = []
    """Why, and what to do."""
    state: Literal["ok", "dead letters", "late", "held"] = "ok"

    def judge(self, max_lag: float) -> None:
        if self.held or self.lag_seconds > max_lag:
            self.state = "held" if self.held else "late"
        elif self.dead_letters:
            self.state = "dead letters"

    def at(self, position: Position) -> None:
        self.epoch, self.position = (
            (epoch_of(position), pos_of(position)) if position else (None, None)
        )

    def waits_since(self, since: float | None) -> None:
        self.lag_seconds = max(self.lag_seconds, round(time.time() - since, 3) if since else 0)


class Status(Struct):
    format: int
    lines: list[Line]
    pauses: list[str]
    has_looked_for_chunks: bool


class _Reader:
    def __init__(self, applier: Applier, paths: Sequence[str]) -> None:
        self._state = state = applier.state
        self._applier = applier
        self.backlog = find_backlog(applier, paths)
        self.stats = read_stats(state)
        self.pauses = pauses_record(state).read()
        self.letters = Counter((filed.table, filed.target) for filed in filed_letters(state))
        self.staged = pending_tables(state)

    def line(self, table: str, target: str) -> Line:
        totals = self.stats.get(table) or Totals()
        counts, backlog = totals.counts.get(target, Counts()), self.backlog.get((table, target))
        line = Line(
            table=table,
            target=target,
            last_commit=_spelt(counts.last_commit),
            last_applied=_spelt(totals.applied_at.get(target)),
            inserts=counts.inserts,
            updates=counts.updates,
            deletes=counts.deletes,
            truncates=counts.truncates,
            dead_letters=self.letters[table, target] + self.letters[table, ALL_TARGETS],
        )
        line.at(counts.last)
        if pause := self.pauses.holding(target, None if table == UNKNOWN_TABLE else table):
            line.held.append(f"{pause} since {_spelt(pause.since)}. Run `trailfold resume`.")
        if self._is_held_by_letters(table):
            line.held.append('`on_bad_row` is "hold". Replay or discard its dead letters.')
        if backlog:
            _add_backlog(line, backlog)
        if target == WAREHOUSE and table != UNKNOWN_TABLE:
            self._add_merges(line, target_name(table))
        return line

    def _is_held_by_letters(self, table: str) -> bool:
        first = next(filed_letters(self._state, table), None) if self._has_letters(table) else None
        if first is None:
            return False
        settings, source = self._applier.settings, ""
        with suppress(TableError):
            source = letter.source if (letter := first.read(self._state)) else ""
        with suppress(SettingsError):
            source = source or settings.at_source(table)
        return settings.table(source or table).on_bad_row == "hold"

    def _has_letters(self, table: str) -> bool:
        return any(self.letters[table, target] for target in (SEARCH, WAREHOUSE, ALL_TARGETS))

    def _add_merges(self, line: Line, name: str) -> None:
        if name not in self.staged and line.position:
            return
        ledger = ledger_record(self._state, name).read()
        line.at(ledger.merged_to or ("" if name in self.staged else ledger.high_water))
        if name in self.staged:
            line.pending_merges = len(pending_notes(self._state, name, is_in_doubt=False))
            line.waits_since(self.staged[name])
            line.held += [f"its merge fails: {ledger.error}"] if ledger.error else []


def read_status(applier: Applier, paths: Sequence[str], named: Sequence[str] = ()) -> Status:
    """The cluster is asked for those of the `named` tables that the state does not tell of."""
    paths = [*paths, *applier.settings.sweep.paths]
    reader = _Reader(applier, paths)
    tables = {*reader.stats, *(table for table, target in reader.letters if target != VIEW)}
    tables |= {table for table, _ in reader.backlog if table != UNKNOWN_TABLE}
    staged = {*reader.staged, *claimed_targets(applier.state)}
    tables |= set(_unnamed(applier, staged - set(map(target_name, tables))))
    unknown = [name for name in named if not any(matches_table(name, own) for own in tables)]
    tables |= set(_indexed(applier, unknown))
    pairs = {(table, target) for table in tables for target in applier.receipts.targets}
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        lines = list(pool.map(lambda pair: reader.line(*pair), sorted({*pairs, *reader.backlog})))
    lines += _of_views(applier, reader)
    return Status(1, lines, list(map(str, reader.pauses.pauses)), bool(paths))


def _unnamed(applier: Applier, targets: set[str]) -> Iterator[str]:
    """Tables that were staged, and have no counts."""
    return filter(None, (read_schema(applier.state, target).table for target in sorted(targets)))


def _indexed(applier: Applier, names: Sequence[str]) -> Iterator[str]:
    for name in names if applier.settings.opensearch.url else ():
        rows = None if has_wildcard(name) else find_rows(_impatient_client(applier), name)
        # Two names can give one index.
        if rows and matches_table(name, rows.mark.table):
            yield rows.mark.table


def _impatient_client(applier: Applier) -> Client:
    """A monitor must not wait for a cluster that is down."""
    return Client(replace(applier.settings.opensearch, retry_seconds=0))


def _of_views(applier: Applier, reader: _Reader) -> Iterator[Line]:
    if applier.views is None:
        return
    from trailfold.search.views.backlog import view_backlog

    client = _impatient_client(applier)
    for view in applier.views.views:
        line = Line(table=view.name, target=VIEW, dead_letters=reader.letters[view.name, VIEW])
        if pause := reader.pauses.holding(SEARCH):
            line.held.append(f"{pause}. Run `trailfold resume`.")
        try:
            line.pending_notes, since, _ = view_backlog(client, view)
            line.waits_since(since)
        except TrailfoldError as error:
            line.held.append(str(error))
        yield line


def _add_backlog(line: Line, backlog: Backlog) -> None:
    line.pending_chunks = backlog.chunks
    line.waits_since(backlog.since)
    if backlog.errors:
        line.held.append(f"{len(backlog.errors):,} chunk(s) fail. The first: {backlog.errors[0]}")


def _spelt(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%FT%TZ}"
