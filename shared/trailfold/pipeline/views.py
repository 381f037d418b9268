"""The views' part in one run of the apply job: notes as rows are written, documents at its end.

A document whose rows come in several batches of the run is so built once.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from hashlib import sha256

from trailfold.changes.batch import Batch
from trailfold.config.settings import Settings
from trailfold.errors import OutageError, TableError, TrailfoldError
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.state import open_state
from trailfold.search.client import LATE_REQUEST_SECONDS, Client
from trailfold.search.pages import Pager, refresh
from trailfold.search.target import SearchTarget
from trailfold.search.views.catch_up import CatchUp, SwappedError
from trailfold.search.views.letters import Letters
from trailfold.search.views.notes import Kind, Lease, Listed, Note, Notes, for_rebuild, split
from trailfold.search.views.record import ViewRecord
from trailfold.search.views.repair import put_in_doubt
from trailfold.search.views.resolve import in_pieces
from trailfold.search.views.shape import View, declared_views
from trailfold.search.views.watch import TableWatch
from trailfold.storage.base import Storage

# A function cannot outlive its deadline. A command can, but holds no note for nearly this long.
_COMMAND_LEASE_SECONDS = 900
_WORTH_A_REFRESH = 1000


class Views:
    """What outlives a run."""

    def __init__(self, settings: Settings, client: Client, state: Storage) -> None:
        self.views = declared_views(settings)
        self.client = client
        self.state = state
        self.pager = Pager(client)

    def begin(self, chunks: Sequence[Chunk], deadline: Deadline, report: ApplyReport) -> "ViewRun":
        return ViewRun(self, chunks, deadline, report)

    def see_to_all(
        self, on_progress: Callable[[int, int], object] = lambda _done, _total: None
    ) -> ApplyReport:
        """As a command does at its end."""
        report = ApplyReport()
        self.begin([], Deadline(), report).catch_up(on_progress, is_errand=False)
        return report


def command_notes(client: Client) -> Notes:
    return Notes(client, Lease(_COMMAND_LEASE_SECONDS, []))


def repair_views(settings: Settings, ids_by_view: Mapping[str, Iterable[str]]) -> ApplyReport:
    """Builds these documents again, or removes those that have no row. Safe beside other workers.

    The ids are taken a piece at a time, so they can come straight from `view_differences`.
    """
    client = Client(settings.opensearch)
    views, notes = Views(settings, client, open_state(settings)), command_notes(client)
    by_name = {view.name: view for view in views.views}
    for name, ids in ids_by_view.items():
        for piece in in_pieces(ids):
            put_in_doubt(client, by_name[name], notes, views.pager, piece)
    return views.see_to_all()


class ViewRun:
    """A function sees to the notes of its own chunks, and its errand to all that are free. A
    command cannot count on a timer to follow it, and sees to every one."""

    def __init__(
        self, views: Views, chunks: Sequence[Chunk], deadline: Deadline, report: ApplyReport
    ) -> None:
        self._views = views
        self._deadline = deadline
        self._report = report
        self._is_command = deadline.is_endless()
        if self._is_command:
            lease = Lease(_COMMAND_LEASE_SECONDS, [])
        else:
            seconds = deadline.seconds_left() + LATE_REQUEST_SECONDS
            lease = Lease(seconds, sorted(set(map(_tag, chunks))))
        self._lease = lease
        self._notes = Notes(views.client, lease)
        self._is_stirred = False
        self._ahead = ThreadPoolExecutor(views.client.connections)
        self.target = SearchTarget(views.client, self._watch)

    def stir(self) -> None:
        """There may be notes for these chunks, from this call or from one that died."""
        self._is_stirred = True

    def catch_up(self, on_progress: Callable[[int, int], object], *, is_errand: bool) -> None:
        self._ahead.shutdown(cancel_futures=True)
        sees_to_all = self._is_command or is_errand
        if not (sees_to_all or self._is_stirred):
            return
        views = self._views.views
        try:
            names = [name for view in views for name in (view.name, for_rebuild(view.name))]
            listed = self._notes.listed(names, only_own=not sees_to_all)
            self._drop_notes_of_ended_rebuilds(listed)
        except TrailfoldError as error:
            self._report.view_errors.append(f"the views: {error}")
            return
        owed = {view: _owed(view, listed, is_errand) for view in views}
        # One view's backlog must not keep the others waiting.
        is_first = is_errand
        for view in sorted(views, key=lambda view: len(owed[view])):
            if not (owed[view] or sees_to_all):
                continue
            if self._deadline.is_near() and not is_first:
                self._report.views_left = True
                continue
            is_first = is_first and not owed[view]
            try:
                self._catch_up(view, owed[view], on_progress, is_errand)
            except TrailfoldError as error:
                self._report.view_errors.append(f"the view {view.name}: {error}")
                if isinstance(error, OutageError):
                    return
            finally:
                for entry in owed[view]:
                    self._report.note_lag(entry.note.since)

    def _drop_notes_of_ended_rebuilds(self, listed: list[Listed]) -> None:
        """A slow worker can post one after its rebuild has tidied up."""
        for view in self._views.views:
            own = [entry for entry in listed if entry.note.view == for_rebuild(view.name)]
            if own and not ViewRecord(self._views.client, view.name, self._notes).read().successor:
                self._notes.remove(own)

    def _catch_up(
        self,
        view: View,
        owed: list[Listed],
        on_progress: Callable[[int, int], object],
        is_errand: bool,
    ) -> None:
        views, report = self._views, self._report
        letters = Letters(views.state, view.name, report.dead_letters)
        if self._is_command:
            again = split(Note(view=view.name, kind=Kind.ROOTS), letters.ids())
            owed = owed + self._notes.post(again)
        finished: list[int] = []

        def on_piece(documents: int, waiting: int) -> None:
            finished.append(documents)
            on_progress(len(finished), len(finished) + waiting)

        def work_off(listed: list[Listed]) -> bool:
            job = CatchUp(views.client, view, notes, letters, views.pager, must_stop, on_piece)
            try:
                return job.run(listed, sees_to_all=sees_to_all)
            except SwappedError:
                listed = notes.listed([view.name], only_own=not sees_to_all)
            return work_off(_owed(view, listed, is_errand))

        notes, must_stop = self._notes, self._deadline.is_near
        sees_to_all = self._is_command or is_errand
        record = ViewRecord(views.client, view.name, notes)
        try:
            with self._turn(record) if is_errand else nullcontext(True) as may_work:
                if may_work and not work_off(owed):
                    report.views_left = True
        finally:
            report.documents += sum(finished)

    @contextmanager
    def _turn(self, record: ViewRecord) -> Iterator[bool]:
        until = time.time() + self._lease.seconds
        if not record.take_turn(until):
            yield False
            return
        try:
            yield True
        # After an outage nothing would answer, and the turn ends with its lease.
        except TableError:
            record.end_turn(until)
            raise
        self._report.views_left |= record.end_turn(until)

    def _watch(self, batch: Batch) -> TableWatch | None:
        watch = TableWatch(self._views.views, batch, self._notes, self.stir, self._refresh_ahead)
        return watch if watch.views else None

    def _refresh_ahead(self, index: str, noted: int) -> None:
        """While the next table is written, so that the refresh that counts finds little to do.
        Its failure can be ignored for the same reason. A command has more rounds to come."""
        if noted >= _WORTH_A_REFRESH and not self._is_command:
            self._ahead.submit(refresh, self._views.client, index)


def _owed(view: View, listed: list[Listed], is_errand: bool) -> list[Listed]:
    return [e for e in listed if e.note.view == view.name and (e.is_free or not is_errand)]


def _tag(chunk: Chunk) -> str:
    return sha256(chunk.location.encode(errors="surrogateescape")).hexdigest()[:10]
