"""The side index that remembers deletes and truncates, since a deleted document cannot."""

from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from typing import Any

import msgspec

from trailfold.changes.position import NOWHERE, Position
from trailfold.changes.state import RowState
from trailfold.changes.values import encode_json
from trailfold.errors import require_format
from trailfold.search.client import Client
from trailfold.search.index import HIDDEN, find_index, open_index
from trailfold.search.swap import swap_own, update_record

SIDE_INDEX = ".trailfold-tombstones"

_FORMAT = 1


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
    views: dict[str, str] = {}
    """The digest of each view that has been told of every write."""
    began_empty: bool = False
    """Known of an index that trailfold did not create. Otherwise it may have rows of its own."""
    successor: str = ""
    """The index that a rebuild fills. It is named for as long as it could yet be swapped in."""
    misfit: str = ""
    """A column of which a worker has met a value that only the successor refuses."""
    is_swapping: bool = False
    """From then on, such a value is a dead letter."""
    rebuilt: str = ""
    """The index that the last rebuild swapped in."""

    def indexes(self) -> tuple[str, str]:
        return self.rebuilt, self.successor


def read_marks(client: Client, lineages: Mapping[str, str]) -> dict[str, Mark]:
    """By the name of each row index, in one request. It creates nothing."""
    ids = {name: _mark_id(name, lineage) for name, lineage in lineages.items()}
    side = find_index(client, SIDE_INDEX)
    found = client.get(side.path, list(ids.values())) if side else {}
    return {name: _mark(found.get(id_, {}).get("_source")) for name, id_ in ids.items()}


def open_side_index(client: Client) -> str:
    return open_index(client, SIDE_INDEX, {"settings": HIDDEN, "mappings": {"enabled": False}}).path


class Tombstones:
    """Those of one row index."""

    def __init__(self, client: Client, index_name: str, lineage: str) -> None:
        self._client = client
        self._side = open_side_index(client)
        self._mark_id = _mark_id(index_name, lineage)

    def update_mark(self, revise: Callable[[Mark], None]) -> Mark:
        """The current mark, after `revise` has changed it in place."""
        return update_record(self._client, self._side, self._mark_id, _mark, revise)

    def read_mark(self) -> Mark:
        return self.update_mark(lambda _: None)

    def record(self, floors: Mapping[str, Position]) -> None:
        by_id = {self._id(key): floor for key, floor in floors.items()}

        def keep_newer(id_: str, source: dict[str, Any] | None) -> bytes | None:
            if source and _checked(source)["floor"] >= by_id[id_]:
                return None
            return encode_json({"v": _FORMAT, "floor": by_id[id_]})

        swap_own(self._client, self._side, list(by_id), keep_newer, likely_new=by_id)

    def look_up(self, keys: Iterable[str]) -> dict[str, Position]:
        by_id = {self._id(key): key for key in keys}
        found = self._client.get(self._side, list(by_id))
        return {by_id[id_]: _checked(doc["_source"])["floor"] for id_, doc in found.items()}

    def floors(
        self, states: Mapping[str, RowState], newest_tombstone: Position, truncated: Position
    ) -> dict[str, Position]:
        """The recorded floors that remove something from these states."""
        oldest = {key: state.oldest() for key, state in states.items() if state.values}
        found = self.look_up(k for k, at in oldest.items() if at < newest_tombstone)
        floors = ((key, max(found.get(key, NOWHERE), truncated)) for key in oldest)
        return {key: floor for key, floor in floors if floor > oldest[key]}

    def _id(self, key: str) -> str:
        digest = blake2b(f"{self._mark_id}/{key}".encode(), digest_size=18).digest()
        return urlsafe_b64encode(digest).decode()


def _mark_id(index_name: str, lineage: str) -> str:
    return f"{index_name}/{lineage}"


def _mark(source: dict[str, Any] | None) -> Mark:
    return msgspec.convert(_checked(source), Mark) if source else Mark()


def _checked(source: dict[str, Any]) -> dict[str, Any]:
    require_format(source["v"], _FORMAT, f"a document of {SIDE_INDEX}")
    return source
