"""A local folder as a bucket."""

import fcntl
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from trailfold.errors import ReplacedError, StorageError
from trailfold.storage.base import PAGE_ENTRIES, PIECE_BYTES, Entry, Piece, Versioned


class FolderStorage:
    """Names that start with a dot are not listed: editors and `write` leave such files about."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def location(self, name: str) -> str:
        return str(self._root / name)

    def stream(self, name: str, start: int = 0, etag: str | None = None) -> Generator[Piece]:
        with self._using("read", name) as path, path.open("rb") as file:
            status = os.fstat(file.fileno())
            version = _version(status)
            if etag not in (None, version):
                raise ReplacedError(str(path))
            # A pipe can be read once, and cannot seek even to its start.
            if start or etag:
                file.seek(start)
            while data := file.read(PIECE_BYTES):
                # Unlike an object, a file can be rewritten under its reader.
                if file.seekable() and _version(os.fstat(file.fileno())) != version:
                    raise ReplacedError(str(path))
                yield Piece(data, status.st_size, version)

    def read(self, name: str) -> Versioned | None:
        with self._using("read", name) as path:
            try:
                data = path.read_bytes()
            except FileNotFoundError:
                return None
            return Versioned(data, sha256(data).hexdigest())

    def write(self, name: str, data: bytes) -> None:
        with self._using("write", name) as path, open_folder(path.parent) as folder:
            draft = path.with_name(f".{uuid4().hex}.tmp")
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            os.fsync(folder)

    def write_if(self, name: str, data: bytes, etag: str | None) -> bool:
        with self._using("write", name) as path, open_folder(path.parent) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            current = self.read(name)
            if (current.etag if current else None) != etag:
                return False
            self.write(name, data)
            return True

    def entries(self, prefix: str, after: str = "", page: int = PAGE_ENTRIES) -> Iterator[Entry]:  # noqa: ARG002
        folder = prefix[: prefix.rfind("/") + 1]
        with self._using("list", folder) as path:
            yield from _walk(path, folder, prefix, after)

    def delete(self, name: str) -> None:
        with self._using("delete", name) as path:
            path.unlink(missing_ok=True)

    @contextmanager
    def _using(self, action: str, name: str) -> Iterator[Path]:
        try:
            yield self._root / name
        except OSError as error:
            raise StorageError(
                f"cannot {action} {self.location(name)}: {error.strerror or error}",
                "Check the path, its permissions and the free space",
            ) from None


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def _walk(path: Path, folder: str, prefix: str, after: str) -> Iterator[Entry]:
    children = {}
    with suppress(FileNotFoundError), os.scandir(path) as found:
        children = {f"{folder}{c.name}{'/' * c.is_dir()}": c for c in found if c.name[0] != "."}
    for name in sorted(name for name in children if name.startswith(prefix)):
        if name.endswith("/"):
            if name > after or after.startswith(name):
                yield from _walk(Path(children[name]), name, prefix, after)
        elif name > after:
            # Another worker may delete it while we list.
            with suppress(FileNotFoundError):
                status = children[name].stat()
                yield Entry(name, status.st_size, _version(status), status.st_mtime)


@contextmanager
def open_folder(folder: Path) -> Iterator[int]:
    if not folder.is_dir():
        with open_folder(folder.parent) as parent:
            folder.mkdir(exist_ok=True)
            os.fsync(parent)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
