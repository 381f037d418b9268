"""When a whole view must be built, since no note tells of all that it lacks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from trailfold.search.client import Client
from trailfold.search.tombstones import Mark, Tombstones
from trailfold.search.views.notes import Listed, Notes, as_listed, whole_view
from trailfold.search.views.record import Record, ViewRecord
from trailfold.search.views.shape import View
from trailfold.search.views.tables import RowIndex, Tables

# A warm function keeps its settings for 5 minutes, and its last call can take 15.
_OLD_SETTINGS_SECONDS = 1500


class Refills:
    def __init__(self, client: Client, view: View, notes: Notes, record: ViewRecord) -> None:
        self._client = client
        self._view = view
        self._notes = notes
        self._record = record
        self._listed: list[Listed] = []

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Around the writes that remove the sign that the whole view must be built."""
        with self._notes.holding() as held:
            held.add(whole_view(self._view.name))
            yield
        self._notes.set_free()
        self._listed += (as_listed(id_, note) for id_, note in held.notes.items())

    def take(self) -> list[Listed]:
        listed, self._listed = self._listed, []
        return listed

    def ask_if_in_doubt(self, record: Record, tables: Tables, *, sees_to_all: bool) -> None:
        """The record was read before the tables were found, or a new one would seem deleted."""
        view = self._view
        lineages = {table: rows.life for table, rows in tables.items()}
        untold = [rows for rows in tables.values() if self._was_not_told(rows)]
        is_due = 0 < record.refill_at < time.time()

        def register(mark: Mark) -> None:
            mark.views[view.name] = view.digest

        def enter(latest: Record) -> None:
            latest.digest, latest.lineages = view.digest, lineages
            latest.was_scattered |= view.is_scattered
            # A worker that does not know the view may yet write, and die before it can say so.
            if untold:
                latest.refill_at = time.time() + _OLD_SETTINGS_SECONDS
            elif is_due and latest.refill_at == record.refill_at:
                latest.refill_at = 0

        # Until all warm functions know a new view, each of their calls leaves it untold again.
        is_owed_rows = sees_to_all and (untold or is_due)
        has_lost_rows = record.lineages.items() - lineages.items()
        if is_owed_rows or has_lost_rows or record.digest != view.digest:
            with self.asking():
                for rows in untold:
                    Tombstones(self._client, rows.name, rows.index.lineage).update_mark(register)
                self._record.update(enter)
        elif record.lineages != lineages:
            self._record.update(lambda latest: latest.lineages.update(lineages))

    def _was_not_told(self, rows: RowIndex) -> bool:
        is_still_empty = rows.index.lineage and not rows.mark.table
        return not is_still_empty and rows.mark.views.get(self._view.name) != self._view.digest
