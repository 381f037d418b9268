"""The side index that remembers deletes and truncates, since a deleted document cannot."""

from base64 import urlsafe_b64encode
from collections.abc import Callable, Container, Iterable, Mapping
from hashlib import blake2b
from typing import Any

import msgspec

from trailfold.changes.position import NOWHERE, Position
from trailfold.changes.values import encode_json
from trailfold.errors import require_format
from trailfold.search.client import Client, RefusedError
from trailfold.search.index import open_index
from trailfold.search.swap import Revise, swap

SIDE_INDEX = ".trailfold-tombstones"

_FORMAT = 1
# Hidden, it stays out of the user's wildcard searches and catch-all templates.
_DEFINITION = {
    "settings": {"index": {"hidden": True, "auto_expand_replicas": "0-1"}},
    "mappings": {"enabled": False},
}


class Mark(msgspec.Struct):
    """One row index's summary, which spares most batches from looking up any tombstone."""

    v: int = _FORMAT
    table: str = ""
    key: tuple[str, ...] = ()
    id_form: str = ""
    newest: Position = NOWHERE
    """The newest tombstone."""
    truncated: Position = NOWHERE
    swept: Position = NOWHERE
    """The newest truncate that has been joined into every document."""
    revision: int = 0
    """Rises after any tombstone or truncate is recorded."""


class Tombstones:
    """Those of one row index."""

    def __init__(self, client: Client, index_name: str, lineage: str) -> None:
        self._client = client
        self._side = open_index(client, SIDE_INDEX, _DEFINITION).path
        self._mark_id = f"{index_name}/{lineage}"

    def update_mark(self, revise: Callable[[Mark], None]) -> Mark:
        """The current mark, after `revise` has changed it in place."""
        marks = []

        def revise_source(_: str, source: dict[str, Any] | None) -> bytes | None:
            mark = msgspec.convert(_checked(source), Mark) if source else Mark()
            before = encode_json(mark)
            revise(mark)
            marks.append(mark)
            return after if (after := encode_json(mark)) != before else None

        self._swap([self._mark_id], revise_source)
        return marks[-1]

    def read_mark(self) -> Mark:
        return self.update_mark(lambda _: None)

    def record(self, floors: Mapping[str, Position]) -> None:
        by_id = {self._id(key): floor for key, floor in floors.items()}

        def keep_newer(id_: str, source: dict[str, Any] | None) -> bytes | None:
            if source and _checked(source)["floor"] >= by_id[id_]:
                return None
            return encode_json({"v": _FORMAT, "floor": by_id[id_]})

        self._swap(list(by_id), keep_newer, likely_new=by_id)

    def look_up(self, keys: Iterable[str]) -> dict[str, Position]:
        by_id = {self._id(key): key for key in keys}
        found = self._client.get(self._side, list(by_id))
        return {by_id[id_]: _checked(doc["_source"])["floor"] for id_, doc in found.items()}

    def _id(self, key: str) -> str:
        digest = blake2b(f"{self._mark_id}/{key}".encode(), digest_size=18).digest()
        return urlsafe_b64encode(digest).decode()

    def _swap(self, ids: list[str], revise: Revise, likely_new: Container[str] = ()) -> None:
        for failure in swap(self._client, self._side, ids, revise, likely_new).values():
            raise RefusedError(f"a write to {SIDE_INDEX}", failure)


def _checked(source: dict[str, Any]) -> dict[str, Any]:
    require_format(source["v"], _FORMAT, f"a document of {SIDE_INDEX}")
    return source
