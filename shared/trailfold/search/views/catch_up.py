"""Brings one view up to its notes, so that order, repeats and crashes cannot matter.

1. Raise the view's revision, then refresh the row indexes.
2. Follow the notes up to the ids of documents, and store those as pieces.
3. Claim a piece, join its documents from the rows, and write them.
4. If the revision has moved, refresh and join them again, and write those that differ.

Whoever writes a document last has either seen a row's change, or sees the revision that the
change's own worker raised before it looked at that document.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import NamedTuple

from trailfold.errors import OutageError, TableError, TrailfoldError
from trailfold.search.client import Client
from trailfold.search.pages import Pager
from trailfold.search.views.assemble import Assembler, Built, in_parts
from trailfold.search.views.indexes import ViewIndexes
from trailfold.search.views.letters import Letters
from trailfold.search.views.mappings import wanted_fields
from trailfold.search.views.misspelt import unseen_names
from trailfold.search.views.notes import Kind, Listed, Note, Notes, for_rebuild, split
from trailfold.search.views.publish import Publisher
from trailfold.search.views.rake import Rake
from trailfold.search.views.record import Record, ViewRecord
from trailfold.search.views.refills import Refills
from trailfold.search.views.resolve import Resolver
from trailfold.search.views.shape import View
from trailfold.search.views.tables import (
    Tables,
    find_tables,
    latest_fields,
    refresh_rows,
    require_joinable,
)

logger = logging.getLogger("trailfold")

_LONGEST_SWAP_SECONDS = 600


class SwappedError(Exception):
    """A rebuild has begun to swap the indexes. The notes are as they were, for a fresh start."""


class _Look(NamedTuple):
    revision: int
    """Read before the tables were found and refreshed."""
    assembler: Assembler
    tables: Tables


class CatchUp:
    def __init__(
        self,
        client: Client,
        view: View,
        notes: Notes,
        letters: Letters,
        pager: Pager,
        must_stop: Callable[[], bool],
        on_piece: Callable[[int, int], object],
    ) -> None:
        """`on_piece` gets the documents that a piece has finished, and the pieces that wait."""
        self._client = client
        self._view = view
        self._notes = notes
        self._letters = letters
        self._pager = pager
        self._must_stop = must_stop
        self._on_piece = on_piece
        self.record = ViewRecord(client, view.name, notes)
        self._refills = Refills(client, view, notes, self.record)
        self._indexes = ViewIndexes(client, view, self.record, self._refills, pager)
        self._rake = Rake(view.settings.stop_words)
        self._look = self._new_look(0, {})
        self._looking = Lock()
        self._swaps: int | None = None

    def run(self, listed: list[Listed], *, sees_to_all: bool) -> bool:
        """False if the time ran out first."""
        try:
            return self._work_off(listed) if self._prepare(listed, sees_to_all) else True
        except TrailfoldError as error:
            if isinstance(error, TableError) and self._swaps is not None:
                with suppress(TrailfoldError):
                    self._current_record()
            raise self._indexes.without_values(error) from None

    def _prepare(self, listed: list[Listed], sees_to_all: bool) -> bool:
        view = self._view
        record = self._announce() if listed else self.record.read()
        self._swaps = record.swaps
        if 0 < record.swapping_since < time.time() - _LONGEST_SWAP_SECONDS:
            raise TableError(
                "it waits for a rebuild that began to swap its indexes, and has not ended",
                f"Run `trailfold rebuild {view.name}` again, or with --abandon",
            )
        if record.swapping_since:
            logger.warning("the view %s waits for a rebuild to swap its indexes", view.name)
            return False
        # Warm functions with old and new settings would otherwise fill it by turns.
        if record.digest not in ("", view.digest) and not sees_to_all:
            logger.warning(
                "the settings of the view %s have changed, so it awaits a tick", view.name
            )
            return False
        tables = self._look.tables if listed else find_tables(self._client, view)
        self._indexes.open(view.name)
        self._refills.ask_if_in_doubt(record, tables, sees_to_all=sees_to_all)
        if sees_to_all:
            self._indexes.notice_deleted(record)
            for doubt in unseen_names(self._client, view, tables):
                logger.warning("the view %s %s", view.name, doubt)
        return True

    def _work_off(self, listed: list[Listed]) -> bool:
        while True:
            if refills := self._refills.take():
                listed = listed + refills
                self._announce()
            if not listed:
                return True
            pieces = [e for e in listed if e.note.kind is Kind.PIECE and e.is_free]
            others = [e for e in listed if e.note.kind is not Kind.PIECE or not e.is_free]
            if others:
                listed = pieces + self._resolver().resolve(others)
            elif self._build_all(sorted(pieces, key=lambda entry: entry.note.since)):
                listed = []
            else:
                return False
            if listed and self._must_stop():
                return False

    def _announce(self) -> Record:
        def raise_revision(record: Record) -> None:
            record.revision += 1

        record = self.record.update(raise_revision)
        self._look_at(record.revision)
        return record

    def _look_at(self, revision: int) -> _Look:
        with self._looking:
            if revision > self._look.revision:
                tables = find_tables(self._client, self._view)
                require_joinable(self._view, tables)
                refresh_rows(self._client, tables)
                self._look = self._new_look(revision, tables)
            return self._look

    def _new_look(self, revision: int, tables: Tables) -> _Look:
        return _Look(revision, Assembler(self._view, tables, self._pager, self._rake), tables)

    def _resolver(self) -> Resolver:
        pages = self._indexes.document_pages
        tables = self._look.tables
        return Resolver(self._view, tables, self._notes, self._pager, pages, self._must_stop)

    def _build_all(self, pieces: list[Listed]) -> bool:
        # One more than the requests in flight, since one is always joining or encoding.
        with ThreadPoolExecutor(self._client.connections + 1) as pool:
            work = partial(self._build, len(pieces))
            return all(list(pool.map(work, range(len(pieces)), pieces)))

    def _build(self, total: int, number: int, piece: Listed) -> bool:
        if number and self._must_stop():
            return False
        if (note := self._notes.claim(piece.id)) is None:
            return True
        lost = self._client.lost_creates
        try:
            left = self._settle(note.items)
        except OutageError:
            # A write may still land, so the piece stays under its lease.
            raise
        except Exception:
            self._release(piece, note.items, lost)
            raise
        self._release(piece, left, lost)
        finished = self._letters.sound({*note.items} - {*left})
        self._on_piece(len(finished), total - number - 1)
        return not left

    def _release(self, piece: Listed, left: list[str], lost_creates_before: int) -> None:
        """After a request that may still land, the piece is built again when its lease ends."""
        if self._client.lost_creates == lost_creates_before:
            self._notes.release(piece, left)

    def _settle(self, ids: list[str]) -> list[str]:
        """Gives those that the time did not suffice for."""
        waiting: list[tuple[list[str], Built | None]] = [(ids, None)]
        left: list[str] = []
        has_advanced = False
        while waiting and not (has_advanced and self._must_stop()):
            ids, written = waiting.pop()
            look = self._look
            if (built := look.assembler.if_small_enough(ids)) is None:
                waiting += [(part, written) for part in in_parts(ids)]
                continue
            if written is not None:
                ids = [id_ for id_ in ids if built.get(id_) != written.get(id_)]
            is_checked = written is not None
            if ids:
                built = {id_: built[id_] for id_ in ids if id_ in built}
                left += (skipped := self._publish(ids, built, look))
                if self._has_moved(look, ids):
                    waiting.append(([id_ for id_ in ids if id_ not in skipped], built))
                else:
                    is_checked = True
            has_advanced = has_advanced or is_checked
        return [*left, *(id_ for unsettled, _ in waiting for id_ in unsettled)]

    def _publish(self, ids: list[str], built: Built, look: _Look) -> set[str]:
        """Gives those that the time did not suffice for."""
        wanted = wanted_fields(self._view, latest_fields(self._client, look.tables))
        publisher = Publisher(self._client, self._view, self._indexes, self._must_stop)
        publisher.publish(ids, built, wanted, self._current_record())
        self._letters.settle(set(ids) - publisher.skipped, publisher.faults)
        return publisher.skipped

    def _current_record(self) -> Record:
        if (record := self.record.read()).swaps != self._swaps:
            raise SwappedError
        return record

    def _has_moved(self, look: _Look, written: list[str]) -> bool:
        record = self._current_record()
        if record.successor:
            note = Note(view=for_rebuild(self._view.name), kind=Kind.PIECE)
            self._notes.post(split(note, written))
        if record.digest != self._view.digest:
            raise TableError(
                "another worker declares it otherwise", "Give all workers the same settings"
            )
        return self._look_at(record.revision).revision != look.revision
