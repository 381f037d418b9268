"""The embedded warehouse: Sail, a Spark Connect server with no JVM, over a folder."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from trailfold.changes.types import STRING
from trailfold.config.warehouse import SparkSettings
from trailfold.errors import SettingsError, StorageError, needing_extra
from trailfold.local.delta_bounds import drop_inexact_bounds, link_exact_twin
from trailfold.local.delta_folders import FolderDialect, is_plain
from trailfold.storage.folder import FolderStorage
from trailfold.storage.shared_record import decode_record
from trailfold.warehouse.engines.base import Setting, TextRow
from trailfold.warehouse.engines.connect import ConnectEngine, open_session
from trailfold.warehouse.engines.failures import StatementError, explain
from trailfold.warehouse.ledger import Attempt
from trailfold.warehouse.names import stage_prefix, target_name
from trailfold.warehouse.plan import (
    Described,
    Load,
    Outcome,
    Plan,
    Save,
    Seal,
    Stamp,
    Step,
    TableName,
)
from trailfold.warehouse.sql.dialect import Placed

# Delta readers and VACUUM pass over a name that starts with an underscore.
_SEAL = "_trailfold.json"


class SailEngine(ConnectEngine):
    """It lives and dies with this process, so a lock tells whether an attempt has ended."""

    dialect: FolderDialect

    def __init__(self, setting: Setting, root: Path) -> None:
        super().__init__(setting, SparkSettings())
        self.dialect = FolderDialect(self._plain_path)
        self._root = root.resolve()
        self._locks = self._root / ".attempts"
        self._scratch = Path(self.running.enter_context(TemporaryDirectory(prefix="trailfold-")))

    def connect(self) -> Any:
        if not is_plain(self._scratch):
            raise SettingsError(
                f"the engine cannot use {self._scratch.parent}",
                "Set TMPDIR to a path with a plain name",
            )
        # Sail's log lines can quote values, and its errors reach us as exceptions anyway.
        os.environ.setdefault("RUST_LOG", "off")
        with needing_extra("local"):
            from pysail.spark import SparkConnectServer

        server = SparkConnectServer(ip="127.0.0.1", port=0)
        server.start()
        self.running.callback(server.stop)
        spark = open_session(f"sc://127.0.0.1:{server.listening_address[1]}")
        # Reattaching is for networks. Its background calls would outlive the server, and complain.
        spark.client.disable_reattachable_execute()
        spark.conf.set("spark.sql.session.timeZone", "UTC")
        return spark

    def check(self) -> str:
        name = (f"_doctor{uuid4().hex}",)
        steps = self.dialect.create(name, {"id": self.dialect.sql_type(STRING)}, (), None)
        try:
            with self.attempt(name[0]):
                self.run(
                    Plan(
                        id="",
                        table=name,
                        expires=inf,
                        steps=[*steps, Save("SELECT '1' AS id", name, "append")],
                    )
                )
        finally:
            shutil.rmtree(self._folder(name), ignore_errors=True)
        return f"the engine made and wrote a table in {self._root}"

    def describe(self, table: TableName, *, is_dry_run: bool = False) -> Described:  # noqa: ARG002
        folder = self._folder(table)
        if not any(folder.glob("_delta_log/*.json")):
            return Described()
        stored = FolderStorage(folder).read(_SEAL)
        seal = stored and decode_record(stored.data, Seal, str(folder / _SEAL))
        try:
            with self.asking(inf) as spark:
                columns = dict(spark.sql(f"SELECT * FROM {self.dialect.table(table)}").dtypes)
        except StatementError as error:
            raise explain(str(error), ()) from None
        return Described(columns, str(seal) if seal else None)

    def place(self, table: str, names: Sequence[str], *, is_dry_run: bool) -> list[Placed]:  # noqa: ARG002
        return [Placed(stage_prefix(target_name(table)) + name) for name in names]

    def select(self, table: TableName, texts: Sequence[str], source: str) -> Iterator[TextRow]:
        with TemporaryDirectory(dir=self._scratch) as twin:
            if link_exact_twin(self._folder(table), Path(twin)):
                source = source.replace(
                    self.dialect.table(table), self.dialect.table_at(Path(twin))
                )
            yield from super().select(table, texts, source)

    def run(self, plan: Plan) -> Outcome:
        if plan.steps:
            drop_inexact_bounds(self._folder(plan.table))
        return super().run(plan)

    def take(self, step: Step, until: float) -> None:
        if isinstance(step, Stamp):
            FolderStorage(self._folder(step.table)).write(_SEAL, msgspec.json.encode(step.seal))
        elif isinstance(step, Load):
            super().take(replace(step, files=[str(self._fetched(step))]), until)
        elif isinstance(step, Save):
            with self.asking(until) as spark:
                self._save(spark, step)
        else:
            super().take(step, until)

    def require_time(self, plan: Plan) -> None:
        """Its end can be told, so a plan may outlast its lease."""

    @contextmanager
    def interrupted(self, _spark: Any, _at: float) -> Iterator[None]:
        yield

    @contextmanager
    def attempt(self, attempt_id: str) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                self._locks.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context((self._locks / attempt_id).open("w"))
                stack.callback((self._locks / attempt_id).unlink, missing_ok=True)
                stack.callback(self._tidy, attempt_id)
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
            except OSError as error:
                raise StorageError(
                    f"cannot write to {error.filename or self._root}: {error.strerror}",
                    "Check the path, its permissions and the free space",
                ) from None

    def has_ended(self, attempt_id: str, _attempt: Attempt) -> bool:
        try:
            with (self._locks / attempt_id).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except FileNotFoundError:
            return True
        (self._locks / attempt_id).unlink(missing_ok=True)
        return True

    def _tidy(self, attempt_id: str) -> None:
        for folder in self._scratch.glob(f"*{attempt_id}"):
            shutil.rmtree(folder)

    def _folder(self, table: TableName) -> Path:
        return self._root.joinpath(*table)

    def _plain_path(self, table: TableName) -> Path:
        if is_plain(folder := self._folder(table)):
            return folder
        link = self._scratch / sha256(os.fsencode(folder)).hexdigest()[:32]
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(folder)
        return link

    def _save(self, spark: Any, save: Save) -> None:
        if save.mode != "view":
            option = "mergeSchema" if save.mode == "append" else "overwriteSchema"
            writer = spark.sql(save.query).write.format("delta").mode(save.mode)
            writer.option(option, "true").save(str(self._plain_path(save.table)))
            # The table has new columns or new types.
            drop_inexact_bounds(self._folder(save.table))
            return
        folder = self._scratch / save.table[0]
        spark.sql(f"INSERT OVERWRITE DIRECTORY '{folder}' USING arrow {save.query}")
        # With no rows, nothing is written.
        has_rows = folder.exists()
        kept = spark.read.format("arrow").load(str(folder)) if has_rows else spark.sql(save.query)
        kept.createTempView(save.table[0])

    def _fetched(self, load: Load) -> Path:
        (folder := self._scratch / load.table[0]).mkdir()
        for number, name in enumerate(load.files):
            with (folder / f"{number}.avro").open("wb") as copy:
                copy.writelines(piece.data for piece in self.setting.state.stream(name))
        return folder
