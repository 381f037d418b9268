"""The dead letters of one view. A document has at most one, which goes once it is written."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from threading import Lock

from trailfold.changes.dead_letter import VIEW, DeadLetter
from trailfold.changes.values import encode_json
from trailfold.search.views.assemble import Fault
from trailfold.storage.base import Storage
from trailfold.storage.layout import DEAD_LETTERS
from trailfold.storage.shared_record import Stored, decode_record, object_name

_PARALLEL_REQUESTS = 8
_AGAIN = "Any `trailfold apply` with this state tries the document again"


class _Addressed(Stored):
    key: str


class Letters:
    def __init__(self, state: Storage, view: str, listed: set[str]) -> None:
        """`listed` is kept up to date with the names of those that this call leaves."""
        self._state = state
        self._view = view
        # No table's folder starts so.
        self._prefix = f"{DEAD_LETTERS}@views/{object_name(view)}/"
        self._listed = listed
        self._known: set[str] | None = None
        self._lock = Lock()

    @property
    def _names(self) -> set[str]:
        with self._lock:
            if self._known is None:
                self._known = {entry.name for entry in self._state.entries(self._prefix)}
            return self._known

    def sound(self, ids: Collection[str]) -> Collection[str]:
        """Those for which this call has left no letter."""
        return [id_ for id_ in ids if self._name(id_) not in self._listed] if self._listed else ids

    def location(self, id_: str) -> str:
        return self._state.location(self._name(id_))

    def ids(self) -> list[str]:
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            found = zip(self._names, pool.map(self._state.read, self._names), strict=True)
            return [
                decode_record(stored.data, _Addressed, self._state.location(name)).key
                for name, stored in found
                if stored
            ]

    def settle(self, ids: Collection[str], faults: Mapping[str, Fault]) -> None:
        """Those of `ids` that have no fault are as they should be."""
        sound = (self._name(id_) for id_ in ids if id_ not in faults) if self._names else ()
        outdated = [name for name in sound if name in self._names]
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            list(pool.map(self._state.delete, outdated))
            stored = list(pool.map(self._store, faults, faults.values()))
        for names in (self._names, self._listed):
            names.difference_update(outdated)
            names.update(stored)

    def _store(self, id_: str, fault: Fault) -> str:
        letter = DeadLetter(
            target=VIEW,
            table=self._view,
            key=id_,
            chunk="",
            epoch=0,
            position="",
            reason=f"{fault.reason}. {_AGAIN}",
            row=None,
        )
        self._state.write(name := self._name(id_), encode_json(letter) + b"\n")
        return name

    def _name(self, id_: str) -> str:
        return f"{self._prefix}{sha256(id_.encode()).hexdigest()[:24]}.json"
