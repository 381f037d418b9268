"""Spark SQL for Delta tables in a folder, with no catalog, and within what Sail can say."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from uuid import uuid4

from trailfold.config.warehouse import SparkSettings
from trailfold.local.delta_bounds import exact_properties
from trailfold.warehouse.names import target_name
from trailfold.warehouse.plan import Plan, Save, Seal, Sql, Stamp, Step, TableName
from trailfold.warehouse.sql.dialect import SqlType
from trailfold.warehouse.sql.spark import SparkDialect


def is_plain(path: Path | str) -> bool:
    """Sail reads a path as a pattern and writes it percent-encoded, so it gets only such names."""
    return re.fullmatch(r"[\w/.-]+", str(path), re.ASCII) is not None


class FolderDialect(SparkDialect):
    def __init__(self, path_of: Callable[[TableName], Path]) -> None:
        super().__init__(SparkSettings())
        self._path_of = path_of

    def table_name(self, table: str) -> TableName:
        return tuple(target_name(table).split("."))

    def table(self, name: TableName) -> str:
        return self.table_at(self._path_of(name))

    def table_at(self, folder: Path) -> str:
        return f"delta.{self.quote(str(folder))}"

    def column_name(self, name: str) -> str:
        return name

    def create(
        self,
        name: TableName,
        columns: Mapping[str, SqlType],
        _key: Sequence[str],
        seal: Seal | None,
    ) -> list[Step]:
        table = f"t{uuid4().hex} ({self.definitions(columns)})"
        text = f"CREATE TABLE {table} USING delta LOCATION '{self._path_of(name)}'"
        properties = exact_properties({n: kind.spelling for n, kind in columns.items()}, {})
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        create = Sql(f"{text} TBLPROPERTIES ({pairs})" if pairs else text)
        # The seal comes first, since an old one can outlast its table.
        return [Stamp(name, seal), create] if seal else [create]

    def add_columns(self, name: TableName, columns: Mapping[str, SqlType]) -> Step:
        nulls = (f"CAST(NULL AS {kind.spelling}) AS {self.quote(n)}" for n, kind in columns.items())
        # Sail has no ADD COLUMNS. Appending no rows with a wider schema does the same.
        return Save(
            f"SELECT *, {', '.join(nulls)} FROM {self.table(name)} WHERE false", name, "append"
        )

    def rewrite(
        self, name: TableName, query: str, _key: Mapping[str, SqlType], _seal: Seal
    ) -> Step:
        return Save(query, name, "overwrite")

    def merge_source(self, plan: Plan, query: str) -> str:
        """Sail would run the query again for each of a MERGE's five passes."""
        plan.steps.append(Save(query, (view := f"folded{plan.id}",), "view"))
        return view

    def stamp(self, name: TableName, seal: Seal) -> Step:
        return Stamp(name, seal)
