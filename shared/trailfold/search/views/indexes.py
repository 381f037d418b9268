"""The indexes that a view writes, and its record of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock
from typing import Any
from urllib.parse import quote

import msgspec

from trailfold.errors import TableError, require_format
from trailfold.search.client import Client, RefusedError
from trailfold.search.index import Index, open_index, read_index
from trailfold.search.mappings import extend_mapping, require_whole_source
from trailfold.search.names import TRAIL_FIELD, is_index_name
from trailfold.search.pages import EVERYTHING, WHOLE_SOURCE, Hit, Page, Pager, refresh
from trailfold.search.swap import update_record
from trailfold.search.views.mappings import (
    Fields,
    declared_mapping,
    flat_settings,
    index_definition,
    lacking_fields,
)
from trailfold.search.views.notes import FORMAT, NOTES_INDEX, Listed, Notes, as_listed, whole_view
from trailfold.search.views.shape import View

MAX_INDEXES = 500

# The server takes 4 KiB in a request's first line.
_MAX_PATH_CHARACTERS = 3000
_TRAIL_ONLY = {"_source": [TRAIL_FIELD]}
_DELETE_IT = "Correct it, or delete the index, which is then filled again"


class Record(msgspec.Struct):
    v: int = FORMAT
    digest: str = ""
    """That of the view as it was last filled."""
    revision: int = 0
    """Rises before any documents are built from rows that have been written since."""
    lineages: dict[str, str] = {}
    """By the name of each row index."""
    indexes: dict[str, str] = {}
    """The uuid of each that may hold a document."""
    was_scattered: bool = False
    """Whether a document can be elsewhere than its id says."""


class UnfitIndexError(Exception):
    """A column's value gives no index that the view may write. Its text quotes the value."""


class ViewIndexes:
    def __init__(self, client: Client, view: View, notes: Notes, pager: Pager) -> None:
        self._client = client
        self._view = view
        self._notes = notes
        self._pager = pager
        self._open: dict[str, Index] = {}
        self._lock = Lock()
        self._refills: list[Listed] = []

    def update_record(self, revise: Callable[[Record], object]) -> Record:
        id_ = f"view/{self._view.name}"
        return update_record(self._client, self._notes.path, id_, _decoded, revise)

    def read_record(self) -> Record:
        return self.update_record(lambda _: None)

    @contextmanager
    def refilling(self) -> Iterator[None]:
        """Around the writes that remove the sign that the whole view must be built."""
        with self._notes.holding() as held:
            held.add(whole_view(self._view.name))
            yield
        self._notes.set_free()
        self._refills += (as_listed(id_, note) for id_, note in held.notes.items())

    def take_refills(self) -> list[Listed]:
        refills, self._refills = self._refills, []
        return refills

    def open(self, name: str) -> Index:
        """It is in the record before it gets any document."""
        with self._lock:
            if name not in self._open:
                record = self.read_record()
                if not is_index_name(name):
                    raise UnfitIndexError(f"{name!r} is no name for an index. Correct the value")
                if name not in record.indexes and len(record.indexes) >= MAX_INDEXES:
                    raise UnfitIndexError(
                        f"{name} would be one more than the {MAX_INDEXES} indexes that a view can "
                        "have. Use `routing` for a column of so many values"
                    )
                index, uuid = self._prepared(name, record)
                if record.indexes.get(name) != uuid:
                    with self.refilling() if name in record.indexes else nullcontext():
                        self.update_record(lambda latest: latest.indexes.update({name: uuid}))
                self._open[name] = index
            return self._open[name]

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
        fetch = WHOLE_SOURCE if self._view.settings.write == "merge" else _TRAIL_ONLY
        for paths in self._refreshed(record):
            query = {"ids": {"values": ids}}
            yield from self._pager.hits(paths, query, fetch, ignore_unavailable="true")

    def document_pages(self, cursor: int) -> Iterator[Page]:
        """Of all the indexes, with one cursor for them all."""
        scans = [
            self._pager.pages(p, EVERYTHING, cursor, _TRAIL_ONLY, ignore_unavailable="true")
            for p in self._refreshed(self.read_record())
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
        groups = [""]
        for name in sorted(record.indexes):
            if len(groups[-1]) + len(path := quote(name, safe="")) > _MAX_PATH_CHARACTERS:
                groups.append("")
            groups[-1] += f",{path}" if groups[-1] else path
        for paths in filter(None, groups):
            refresh(self._client, paths, ignore_unavailable="true")
        return list(filter(None, groups))

    def _prepared(self, name: str, record: Record) -> tuple[Index, str]:
        client, view = self._client, self._view
        try:
            index = open_index(client, name, index_definition(view))
            self._require_own(name, index)
            [about] = client.request("GET", f"/{index.path}/_settings?flat_settings=true").values()
            settings = about["settings"]
            if record.digest != view.digest or record.indexes.get(name) != settings["index.uuid"]:
                self._declare(index, settings)
                index = read_index(client, index.path)
        except RefusedError as error:
            if error.failure.is_denial:
                raise
            # These requests hold no value of a row for the reason to quote.
            cause = f"{name} does not take the view's shape, `mappings` or `settings`"
            raise TableError(f"{cause}: {error.failure.reason}", _DELETE_IT) from None
        return index, settings["index.uuid"]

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
        if changed := {k: v for k, v in wanted.items() if _spelt(v) != settings.get(k)}:
            self._client.request("PUT", f"/{index.path}/_settings", changed)
        mapping = declared_mapping(self._view)
        if "_meta" in mapping:
            mapping["_meta"] = index.mapping.get("_meta", {}) | mapping["_meta"]
        self._client.request("PUT", f"/{index.path}/_mapping", mapping)


def _spelt(value: object) -> object:
    """As the server gives a setting back."""
    if isinstance(value, list):
        return list(map(_spelt, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _decoded(source: dict[str, Any] | None) -> Record:
    if source:
        require_format(source["v"], FORMAT, f"a document of {NOTES_INDEX}")
    return msgspec.convert(source or {}, Record)
