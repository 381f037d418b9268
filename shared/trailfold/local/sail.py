"""The embedded warehouse: Sail, a Spark SQL engine with no JVM, over Delta tables in a folder."""

import fcntl
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from trailfold.errors import SettingsError, StorageError, TableError, needing_extra
from trailfold.storage.base import Storage
from trailfold.storage.folder import FolderStorage
from trailfold.storage.shared_record import decode_record
from trailfold.warehouse.engine import Seal
from trailfold.warehouse.sql import quote

# Delta readers and VACUUM pass over a name that starts with an underscore.
_SEAL = "_trailfold.json"


class SailEngine:
    """A context manager. The engine starts on first use, so an idle tick costs nothing."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._locks = self._root / ".attempts"
        self._starting = threading.Lock()
        self._running = ExitStack()

    def __enter__(self) -> "SailEngine":
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    @cached_property
    def _spark(self) -> Any:
        # Sail's log lines can quote values, and its errors reach us as exceptions anyway.
        os.environ.setdefault("RUST_LOG", "off")
        with needing_extra("local"):
            from pysail.spark import SparkConnectServer
            from pyspark.sql.connect.session import SparkSession

        server = SparkConnectServer(ip="127.0.0.1", port=0)
        server.start()
        self._running.callback(server.stop)
        _, port = server.listening_address
        spark = SparkSession(f"sc://127.0.0.1:{port}")
        # Reattaching is for networks. Its background calls would outlive the server, and complain.
        spark.client.disable_reattachable_execute()
        self._running.callback(spark.stop)
        spark.conf.set("spark.sql.session.timeZone", "UTC")
        return spark

    @contextmanager
    def attempt(self, target: str, attempt_id: str) -> Iterator["SailSession"]:
        with self._starting:
            spark = self._spark
        folder = self._root.joinpath(*target.split("."))
        with ExitStack() as stack:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                self._locks.mkdir(exist_ok=True)
                # The engine lives and dies with this process, and so does the lock.
                lock = stack.enter_context((self._locks / attempt_id).open("w"))
                stack.callback((self._locks / attempt_id).unlink, missing_ok=True)
                fcntl.flock(lock, fcntl.LOCK_EX)
                scratch = stack.enter_context(TemporaryDirectory(prefix="trailfold-"))
                yield SailSession(spark, folder, Path(scratch), attempt_id)
            except OSError as error:
                raise StorageError(
                    f"cannot write to {error.filename or folder}: {error.strerror}",
                    "Check the path, its permissions and the free space",
                ) from None

    def has_ended(self, attempt_id: str) -> bool:
        try:
            with (self._locks / attempt_id).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except FileNotFoundError:
            return True
        (self._locks / attempt_id).unlink(missing_ok=True)
        return True

    def rows(self, target: str) -> list[dict[str, Any]]:
        with self.attempt(target, f"read{os.getpid()}") as session:
            return session.rows()


class SailSession:
    def __init__(self, spark: Any, folder: Path, scratch: Path, attempt_id: str) -> None:
        # Sail reads a path as a pattern and writes it percent-encoded, so under a name with a
        # space it would use another folder. It sees only a link and copies, with plain names.
        if not re.fullmatch(r"[\w/.-]+", str(scratch), re.ASCII):
            raise SettingsError(
                f"the engine cannot use {scratch.parent}", "Set TMPDIR to a path with a plain name"
            )
        self._spark = spark
        self._folder = folder
        self._files = FolderStorage(folder)
        self._scratch = scratch
        self._id = attempt_id
        self._link = scratch / "table"
        self._link.symlink_to(folder)
        self.table = f"delta.{quote(str(self._link))}"

    def columns(self) -> dict[str, str] | None:
        if not any(self._folder.glob("_delta_log/*.json")):
            return None
        with _reporting():
            return dict(self._spark.sql(f"SELECT * FROM {self.table}").dtypes)

    def read_seal(self) -> Seal | None:
        stored = self._files.read(_SEAL)
        return decode_record(stored.data, Seal, self._files.location(_SEAL)) if stored else None

    def write_seal(self, seal: Seal) -> None:
        self._files.write(_SEAL, msgspec.json.encode(seal))

    def create(self, columns: Mapping[str, str]) -> None:
        definitions = ", ".join(f"{quote(name)} {sql_type}" for name, sql_type in columns.items())
        self.run(f"CREATE TABLE t{self._id} ({definitions}) USING delta LOCATION '{self._link}'")

    def add_columns(self, columns: Mapping[str, str]) -> None:
        # Sail has no ADD COLUMNS. Appending no rows with a wider schema does the same.
        nulls = ", ".join(f"CAST(NULL AS {kind}) AS {quote(n)}" for n, kind in columns.items())
        self._save(f"SELECT *, {nulls} FROM {self.table} WHERE false", "append", "mergeSchema")

    def replace(self, query: str) -> None:
        self._save(query, "overwrite", "overwriteSchema")

    def stage_view(self, storage: Storage, files: Sequence[str], fields: Sequence[str]) -> str:
        folder = self._scratch / "stage"
        folder.mkdir()
        for number, name in enumerate(files):
            with (folder / f"{number}.avro").open("wb") as copy:
                copy.writelines(piece.data for piece in storage.stream(name))
        view = f"stage{self._id}"
        with _reporting():
            schema = ", ".join(f"{quote(field)} string" for field in fields)
            self._spark.read.format("avro").schema(schema).load(str(folder)).createTempView(view)
        return view

    def run(self, statement: str) -> None:
        with _reporting():
            self._spark.sql(statement).collect()

    def rows(self) -> list[dict[str, Any]]:
        with _reporting():
            return list(self._spark.sql(f"SELECT * FROM {self.table}").toArrow().to_pylist())

    def _save(self, query: str, mode: str, schema_option: str) -> None:
        with _reporting():
            writer = self._spark.sql(query).write.format("delta").mode(mode)
            writer.option(schema_option, "true").save(str(self._link))


@contextmanager
def _reporting() -> Iterator[None]:
    from pyspark.errors import PySparkException

    try:
        yield
    except PySparkException as error:
        # The engine puts a value that it complains of in quotes.
        cause = re.sub(r"'.*'|\".*\"", "…", str(error).partition("\n")[0])[:300]
        raise TableError(
            f"the engine failed: {cause}", "Fix the cause and merge again. Nothing staged is lost"
        ) from None
