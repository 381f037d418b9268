"""Joins rows and floors into the documents of one index, by compare-and-swap."""

from collections.abc import Callable, Container, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from trailfold.changes.position import Position
from trailfold.changes.state import RowState
from trailfold.changes.values import Image
from trailfold.search.client import Client, Failure, RefusedError
from trailfold.search.documents import decode_row, encode_row
from trailfold.search.index import Index
from trailfold.search.names import field_name
from trailfold.search.swap import DELETE, swap


class Watch(Protocol):
    """The views that hold one table's rows."""

    views: dict[str, str]
    """The digest of each."""
    joined: set[str]
    """The batch's fields that they find rows by."""

    def noting(self, index: Index) -> AbstractContextManager["Noting"]:
        """For the length of one swap."""

    def finish(self, index: Index) -> None:
        """After the batch's last write."""


class Noting(Protocol):
    def see(self, key: str, before: Image, after: Image) -> None:
        """Of a write that is about to be sent. A row that does not exist has no values."""

    def see_repeat(self) -> None: ...

    def record(self) -> None:
        """On return, the documents that these writes affect are durably known."""


class SetAside(NamedTuple):
    reason: str
    """May quote a value."""
    column: str | None
    """The one that trailfold found at fault."""
    blamed: str
    """That, or else the field that the server named, if any."""


class RowWriter:
    def __init__(
        self,
        client: Client,
        index: Index,
        watch: Watch | None = None,
        wrong: Mapping[str, RowState] = {},
    ) -> None:
        self._client = client
        self.index = index
        self._watch = watch
        self._wrong = wrong
        self.set_aside: dict[str, SetAside] = {}
        """The rows that the index does not take."""

    def write(
        self, states: Mapping[str, RowState], misfits: Mapping[str, Mapping[str, str]]
    ) -> None:
        def storable(key: str, stored: RowState | None) -> RowState:
            state = states[key]
            if key in misfits:
                for column, reason in misfits[key].items():
                    if _would_write(state, stored, field_name(column)):
                        self.set_aside[key] = SetAside(reason, column, column)
                        return RowState.deleted(state.floor)
            return state

        inserted = {k for k, s in states.items() if s.floor and s.values and k not in misfits}
        rejected = self._join_in(list(states), storable, inserted, self._wrong)
        for key, failure in rejected.items():
            # A delete has no values to hold back. It is sent again below, or fails the batch.
            if states[key].values:
                blamed = _field_in(failure, states[key])
                self.set_aside[key] = SetAside(_explain(failure), None, blamed)
        # A rejected insert must not undo the delete before it.
        self.raise_floors({key: states[key].floor for key in rejected if states[key].floor})

    def raise_floors(self, floors: Mapping[str, Position]) -> None:
        rejected = self._join_in(list(floors), lambda key, _: RowState.deleted(floors[key]))
        for failure in rejected.values():
            raise RefusedError(f"a delete in {self.index.path}", failure)

    def _join_in(
        self,
        keys: list[str],
        state_for: Callable[[str, RowState | None], RowState],
        likely_new: Container[str] = (),
        wrong: Mapping[str, RowState] = {},
    ) -> dict[str, Failure]:
        with self._watch.noting(self.index) if self._watch else nullcontext() as noting:

            def revise(key: str, source: dict[str, Any] | None) -> bytes | None:
                stored = None if source is None else decode_row(source)
                before = dict(stored.values) if stored and noting else {}
                is_mended = stored is not None and key in wrong and stored.discard(wrong[key])
                state = state_for(key, stored)
                written = _joined(state, stored, is_mended)
                if noting is None:
                    return written
                if written is None:
                    noting.see_repeat()
                # A repeated delete also mends a document that a late request has brought back.
                if written is not None or stored is None:
                    noting.see(key, before, (stored or state).values)
                return written

            record = noting.record if noting else lambda: None
            path = self.index.path
            return swap(self._client, path, keys, revise, likely_new, before_write=record)


def _joined(state: RowState, stored: RowState | None, is_changed: bool) -> bytes | None:
    if stored is None:
        return encode_row(state) if state.values else None
    if not (stored.join(state) or is_changed):
        return None
    return encode_row(stored) if stored.values else DELETE


def _would_write(state: RowState, stored: RowState | None, field: str) -> bool:
    """A bad value that something newer has already replaced is no reason for a dead letter."""
    if field not in state.values:
        return False
    return stored is None or state.position(field) > stored.written_at(field)


def _explain(failure: Failure) -> str:
    return (
        f"OpenSearch rejected the row ({failure}): {failure.reason}. "
        "Correct the value, the mapping or the limit, then apply the chunk again"
    )


def _field_in(failure: Failure, state: RowState) -> str:
    said = failure.reason.partition("Preview")[0]
    return next((name for name in state.values if f"[{name}]" in said or f'"{name}"' in said), "")
