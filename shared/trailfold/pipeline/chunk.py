"""A chunk: one object that GoldenGate wrote."""

from collections.abc import Callable, Generator, Iterable, Iterator
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Any, NamedTuple

from trailfold.config.settings import Settings
from trailfold.errors import ChunkError, StorageError
from trailfold.formats.detect import read_blocks
from trailfold.formats.records import Block, Interpreter
from trailfold.storage.base import Storage
from trailfold.storage.layout import STATE_PREFIXES
from trailfold.storage.locations import open_storage


class Chunk(NamedTuple):
    storage: Storage
    name: str
    size: int = 0
    """Only for showing progress."""

    @property
    def location(self) -> str:
        return self.storage.location(self.name)

    def blocks(
        self,
        settings: Settings,
        on_read: Callable[[int], object] | None = None,
        *,
        need_keys: bool = True,
    ) -> Iterator[Block]:
        interpreter = Interpreter(settings, self._epoch(settings), need_keys=need_keys)
        stream: BufferedReader = BufferedReader(_Pieces(self.storage.stream(self.name), on_read))
        with stream:
            try:
                yield from read_blocks(stream, interpreter)
            except ChunkError as error:
                raise error.at(self.location) from None

    def _epoch(self, settings: Settings) -> int:
        location = _absolute(self.location)
        sources = [s for s in settings.sources if location.startswith(_folder(s.prefix))]
        nearest = max(sources, key=lambda source: len(_folder(source.prefix)), default=settings)
        return nearest.epoch


def only_chunks(objects: Iterable[Chunk], settings: Settings) -> list[Chunk]:
    """Without folders' placeholders, files still being written, and what trailfold wrote."""
    # Not the whole state bucket: the chunks may lie in it too.
    state = [f"{settings.state.rstrip('/')}/{p}" for p in STATE_PREFIXES] if settings.state else []
    ours = tuple(map(_folder, filter(None, [*state, settings.warehouse.path])))
    return [
        chunk
        for chunk in objects
        if not chunk.name.endswith(("/", ".tmp")) and not _absolute(chunk.location).startswith(ours)
    ]


def find_chunks(path: str, settings: Settings) -> list[Chunk]:
    """The chunk at `path`, or all chunks under it."""
    if "://" in path:
        storage = open_storage(path)
        entries = list(storage.entries(""))
        parent, _, name = path.rpartition("/")
        if not entries and name and "://" in parent:
            return [Chunk(open_storage(parent), name)]
    elif (local := Path(path)).is_dir():
        storage = open_storage(path)
        entries = list(storage.entries(""))
    elif local.exists():
        return [Chunk(open_storage(str(local.parent)), local.name, local.stat().st_size)]
    else:
        raise StorageError(f"{path}: no such file or folder", "Check the path")
    return only_chunks((Chunk(storage, name, size) for name, size in entries), settings)


def _folder(location: str) -> str:
    return f"{_absolute(location)}/"


def _absolute(location: str) -> str:
    return location.rstrip("/") if "://" in location else str(Path(location).resolve())


class _Pieces(RawIOBase):
    """An object's pieces as the file that decoders expect."""

    def __init__(self, pieces: Generator[bytes], on_read: Callable[[int], object] | None) -> None:
        self._pieces = pieces
        self._on_read = on_read
        self._unread = memoryview(b"")
        self._offset = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(next(self._pieces, b""))
            if self._on_read:
                self._on_read(len(self._unread))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        self._offset += size
        return size

    def close(self) -> None:
        self._pieces.close()
        super().close()
