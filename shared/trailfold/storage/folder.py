"""A local folder as a bucket."""

import fcntl
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from trailfold.errors import StorageError
from trailfold.storage.base import PIECE_BYTES, Entry, Piece, Versioned


class FolderStorage:
    """Names that start with a dot are not listed: editors and `write` leave such files about."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def location(self, name: str) -> str:
        return str(self._root / name)

    def stream(self, name: str, start: int = 0, etag: str | None = None) -> Generator[Piece]:
        with self._using("read", name) as path, path.open("rb") as file:
            status = os.fstat(file.fileno())
            version = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
            if etag not in (None, version):
                raise StorageError(f"{path} changed while it was read", "Apply it again")
            # A pipe can be read once, and cannot seek even to its start.
            if start or etag:
                file.seek(start)
            while data := file.read(PIECE_BYTES):
                yield Piece(data, status.st_size, version)

    def read(self, name: str) -> Versioned | None:
        with self._using("read", name) as path:
            try:
                data = path.read_bytes()
            except FileNotFoundError:
                return None
            return Versioned(data, sha256(data).hexdigest())

    def write(self, name: str, data: bytes) -> None:
        with self._using("write", name) as path, _open_folder(path.parent) as folder:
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
        with self._using("write", name) as path, _open_folder(path.parent) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            current = self.read(name)
            if (current.etag if current else None) != etag:
                return False
            self.write(name, data)
            return True

    def entries(self, prefix: str) -> Iterator[Entry]:
        with self._using("list", prefix) as path:
            return iter(sorted(_walk(path, prefix)))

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


def _walk(folder: Path, prefix: str) -> Iterator[Entry]:
    with suppress(FileNotFoundError), os.scandir(folder) as children:
        for child in children:
            if child.name.startswith("."):
                continue
            if child.is_dir():
                yield from _walk(Path(child), f"{prefix}{child.name}/")
            else:
                # Another worker may delete it while we list.
                with suppress(FileNotFoundError):
                    yield Entry(prefix + child.name, child.stat().st_size)


@contextmanager
def _open_folder(folder: Path) -> Iterator[int]:
    if not folder.is_dir():
        with _open_folder(folder.parent) as parent:
            folder.mkdir(exist_ok=True)
            os.fsync(parent)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
