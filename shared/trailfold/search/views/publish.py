"""Writes built documents where they belong, and removes them from everywhere else."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple
from urllib.parse import quote

from trailfold.changes.values import MisfitError, encode_json
from trailfold.search.client import Client, Failure, RefusedError
from trailfold.search.fields import Field
from trailfold.search.index import Index
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.pages import Hit
from trailfold.search.swap import DELETE, swap
from trailfold.search.views.assemble import Fault, Joined
from trailfold.search.views.enrich import Document, EnrichmentError, enriched
from trailfold.search.views.indexes import UnfitIndexError, ViewIndexes
from trailfold.search.views.mappings import Fields, Path, fit, own_choices
from trailfold.search.views.record import Record
from trailfold.search.views.shape import View
from trailfold.search.views.tables import find_tables
from trailfold.search.views.trail import new_trail, trail_of, written_by_others

_PAUSES_BEFORE_ATTEMPTS = (0, 0.1, 0.5)


class _Place(NamedTuple):
    path: str
    routing: str | None


class Publisher:
    """For one set of documents."""

    def __init__(
        self, client: Client, view: View, indexes: ViewIndexes, must_stop: Callable[[], bool]
    ) -> None:
        self._client = client
        self._view = view
        self._indexes = indexes
        self._must_stop = must_stop
        self._merges = view.settings.write == "merge"
        self._places: dict[str, _Place] = {}
        self._copies: defaultdict[str, list[Hit]] = defaultdict(list)
        self._doomed: dict[str, list[dict[str, Any]]] = {}
        self.faults: dict[str, Fault] = {}
        self.skipped: set[str] = set()
        """Those that the user's function had no time left for."""

    def publish(
        self,
        ids: Sequence[str],
        built: Mapping[str, Joined | Fault],
        wanted: Fields,
        record: Record,
    ) -> None:
        """An id that was not built has no row. A faulty document stays as it was."""
        self.faults = {id_: own for id_, own in built.items() if isinstance(own, Fault)}
        by_index: defaultdict[str, dict[str, Joined]] = defaultdict(dict)
        for id_, own in built.items():
            if isinstance(own, Joined):
                by_index[self._view.index_for(own.index_value)][id_] = own
        if record.was_scattered:
            for hit in self._indexes.copies(list(ids), record):
                self._copies[hit["_id"]].append(hit)

        for name, documents in by_index.items():
            try:
                index = self._indexes.mapped(name, wanted)
            except UnfitIndexError as error:
                self.faults |= dict.fromkeys(documents, Fault(str(error)))
            else:
                self._write(index, documents, list(own_choices(index.fields, wanted)))

        home = self._indexes.lasting(self._indexes.open(self._view.name).path)
        gone = [id_ for id_ in ids if id_ not in built]
        if self._merges and gone:
            gone = self._still_gone(gone, None if record.was_scattered else home)
        if not record.was_scattered:
            self._remove(home, home, dict.fromkeys(gone))
        self._remove_copies(home, [*gone, *self._places.keys() - self.faults.keys()])

    def _still_gone(self, ids: list[str], home: str | None) -> list[str]:
        """No later build can bring back what others wrote. So each document is read, its row is
        looked for once more, and only the version that was read may be removed."""
        for id_ in ids:
            self._doomed[id_] = [trail_of(hit["_source"]) for hit in self._copies.get(id_, ())]
        for id_, stored in self._client.get(home, ids).items() if home else ():
            self._doomed[id_].append(trail_of(stored["_source"]))
        found = [id_ for id_ in ids if self._doomed[id_]]
        roots = find_tables(self._client, self._view).get(self._view.root.table) if found else None
        living = self._client.get(roots.index.path, found) if roots else {}
        return [id_ for id_ in found if id_ not in living]

    def _write(
        self, index: Index, documents: Mapping[str, Joined], checks: list[tuple[Path, Field]]
    ) -> None:
        # Under its own id a document lies where it would with no routing at all.
        is_routed = self._view.root.routing is not None
        routing = {id_: own.routing or id_ for id_, own in documents.items() if is_routed}
        made: dict[str, Document] = {}
        raised: list[str] = []
        path = self._indexes.lasting(index.path)

        def revise(id_: str, stored: Document | None) -> bytes | None:
            place = _Place(path, routing.get(id_))
            trail = self._trail(documents[id_], place.routing)
            if stored and trail.items() <= trail_of(stored).items():
                self._places[id_] = place
                return None
            if id_ not in made and self._is_out_of_time():
                self.skipped.add(id_)
                return None
            try:
                made[id_] = made.get(id_) or self._finished(documents[id_], checks)
            except (EnrichmentError, MisfitError) as error:
                self.faults[id_] = Fault(str(error))
                raised.append(id_)
                return None
            self._places[id_] = place
            return self._source(id_, made[id_], trail, stored)

        waiting = list(documents)
        for pause in _PAUSES_BEFORE_ATTEMPTS if self._view.settings.enrich else (0,):
            if waiting:
                time.sleep(pause)
                for id_ in waiting:
                    self.faults.pop(id_, None)
                rejected = swap(self._client, index.path, waiting, revise, routing=routing)
                self.faults |= {id_: _explain(failure) for id_, failure in rejected.items()}
                waiting, raised[:] = list(raised), []

    def _is_out_of_time(self) -> bool:
        """Only the user's function can take long. The first document is always seen through."""
        has_advanced = self._places or self.faults
        return bool(self._view.settings.enrich and has_advanced) and self._must_stop()

    def _finished(self, joined: Joined, checks: list[tuple[Path, Field]]) -> Document:
        document = enriched(joined.body, self._view)
        for path, field in checks:
            fit(document, path, field)
        return document

    def _trail(self, joined: Joined, routing: str | None) -> dict[str, Any]:
        """With the digest, an unchanged document is neither enriched nor written."""
        digest = blake2b(joined.body, digest_size=12, key=self._view.digest.encode()).hexdigest()
        return new_trail(self._view.name, digest, routing)

    def _source(
        self, id_: str, document: Document, trail: dict[str, Any], stored: Document | None
    ) -> bytes:
        if not self._merges:
            return encode_json({**document, TRAIL_FIELD: trail})
        others: Document = {}
        for source in (*(hit["_source"] for hit in self._own_copies(id_)), stored or {}):
            others |= written_by_others(source)
        return encode_json({**others, **document, TRAIL_FIELD: {**trail, "fields": [*document]}})

    def _place_of(self, hit: Hit) -> _Place:
        return _Place(self._indexes.lasting(quote(hit["_index"], safe="")), hit.get("_routing"))

    def _own_copies(self, id_: str) -> list[Hit]:
        place = self._places[id_]
        return [
            hit
            for hit in self._copies.get(id_, ())
            if (found := self._place_of(hit)) != place
            and self._is_ours(hit["_source"], found, place)
        ]

    def _is_ours(self, source: Document, found: _Place, wanted: _Place | None) -> bool:
        """A document that another program wrote is taken over only in the index that it is for."""
        return trail_of(source).get("view") == self._view.name or (
            wanted is not None and wanted.path == found.path
        )

    def _remove_copies(self, home: str, ids: list[str]) -> None:
        # One request can name an id under one routing only.
        rounds: defaultdict[tuple[str, int], dict[str, str | None]] = defaultdict(dict)
        for id_ in ids:
            strays = {self._place_of(hit) for hit in self._copies.get(id_, ())} - {
                self._places.get(id_)
            }
            for number, (path, routing) in enumerate(strays):
                rounds[path, number][id_] = routing
        for (path, _), routings in rounds.items():
            self._remove(path, home, routings)

    def _remove(self, path: str, home: str, routings: Mapping[str, str | None]) -> None:
        def revise(id_: str, stored: Document | None) -> bytes | None:
            wanted = self._places.get(id_)
            # Two routings can lead to one shard, where the new document has replaced the old.
            if not stored or wanted == _Place(path, trail_of(stored).get("routing", "")):
                return None
            if id_ in self._doomed and trail_of(stored) not in self._doomed[id_]:
                return None
            if wanted is None and not self._merges:
                wanted = _Place(home, None)
            return DELETE if self._is_ours(stored, _Place(path, None), wanted) else None

        is_routed = any(routings.values())
        routing = {id_: own or id_ for id_, own in routings.items() if is_routed}
        for failure in swap(self._client, path, list(routings), revise, routing=routing).values():
            raise RefusedError(f"a delete in {path}", failure)


def _explain(failure: Failure) -> Fault:
    return Fault(
        f"OpenSearch rejected the document ({failure}): {failure.reason}. "
        "Correct the value, the view's mapping or the limit"
    )
