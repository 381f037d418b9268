"""Carries what other programs wrote into a `merge` view over to its new indexes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from trailfold.changes.values import encode_json
from trailfold.errors import TableError
from trailfold.search.client import Client
from trailfold.search.names import TRAIL_FIELD
from trailfold.search.pages import EVERYTHING, Hit, Pager, refresh
from trailfold.search.rebuild.generations import Succession
from trailfold.search.rebuild.successors import Successors
from trailfold.search.swap import DELETE, swap
from trailfold.search.views.copies import TRAIL_ONLY, by_id, find_copies, in_rounds
from trailfold.search.views.enrich import Document
from trailfold.search.views.trail import new_trail, trail_of, written_by_others


class Carrier:
    """Puts their part where the old document lies. Its next build then joins and places it."""

    def __init__(self, client: Client, view: str, successors: Successors) -> None:
        self._client = client
        self._view = view
        self._successors = successors
        self._pager = Pager(client)
        self._cursors: dict[str, int] = {}
        self._with_foreign: set[str] = set()

    def carry(self, succession: Succession) -> Iterator[list[str]]:
        """What has been written since the last call. Gives the ids that must be built again."""
        name, old, new = succession
        if old is None:
            return
        cursor, self._cursors[name] = self._cursors.get(name, 0), self._next_number(old.path)
        refresh(self._client, old.path)
        for hits, _ in self._pager.pages(old.path, EVERYTHING, cursor):
            record = self._successors.as_record(is_scattered=True)
            copies = by_id(self._successors.copies([hit["_id"] for hit in hits], record))
            stale = [h for h in hits if not self._is_carried(h, copies.get(h["_id"], []), new.name)]
            if not all(map(self._is_ours, stale)):
                self._with_foreign.add(name)
            outdated = (c for h in filter(self._is_ours, stale) for c in copies.get(h["_id"], ()))
            self._write(filter(self._is_ours, outdated), lambda _: DELETE)
            self._write(({**hit, "_index": new.name} for hit in stale), self._theirs)
            if stale:
                yield list({hit["_id"] for hit in stale})

    def remove_deleted(self, succession: Succession) -> None:
        """Their own documents that they have deleted since, which no sequence number shows."""
        name, old, new = succession
        if old is None or name not in self._with_foreign:
            return
        refresh(self._client, f"{old.path},{new.path}")
        for hits, _ in self._pager.pages(new.path, EVERYTHING, fetch=TRAIL_ONLY):
            if foreign := [hit for hit in hits if not self._is_ours(hit)]:
                ids = [hit["_id"] for hit in foreign]
                living = set(map(_address, find_copies(self._pager, [old.path], ids, TRAIL_ONLY)))
                self._write((h for h in foreign if _address(h) not in living), lambda _: DELETE)

    def _is_carried(self, hit: Hit, copies: list[Hit], index: str) -> bool:
        if self._is_ours(hit):
            carried = [written_by_others(own["_source"]) for own in copies if self._is_ours(own)]
            return (carried or [{}]) == [written_by_others(hit["_source"])]
        alike = (own for own in copies if own["_index"] == index and _address(own) == _address(hit))
        return any(own["_source"] == hit["_source"] for own in alike)

    def _theirs(self, hit: Hit) -> bytes:
        if not self._is_ours(hit):
            return encode_json(hit["_source"])
        trail = {**new_trail(self._view, "", hit.get("_routing")), "fields": []}
        return encode_json({**written_by_others(hit["_source"]), TRAIL_FIELD: trail})

    def _is_ours(self, hit: Hit) -> bool:
        return trail_of(hit["_source"]).get("view") == self._view

    def _write(self, hits: Iterable[Hit], source_for: Callable[[Hit], bytes]) -> None:
        def revise(own: dict[str, Hit], id_: str, stored: Document | None) -> bytes | None:
            source = source_for(own[id_])
            return source if source or stored else None

        for path, own, routing in in_rounds(hits):
            rejected = swap(self._client, path, list(own), partial(revise, own), routing=routing)
            for failure in rejected.values():
                raise TableError(
                    f"the new mapping does not take what another program wrote ({failure})",
                    "Correct the view's `mappings`, and run the command again",
                )

    def _next_number(self, path: str) -> int:
        """Every write with a lower sequence number has ended, in each shard."""
        stats = self._client.request(
            "GET", f"/{path}/_stats/docs", level="shards", filter_path="**.local_checkpoint"
        )
        shards: list[Any] = [s for own in stats["indices"].values() for s in own["shards"].values()]
        return 1 + min(int(c["seq_no"]["local_checkpoint"]) for copies in shards for c in copies)


def _address(hit: Hit) -> tuple[str, str]:
    return hit["_id"], hit.get("_routing") or hit["_id"]
