"""AIDP by JDBC, with the user's own driver, which signs its requests itself."""

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from math import ceil
from typing import Any

from trailfold.config.secrets import reveal
from trailfold.config.warehouse import AidpSettings
from trailfold.errors import OutageError, SettingsError, needing_extra
from trailfold.warehouse.engines.base import PAGE_ROWS, Setting, SparkEngine, TextRow, selection
from trailfold.warehouse.engines.failures import StatementError, fell_silent, reading, scrubbed
from trailfold.warehouse.plan import TableName
from trailfold.warehouse.sql.aidp import AidpDialect

# Only an error of Spark's own proves that the statement has ended.
_FROM_SPARK = re.compile(r"org\.apache\.spark\.|Error running query")
_starting = threading.Lock()


class JdbcEngine(SparkEngine):
    """Each worker has one connection, so there are no more than `max_connections`."""

    def __init__(self, setting: Setting, aidp: AidpSettings) -> None:
        super().__init__(setting)
        self.dialect = AidpDialect(aidp)
        self.workers = aidp.max_connections
        self._aidp = aidp
        self._connections: dict[int, Any] = {}
        self._unreachable: OutageError | None = None

    def query(self, text: str, until: float) -> Sequence[Sequence[Any]]:
        return list(self._stream(text, until))

    def select(self, _table: TableName, texts: Sequence[str], source: str) -> Iterator[TextRow]:
        until = self.lease_end(self.setting.warehouse.lease_seconds)
        with reading():
            yield from self._stream(selection(texts, source), until)

    def _stream(self, text: str, until: float) -> Iterator[TextRow]:
        connection = self._connection()
        try:
            with connection.createStatement() as statement:
                statement.setEscapeProcessing(False)
                statement.setQueryTimeout(max(ceil(until - time.time()), 1))
                statement.setFetchSize(PAGE_ROWS)
                if statement.execute(text):
                    yield from _rows(statement.getResultSet())
        except _jpype().JException as error:
            if _FROM_SPARK.search(complaint := str(error.getMessage())):
                raise StatementError(complaint) from None
            _close(self._connections.pop(threading.get_ident()))
            raise fell_silent(_without(self._url, complaint)) from None

    def close(self) -> None:
        for connection in list(self._connections.values()):
            _close(connection)

    @cached_property
    def _url(self) -> str:
        return reveal(self._aidp.connection_url or "")

    def _connection(self) -> Any:
        if (thread := threading.get_ident()) not in self._connections:
            self._connections[thread] = self._connect()
        return self._connections[thread]

    def _connect(self) -> Any:
        aidp, driver = self._aidp, _driver(self._aidp)
        url, pause = self._url, aidp.connection_retry_seconds
        tries = 0
        # Once one table has given up, the others need not each wait as long.
        while not self._unreachable:
            try:
                connection = driver.connect(url, _jpype().JClass("java.util.Properties")())
            except _jpype().JException as error:
                tries += 1
                if tries > aidp.connection_retries or time.time() + pause > self.setting.ends:
                    cause = scrubbed(_without(url, str(error.getMessage())))
                    self._unreachable = OutageError(
                        f"cannot connect by JDBC in {tries} tries: {cause}",
                        "Check connection_url, its OCIConfigFile and OCIProfile, and the cluster",
                    )
                else:
                    time.sleep(pause)
                continue
            if connection is None:
                raise SettingsError(f"{aidp.driver} does not take connection_url", "Correct one")
            return connection
        raise self._unreachable


def _jpype() -> Any:
    with needing_extra("jdbc"):
        import jpype
    return jpype


def _driver(aidp: AidpSettings) -> Any:
    jpype = _jpype()
    with _starting:
        if not jpype.isJVMStarted():
            paths = os.pathsep.join([aidp.classpath or "", os.environ.get("CLASSPATH", "")])
            try:
                jpype.startJVM(
                    # Signals stay Python's, and Simba's driver reads results through Arrow.
                    "-Xrs",
                    "--add-opens=java.base/java.nio=ALL-UNNAMED",
                    classpath=[path for path in paths.split(os.pathsep) if path],
                    ignoreUnrecognized=True,
                    interrupt=False,
                )
            except (OSError, ValueError):
                raise SettingsError(
                    "JDBC needs Java 11 or later, and there is none",
                    "Set JAVA_HOME, use the image that has a JVM, or merge by job runs",
                ) from None
    try:
        return jpype.JClass(aidp.driver)()
    except (TypeError, jpype.JException):
        raise SettingsError(
            f"the driver {aidp.driver} is not on the class path",
            "Download it from the cluster's page in AIDP, and set warehouse.aidp.classpath",
        ) from None


def _without(url: str, complaint: str) -> str:
    """A driver may quote the URL in pieces, or after changing it."""
    for private in re.findall(r"(?<==)[^;]{3,}|(?<=//)[^/;]+(?=@)", url):
        complaint = complaint.replace(private, "…")
    return complaint


def _rows(results: Any) -> Iterator[TextRow]:
    numbers = range(1, results.getMetaData().getColumnCount() + 1)
    while results.next():
        yield [None if (v := results.getString(n)) is None else str(v) for n in numbers]


def _close(connection: Any) -> None:
    with suppress(_jpype().JException):
        connection.close()
