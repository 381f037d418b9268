"""A chunk: one object that GoldenGate wrote."""

from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from trailfold.config.settings import Settings
from trailfold.config.source import Source
from trailfold.errors import ChunkError, StorageError
from trailfold.formats.detect import read_runs
from trailfold.formats.origin import Origin
from trailfold.mapping.interpreter import Block, Interpreter
from trailfold.storage.base import Entry, Storage
from trailfold.storage.layout import STATE_PREFIXES
from trailfold.storage.locations import open_storage
from trailfold.storage.object_file import ObjectFile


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
        origin = Origin(self.location, settings, self._nearest_source(settings))
        with BufferedReader(ObjectFile(self.storage, self.name, on_read)) as stream:
            try:
                yield from Interpreter(origin, need_keys=need_keys).blocks(
                    read_runs(stream, origin)
                )
            except ChunkError as error:
                raise error.at(self.location) from None

    def _nearest_source(self, settings: Settings) -> Source:
        location = _absolute(self.location)
        sources = [s for s in settings.sources if location.startswith(_start(s.prefix))]
        return max(sources, key=lambda source: len(_start(source.prefix)), default=settings)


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
            storage, entries = open_storage(parent), [Entry(name, 0)]
    elif (local := Path(path)).is_dir():
        storage = open_storage(path)
        entries = list(storage.entries(""))
    elif local.exists():
        storage = open_storage(str(local.parent))
        entries = [Entry(local.name, local.stat().st_size)]
    else:
        raise StorageError(f"{path}: no such file or folder", "Check the path")
    return only_chunks((Chunk(storage, name, size) for name, size in entries), settings)


def _start(prefix: str) -> str:
    """A source `load` is a folder, and has no claim on `loader`. `LOAD_` is the start of names."""
    return _absolute(prefix).removesuffix("*") if prefix.endswith(tuple("_-*")) else _folder(prefix)


def _folder(location: str) -> str:
    return f"{_absolute(location)}/"


def _absolute(location: str) -> str:
    return location.rstrip("/") if "://" in location else str(Path(location).resolve())
