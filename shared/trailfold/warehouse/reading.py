"""Reads a warehouse table back, on any engine."""

from collections.abc import Iterator
from typing import NamedTuple

from trailfold.changes.types import STRING
from trailfold.warehouse.engines.base import Engine
from trailfold.warehouse.sql.dialect import SqlType


class TableRows(NamedTuple):
    types: dict[str, SqlType | None]
    """The table's real columns, in order. One of a type that is not known is left out of `rows`."""
    rows: Iterator[dict[str, str | None]]
    """Lossless text, from one snapshot, in no order. The query starts when the first is taken."""
    seal: str | None


def read_table(engine: Engine, table: str) -> TableRows | None:
    """None if there is no such table. The engine must stay open while the rows are taken."""
    sql = engine.dialect
    name = sql.table_name(table)
    if (columns := (described := engine.describe_now(name)).columns) is None:
        return None
    types = {column: sql.parse_type(spelling) for column, spelling in columns.items()}
    texts = {c: sql.as_text(f"t.{sql.quote(c)}", kind) for c, kind in types.items() if kind}
    # With no column to read, the rows can still be counted.
    selected = list(texts.values()) or [sql.as_text("1", sql.sql_type(STRING))]
    rows = engine.select(name, selected, f"{sql.table(name)} AS t")
    return TableRows(types, (dict(zip(texts, row, strict=False)) for row in rows), described.seal)
