"""The simulation's engine as a site, for the tests that every engine must pass."""

from pathlib import Path

from tests.simulation.fakes.engine import SqliteEngine
from tests.simulation.fakes.sql import Database
from tests.support.warehouses import Warehouse
from trailfold.config.warehouse import SparkSettings


class Simulated(Warehouse):
    table_options = "USING delta"

    def __init__(self, root, schema):
        super().__init__(root, schema)
        self.database = Database()
        self.query = self.database.query
        self.settings.warehouse.spark = SparkSettings(url="sc://127.0.0.1:9")

    def open_engine(self, setting):
        return SqliteEngine(setting, self.database, lambda path: Path(path).read_bytes())

    def read(self, table):
        return self.database.rows(self.ref(table))

    def ref(self, table):
        return ".".join(f"`{part}`" for part in table.lower().split("."))
