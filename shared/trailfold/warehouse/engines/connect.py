"""Any Spark, by Spark Connect."""

import logging
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import inf
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from trailfold.config.secrets import reveal
from trailfold.config.warehouse import SparkSettings
from trailfold.errors import OutageError, SettingsError, needing_extra
from trailfold.warehouse.engines.base import Setting, SparkEngine, TextRow, selection
from trailfold.warehouse.engines.failures import StatementError, fell_silent, reading
from trailfold.warehouse.plan import Load, Step, TableName
from trailfold.warehouse.sql.spark import SparkDialect

_USUAL_PORT = 15002
_CONNECT_SECONDS = 10
_NO_ANSWER = ("RETRIES_EXCEEDED", "StatusCode.", "INVALID_HANDLE", "OPERATION_CANCELED")


class ConnectEngine(SparkEngine):
    def __init__(self, setting: Setting, spark: SparkSettings) -> None:
        super().__init__(setting)
        self.dialect = SparkDialect(spark)
        self.running = ExitStack()
        self._url = spark.url
        self._starting = threading.Lock()
        self._session: Any = None

    def close(self) -> None:
        self.running.close()

    def query(self, text: str, until: float) -> Sequence[Sequence[Any]]:
        with self.asking(until) as spark:
            return list(spark.sql(text).collect())

    def select(self, _table: TableName, texts: Sequence[str], source: str) -> Iterator[TextRow]:
        with reading(), self.asking(inf) as spark:
            yield from spark.sql(selection(texts, source)).toLocalIterator()

    def take(self, step: Step, until: float) -> None:
        if not isinstance(step, Load):
            super().take(step, until)
            return
        schema = ", ".join(f"{self.dialect.quote(field)} string" for field in step.fields)
        # Apache Spark knows S3 by Hadoop's name for it.
        paths = [f"s3a{url[2:]}" if url.startswith("s3://") else url for url in step.files]
        with self.asking(until) as spark:
            spark.read.format("avro").schema(schema).load(paths).createTempView(step.table[0])

    def connect(self) -> Any:
        url = reveal(self._url or "")
        try:
            place = urlsplit(url)
            if place.scheme != "sc" or not place.hostname:
                raise ValueError
            address = place.hostname, place.port or _USUAL_PORT
            # The client would go on trying for ten minutes.
            socket.create_connection(address, _CONNECT_SECONDS).close()
            return open_session(url)
        except ValueError:
            raise SettingsError(
                "warehouse.spark.url is not a Spark Connect address", "Write sc://HOST:PORT"
            ) from None
        except OSError as error:
            raise OutageError(
                f"cannot reach Spark at {address[0]}:{address[1]}: {error.strerror or error}",
                "Check warehouse.spark.url, and that its Connect server runs",
            ) from None

    @contextmanager
    def asking(self, until: float) -> Iterator[Any]:
        with self._starting:
            if self._session is None:
                self._session = self.connect()
                self.running.callback(self._session.stop)
        from pyspark.errors import PySparkException

        try:
            with self.interrupted(self._session, until):
                yield self._session
        except PySparkException as error:
            if any(sign in str(error) for sign in _NO_ANSWER):
                raise fell_silent(str(error)) from None
            raise StatementError(str(error)) from None

    @contextmanager
    def interrupted(self, spark: Any, at: float) -> Iterator[None]:
        if at == inf:
            yield
            return
        spark.addTag(tag := uuid4().hex)
        stop = threading.Timer(at - time.time(), spark.interruptTag, [tag])
        stop.start()
        try:
            yield
        finally:
            stop.cancel()
            spark.removeTag(tag)


def open_session(url: str) -> Any:
    with needing_extra("spark"):
        from pyspark.sql.connect.session import SparkSession
    # These would print each of Spark's errors whole, with any value that it quotes.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    return SparkSession(url)
