"""One version of an object as a file that can seek, of which only a little is ever in memory."""

from collections.abc import Callable, Generator
from io import SEEK_CUR, SEEK_END, SEEK_SET, RawIOBase
from typing import Any

from trailfold.errors import ReplacedError, StorageError
from trailfold.storage.base import PIECE_BYTES, Piece, Storage

# Parquet reads each column from a place of its own, and keeps coming back to all of them.
_KEPT_AFTER_A_JUMP = 32


class ObjectFile(RawIOBase):
    def __init__(
        self, storage: Storage, name: str, on_read: Callable[[int], object] | None
    ) -> None:
        self._storage = storage
        self._name = name
        self._on_read = on_read
        self._offset = self._fetched_to = self._reported = 0
        self._kept: dict[int, bytes] = {}
        """Pieces by their offset, the last used last."""
        self._capacity = 1
        self._pieces: Generator[Piece] = storage.stream(name)
        first = next(self._pieces, Piece(b"", 0, ""))
        self.size, self.etag = first.size, first.etag
        self._keep(first.data)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        origin = {SEEK_SET: 0, SEEK_CUR: self._offset, SEEK_END: self.size}[whence]
        self._offset = max(origin + offset, 0)
        return self._offset

    def readinto(self, buffer: Any) -> int:
        while (start := self._holder()) is None:
            if not self._fetch():
                return 0
        piece = self._kept[start] = self._kept.pop(start)
        data = memoryview(piece)[self._offset - start :][: len(buffer)]
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def close(self) -> None:
        self._pieces.close()
        super().close()

    def _holder(self) -> int | None:
        kept = reversed(self._kept.items())
        return next((start for start, data in kept if 0 <= self._offset - start < len(data)), None)

    def _fetch(self) -> bool:
        if self._offset >= self.size > 0:
            return False
        if self._fetched_to <= self._offset < self._fetched_to + PIECE_BYTES:
            try:
                if piece := next(self._pieces, None):
                    self._keep(piece.data)
                    return True
            except ReplacedError:
                raise
            except StorageError:
                # A bucket hangs up on a download that waits for a slow target.
                pass
            # A pipe has no size, and cannot be opened again.
            if not self.size:
                return False
        else:
            self._fetched_to = self._offset - self._offset % PIECE_BYTES
            if self._fetched_to:
                self._capacity = _KEPT_AFTER_A_JUMP
        self._pieces.close()
        self._pieces = self._storage.stream(self._name, self._fetched_to, self.etag)
        if not (piece := next(self._pieces, None)):
            raise ReplacedError(self._storage.location(self._name))
        self._keep(piece.data)
        return True

    def _keep(self, data: bytes) -> None:
        self._kept[self._fetched_to] = data
        self._fetched_to += len(data)
        if len(self._kept) > self._capacity:
            del self._kept[next(iter(self._kept))]
        if self._on_read and self._reported < self.size:
            self._on_read(min(len(data), self.size - self._reported))
            self._reported += len(data)
