"""An engine like those over JDBC and Spark Connect, where nothing tells when a MERGE has ended."""

from threading import Lock

from trailfold.changes.values import as_text
from trailfold.warehouse.engines.base import SparkEngine
from trailfold.warehouse.engines.failures import reading
from trailfold.warehouse.plan import Load
from trailfold.warehouse.sql.spark import SparkDialect

_ONE_AT_A_TIME = Lock()


def _directly(_text, _until, run):
    with _ONE_AT_A_TIME:
        return run()


class SqliteEngine(SparkEngine):
    def __init__(self, setting, database, read_file, send=_directly):
        """`send` carries each statement: it gets its text, its deadline and what runs it."""
        super().__init__(setting)
        self.dialect = SparkDialect(setting.warehouse.spark)
        self._database = database
        self._read_file = read_file
        self._send = send

    def query(self, text, until):
        return self._send(text, until, lambda: self._database.query(text))

    def select(self, table, _texts, _source):
        def read():
            rows = self._database.rows(self.dialect.table(table).replace("`.`", "."))
            return [[None if v is None else as_text(v) for v in row.values()] for row in rows]

        with reading():
            return iter(self._send("SELECT", self.lease_end(0), read))

    def take(self, step, until):
        def load():
            self._database.load(step.table[0], step.fields, map(self._read_file, step.files))

        if isinstance(step, Load):
            self._send(step.text, until, load)
        else:
            super().take(step, until)
