"""A chunk: one object that GoldenGate wrote."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import NamedTuple

from trailfold.config.settings import Settings
from trailfold.config.source import Source
from trailfold.errors import ChunkError, StorageError
from trailfold.formats.detect import cuts, read_runs
from trailfold.formats.origin import Origin
from trailfold.mapping.interpreter import Block, Interpreter
from trailfold.pipeline.spans import WHOLE, Span, cut
from trailfold.storage.base import Entry, Storage
from trailfold.storage.layout import EXTERNAL_STAGE, STATE_PREFIXES
from trailfold.storage.locations import open_parent, open_storage
from trailfold.storage.object_file import ObjectFile

_IN_EXTERNAL_STAGE = re.compile(f"/{EXTERNAL_STAGE}(t_\\w+/v\\d+-|plans/|doctor$)")


class Chunk(NamedTuple):
    storage: Storage
    name: str
    size: int = 0
    """Only for showing progress."""
    etag: str = ""
    """The version that was announced, if any. The object may have been replaced since."""
    span: Span = WHOLE
    """The part of that version that is wanted."""

    @property
    def location(self) -> str:
        return self.storage.location(self.name)

    @contextmanager
    def open(
        self, settings: Settings, on_read: Callable[[int], object] | None = None
    ) -> Iterator["OpenChunk"]:
        origin = Origin(self.location, settings, source_of(self.location, settings))
        file = ObjectFile(self.storage, self.name, on_read)
        is_as_announced = file.etag == self.etag
        span = self.span if is_as_announced else WHOLE
        with BufferedReader(file) as stream:
            try:
                yield OpenChunk(
                    self._replace(size=file.size, etag=file.etag, span=span), stream, origin
                )
            except ChunkError as error:
                raise error.at(self.location) from None

    def blocks(self, settings: Settings) -> Iterator[Block]:
        """To look at, for which a table needs no key."""
        with self.open(settings) as opened:
            yield from opened.blocks(WHOLE, need_keys=False)


class OpenChunk(NamedTuple):
    chunk: Chunk
    """The version that was found."""
    stream: BufferedIOBase
    origin: Origin

    def blocks(self, span: Span, *, need_keys: bool = True) -> Generator[Block]:
        """One block more than the span holds, since a flat key change can straddle its end."""
        runs = read_runs(self.stream, self.origin, span.start)
        interpreter = Interpreter(self.origin, need_keys=need_keys)
        for block in interpreter.blocks(runs, is_resumed=span.start > 0):
            yield block
            if block.start >= span.end:
                return

    def parts(self, count: int) -> list[Span]:
        """Up to `count` spans of like size. Just one if the format must be read from its start."""
        near = [self.chunk.size * number // count for number in range(1, count)]
        return list(cut(WHOLE, cuts(self.stream, self.origin, near)))


def chunk_at(location: str, etag: str = "", span: Span = WHOLE) -> Chunk:
    return Chunk(*open_parent(location), etag=etag, span=span)


def source_of(location: str, settings: Settings) -> Source:
    location = absolute(location)
    sources = [s for s in settings.sources if location.startswith(_start(s.prefix))]
    return max(sources, key=lambda source: len(_start(source.prefix)), default=settings)


def own_folders(settings: Settings) -> tuple[str, ...]:
    """Where trailfold writes. Not the whole state bucket: the chunks may lie in it too."""
    state = [f"{settings.state.rstrip('/')}/{p}" for p in STATE_PREFIXES] if settings.state else []
    return tuple(map(as_folder, filter(None, [*state, settings.warehouse.path])))


def only_chunks(objects: Iterable[Chunk], settings: Settings) -> list[Chunk]:
    """Without folders' placeholders, files still being written, and what trailfold wrote."""
    ours = own_folders(settings)
    return [
        chunk
        for chunk in objects
        if not chunk.name.endswith(("/", ".tmp"))
        and not absolute(chunk.location).startswith(ours)
        and not _IN_EXTERNAL_STAGE.search(chunk.location)
    ]


def is_swept(location: str, settings: Settings) -> bool:
    return absolute(location).startswith(tuple(map(as_folder, settings.sweep.paths)))


def find_chunks(
    path: str,
    settings: Settings,
    listing: Callable[[Storage], Iterable[Entry]] = lambda storage: storage.entries(""),
) -> list[Chunk]:
    """The chunk at `path`, or the chunks under it."""
    is_url, local = "://" in path, Path(path)
    if not (is_url or local.exists()):
        raise StorageError(f"{path}: no such file or folder", "Check the path")
    chunks = []
    if is_url or local.is_dir():
        storage = open_storage(path)
        chunks = [Chunk(storage, e.name, e.size, e.etag) for e in listing(storage)]
    if is_url and not chunks and (single := chunk_at(path)).name:
        chunks = [single]
    elif not (is_url or local.is_dir()):
        chunks = [chunk_at(path)._replace(size=local.stat().st_size)]
    return only_chunks(chunks, settings)


def absolute(location: str) -> str:
    return location.rstrip("/") if "://" in location else str(Path(location).resolve())


def _start(prefix: str) -> str:
    """A source `load` is a folder, and has no claim on `loader`. `LOAD_` is the start of names."""
    return (
        absolute(prefix).removesuffix("*") if prefix.endswith(tuple("_-*")) else as_folder(prefix)
    )


def as_folder(location: str) -> str:
    return f"{absolute(location)}/"
