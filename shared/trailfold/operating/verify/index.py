"""Holds a row index against a folded table. Each document says which changes wrote it."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from trailfold.changes.position import BEFORE_TRAILFOLD, LOWEST, NOWHERE, Position
from trailfold.changes.state import RowState
from trailfold.operating.folded import Folded, Row
from trailfold.operating.known import find_rows
from trailfold.operating.spill import Lot, Spill, side_by_side
from trailfold.operating.verify.differences import Difference, is_same, verdict_on
from trailfold.operating.writing import Write
from trailfold.search.client import Client
from trailfold.search.documents import decode_row
from trailfold.search.names import field_name
from trailfold.search.pages import EVERYTHING, Pager, refresh

_KEYS_AT_ONCE = 2000


class IndexCheck:
    def __init__(self, client: Client, folded: Folded, spill: Spill) -> None:
        self._client = client
        self._folded = folded
        self._spill = spill
        self._rows = rows = find_rows(client, folded.table.name)
        self._fields = {column: field_name(column) for column in folded.columns}
        self._is_inherited = bool(rows and not (rows.index.lineage or rows.mark.began_empty))
        self._lacking = max(folded.history.lacking(folded.truncated), default=NOWHERE)
        self.compared = 0
        self.notes = [] if rows else ["the index does not exist"]

    def differences(self, on_rows: Callable[[int], object]) -> Iterator[Difference]:
        differing = self._differing(on_rows)
        while some := list(islice(differing, _KEYS_AT_ONCE)):
            floors = self._floors([key for key, _, stored, _ in some if stored is None])
            for key, row, stored, fields in some:
                yield self._judged(key, row, stored or RowState.deleted(floors[key]), fields)

    def _differing(
        self, on_rows: Callable[[int], object]
    ) -> Iterator[tuple[str, Row, RowState | None, list[str]]]:
        folded = self._folded
        is_renamed = any(column != field for column, field in self._fields.items())
        gone = Row(RowState.deleted(folded.truncated), {})
        for key, row, stored in side_by_side(folded.rows(), self._documents(on_rows)):
            row = row or gone
            if not (row.state.values or stored):
                continue
            self.compared += 1
            wanted = self._as_fields(row.state).values if is_renamed else row.state.values
            found = stored.values if stored else {}
            if wanted != found and (fields := self._unlike(wanted, found)):
                yield key, row, stored, fields

    def _documents(self, on_rows: Callable[[int], object]) -> Iterator[tuple[str, RowState]]:
        if self._rows is None:
            return
        lot: Lot[tuple[int, dict[str, Any]]] = self._spill.lot()
        refresh(self._client, path := self._rows.index.path)
        for hits, _ in Pager(self._client).pages(path, EVERYTHING):
            lot.add((hit["_id"], (hit["sort"][0], hit["_source"])) for hit in hits)
            on_rows(len(hits))
        # One that is written meanwhile comes again.
        for key, versions in lot.groups():
            yield key, decode_row(max(versions, key=lambda version: version[0])[1])

    def _unlike(self, wanted: dict[str, Any], found: dict[str, Any]) -> list[str]:
        if not (wanted and found):
            return [*wanted, *found]
        folded = self._folded
        others = () if folded.is_export else found.keys() - wanted.keys()
        return [
            field
            for field in (*wanted, *sorted(f for f in others if not folded.table.is_left_out(f)))
            if not (is_same(wanted.get(field), found.get(field)))
            and not (folded.has_no_empty_text and (wanted[field], found.get(field)) == (None, ""))
        ]

    def _floors(self, keys: list[str]) -> dict[str, Position]:
        """Read after the documents, they tell of every delete that removed one."""
        tombstones = self._rows and self._rows.tombstones
        if not (tombstones and keys):
            return dict.fromkeys(keys, NOWHERE)
        found, truncated = tombstones.look_up(keys), tombstones.read_mark().truncated
        return {key: max(found.get(key, NOWHERE), truncated) for key in keys}

    def _judged(self, key: str, row: Row, stored: RowState, fields: list[str]) -> Difference:
        wanted = self._as_fields(row.state)
        wrong = [field for field in fields if not self._is_from_elsewhere(wanted, stored, field)]
        cells = {field: None for field in wrong if field in stored.values}
        state = row.state if row.state.values else RowState.deleted(row.state.floor or LOWEST)
        repair = Write("", key, state, {}, RowState(NOWHERE, cells, stored.base, stored.positions))
        shown = tuple(wrong or fields) if wanted.values and stored.values else ()
        is_traced = bool(stored.values) and stored.newest() != BEFORE_TRAILFOLD
        may_be_stale = bool(wanted.values) and not is_traced and self._lacking > wanted.oldest()
        verdict = verdict_on(wanted, bool(stored.values), wrong)
        return Difference(verdict, key, shown, repair, may_be_stale)

    def _is_from_elsewhere(self, wanted: RowState, stored: RowState, field: str) -> bool:
        if (at := stored.written_at(field)) <= wanted.written_at(field):
            return False
        if at == BEFORE_TRAILFOLD:
            return self._is_inherited
        # A change that is among the chunks did not write this, or the fold would have it.
        return field not in stored.values or not self._folded.has_change(at)

    def _as_fields(self, state: RowState) -> RowState:
        return state.renamed(self._fields)
