"""What trailfold needs from a bucket."""

from collections.abc import Generator, Iterator
from typing import NamedTuple, Protocol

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
