"""A small JSON record in the state bucket that several workers change, without a lock."""

from collections.abc import Callable
from typing import Generic, TypeVar
from urllib.parse import quote

import msgspec

from trailfold.errors import TableError, require_format
from trailfold.storage.base import Storage

RECORD_FORMAT = 1


class Stored(msgspec.Struct, kw_only=True):
    format: int = RECORD_FORMAT


T = TypeVar("T", bound=Stored)
R = TypeVar("R")


def object_name(text: str) -> str:
    """Any text as one segment of an object's name."""
    return quote(text, safe="")


def decode_record(data: bytes, kind: type[T], location: str) -> T:
    try:
        require_format(msgspec.json.decode(data, type=Stored).format, RECORD_FORMAT, location)
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise TableError(f"{location} is damaged: {error}", "Restore it from a backup") from None


class SharedRecord(Generic[T]):
    """Until it is first written, the record reads as its type's defaults."""

    def __init__(self, storage: Storage, name: str, kind: type[T]) -> None:
        self._storage = storage
        self._name = name
        self._kind = kind

    def read(self) -> T:
        return self.update(lambda record: record)

    def update(self, revise: Callable[[T], R]) -> R:
        """Let `revise` change the record in place, and store it if it did.

        After a lost race `revise` runs again on the newer record, which may hold its own change.
        """
        while True:
            stored = self._storage.read(self._name)
            location = self._storage.location(self._name)
            record = decode_record(stored.data, self._kind, location) if stored else self._kind()
            before = msgspec.json.encode(record)
            result = revise(record)
            after = msgspec.json.encode(record)
            if after == before or self._storage.write_if(
                self._name, after, stored.etag if stored else None
            ):
                return result
