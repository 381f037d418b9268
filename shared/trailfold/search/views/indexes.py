"""The indexes that a view writes."""

import re
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from threading import Lock
from typing import Any
from urllib.parse import quote

from trailfold.errors import OutageError, TableError, TrailfoldError
from trailfold.search.client import Client, RefusedError
from trailfold.search.index import Index, explained, open_index, read_index
from trailfold.search.mappings import extend_mapping, require_whole_source
from trailfold.search.names import is_index_name, stem
from trailfold.search.pages import EVERYTHING, WHOLE_SOURCE, Hit, Page, Pager
from trailfold.search.views.copies import TRAIL_ONLY, find_copies, path_groups, refreshed
from trailfold.search.views.mappings import (
    Fields,
    declared_mapping,
    flat_settings,
    index_definition,
    lacking_fields,
    spelt,
)
from trailfold.search.views.record import Record, ViewRecord
from trailfold.search.views.refills import Refills
from trailfold.search.views.shape import View

MAX_INDEXES = 500


class UnfitIndexError(Exception):
    """A column's value gives no index that the view may write. Its text quotes the value."""


class ViewIndexes:
    def __init__(
        self, client: Client, view: View, record: ViewRecord, refills: Refills, pager: Pager
    ) -> None:
        self._client = client
        self._view = view
        self._record = record
        self._refills = refills
        self._pager = pager
        self._open: dict[str, Index] = {}
        self._lock = Lock()
        self._met: set[str] = set()

    def open(self, name: str) -> Index:
        """It is in the record before it gets any document."""
        with self._lock:
            if name not in self._open:
                self._open[name] = self._entered(name, self._record.read())
            return self._open[name]

    def lasting(self, path: str) -> str:
        """By which an index is the same one before and after a rebuild."""
        return stem(path)

    def notice_deleted(self, record: Record) -> None:
        """Of those that values chose. Nothing else would open one whose rows do not change."""
        chosen = {n: uuid for n, uuid in record.indexes.items() if uuid and n != self._view.name}
        self._met.update(chosen)
        live = {
            about["settings"]["index"]["uuid"]
            for paths in path_groups(chosen)
            for about in self._client.request(
                "GET", f"/{paths}/_settings/index.uuid", ignore_unavailable="true"
            ).values()
        }
        gone = {name: uuid for name, uuid in chosen.items() if uuid not in live}

        def forget(latest: Record) -> None:
            latest.indexes |= {name: "" for name, _ in gone.items() & latest.indexes.items()}

        if gone:
            with self._refills.asking():
                self._record.update(forget)

    def without_values(self, error: TrailfoldError) -> TrailfoldError:
        return without_values(error, self._view, self._met)

    def mapped(self, name: str, wanted: Fields) -> Index:
        """With the fields that it lacked."""
        self.open(name)
        with self._lock:
            self._open[name] = extend_mapping(
                self._client, self._open[name], lambda mapping: lacking_fields(wanted, mapping)
            )
            return self._open[name]

    def copies(self, ids: list[str], record: Record) -> Iterator[Hit]:
        """In any of the indexes, under any routing."""
        fetch = WHOLE_SOURCE if self._view.settings.write == "merge" else TRAIL_ONLY
        return find_copies(self._pager, self._refreshed(record), ids, fetch)

    def document_pages(self, cursor: int) -> Iterator[Page]:
        """Of all the indexes, with one cursor for them all."""
        scans = [
            self._pager.pages(p, EVERYTHING, cursor, TRAIL_ONLY, ignore_unavailable="true")
            for p in self._refreshed(self._record.read())
        ]
        cursors = dict.fromkeys(range(len(scans)), cursor)
        while cursors:
            behind = min(cursors, key=cursors.__getitem__)
            hits, reached = next(scans[behind])
            if reached is None:
                del cursors[behind]
            else:
                cursors[behind] = reached
            yield Page(hits, min(cursors.values(), default=None))

    def _refreshed(self, record: Record) -> list[str]:
        self._met.update(record.indexes)
        return refreshed(self._client, record.indexes)

    def _entered(self, name: str, record: Record) -> Index:
        client, view, known = self._client, self._view, record.indexes.get(name)
        self._admit(name, 0 if known else sum(map(bool, record.indexes.values())))
        with explained(f"{name} cannot be created", "Correct the view or the cluster's limit"):
            index = open_index(client, name, index_definition(view))
        self._require_own(name, index)
        [about] = client.request("GET", f"/{index.path}/_settings?flat_settings=true").values()
        uuid = about["settings"]["index.uuid"]
        if (known, record.declared.get(name)) == (uuid, view.digest):
            return index

        try:
            misfit = f"{name} does not take the view's shape, `mappings` or `settings`"
            with explained(misfit, f"Correct it, or run `trailfold rebuild {view.name}`"):
                self._declare(index, about["settings"])
        except TableError as error:
            # Another program's index, which a value happens to name, must not stop the view.
            if known or name == view.name or isinstance(error, RefusedError):
                raise
            raise UnfitIndexError(f"{error.cause}. Correct the value, or that index") from None

        def enter(latest: Record) -> None:
            latest.indexes[name], latest.declared[name] = uuid, view.digest

        with self._refills.asking() if known and known != uuid else nullcontext():
            self._record.update(enter)
        return read_index(client, index.path)

    def _admit(self, name: str, others: int) -> None:
        if not is_index_name(name):
            raise UnfitIndexError(f"{name!r} is no name for an index. Correct the value")
        if others >= MAX_INDEXES:
            raise UnfitIndexError(
                f"{name} would be one more than the {MAX_INDEXES} indexes that a view can have. "
                "Use `routing` for a column of so many values"
            )
        self._met.add(name)

    def _require_own(self, name: str, index: Index) -> None:
        if self._view.settings.write == "merge":
            require_whole_source(index)
        if index.lineage or index.view not in ("", self._view.name):
            cause = f"the index {name} is that of {'a table' if index.lineage else 'another view'}"
            if name == self._view.name:
                raise TableError(cause, "Rename the view")
            raise UnfitIndexError(f"{cause}. Correct the value, or `index_prefix`")

    def _declare(self, index: Index, settings: dict[str, Any]) -> None:
        """The index may be older than what the view now says."""
        wanted = flat_settings(self._view.settings.settings)
        if changed := {k: v for k, v in wanted.items() if spelt(v) != settings.get(k)}:
            self._client.request("PUT", f"/{index.path}/_settings", changed)
        mapping = declared_mapping(self._view)
        if "_meta" in mapping:
            mapping["_meta"] = index.mapping.get("_meta", {}) | mapping["_meta"]
        self._client.request("PUT", f"/{index.path}/_mapping", mapping)


def without_values(error: TrailfoldError, view: View, names: Collection[str]) -> TrailfoldError:
    """For a log: the name of an index can hold a column's value."""
    text = error.cause
    for name in sorted({*names} - {view.name}, key=len, reverse=True):
        spellings = "|".join(map(re.escape, (name, quote(name, safe=""))))
        text = re.sub(rf"(?<![\w-])({spellings})(?![\w-])", f"{view.index_prefix}*", text)
    return (OutageError if isinstance(error, OutageError) else TableError)(text, error.remedy)
