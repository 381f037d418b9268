"""What trailfold needs from a bucket."""

from collections.abc import Generator, Iterator
from http import HTTPStatus
from itertools import islice
from typing import NamedTuple, Protocol

from trailfold.errors import StorageError, StorageOutageError

PIECE_BYTES = 1024 * 1024
PAGE_ENTRIES = 1000


class Entry(NamedTuple):
    name: str
    size: int
    etag: str
    """As `stream` gives it."""
    modified: float


class Versioned(NamedTuple):
    data: bytes
    etag: str


class Piece(NamedTuple):
    data: bytes
    size: int
    """Of the whole object."""
    etag: str


class Storage(Protocol):
    """Named objects under one root.

    A write is atomic, and is durable and visible to every reader when the call returns. A call
    that fails raises StorageError, and a write that raised may still have happened.
    """

    def location(self, name: str) -> str:
        """The object's full address."""

    def stream(self, name: str, start: int = 0, etag: str | None = None) -> Generator[Piece]:
        """One version of the object from `start` on. Another etag raises ReplacedError."""

    def read(self, name: str) -> Versioned | None: ...

    def write(self, name: str, data: bytes) -> None: ...

    def write_if(self, name: str, data: bytes, etag: str | None) -> bool:
        """Write only if the object still has this etag or, for None, does not exist.

        False means a lost race, or a retry of a write whose reply was lost: read again.
        """

    def entries(self, prefix: str, after: str = "", page: int = PAGE_ENTRIES) -> Iterator[Entry]:
        """The objects whose names start with `prefix` and sort above `after`, in order.

        They are fetched as they are needed, `page` at a time.
        """

    def delete(self, name: str) -> None:
        """Deleting what is not there is no error."""


def list_page(storage: Storage, prefix: str, after: str, size: int) -> list[Entry]:
    """Fewer than `size` entries means that there are no more."""
    return list(islice(storage.entries(prefix, after, size), size))


def error_for(status: int | None) -> type[StorageError]:
    """By a bucket's HTTP status, or None if it gave no answer."""
    is_refusal = status is not None and status < HTTPStatus.TOO_MANY_REQUESTS
    return StorageError if is_refusal else StorageOutageError
