"""Queries that tell what a merge would meet in a table, and change nothing."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from trailfold.warehouse.plan import TableName
from trailfold.warehouse.sql.conversions import CheckedCast
from trailfold.warehouse.sql.dialect import Dialect
from trailfold.warehouse.sql.merge import MergeColumn


class Probe(NamedTuple):
    counts: list[str]
    """As text, which is NULL for a sum of nothing."""
    source: str


def misfits(sql: Dialect, columns: Sequence[tuple[CheckedCast, Sequence[str]]]) -> Probe:
    """For each column, how many of these staged texts it cannot take."""
    fits = (cast.fits(f"v{n}") for n, (cast, _) in enumerate(columns))
    counts = [f"sum(CASE WHEN {each} THEN 0 ELSE 1 END)" for each in fits]
    return _probe(counts, _given(sql, [texts for _, texts in columns]))


def shared_keys(sql: Dialect, table: TableName, keys: Sequence[MergeColumn]) -> Probe:
    """How many rows there are, and how many of them a merge cannot tell from another."""
    groups = ", ".join(key.comparable(sql, f"t.{sql.quote(key.name)}") for key in keys)
    # Sail fails on a count(*) that it can take from the table's statistics.
    source = f"(SELECT sum(1) AS size FROM {sql.table(table)} AS t GROUP BY {groups}) AS g"
    return _probe(["sum(size)", "sum(CASE WHEN size > 1 THEN size ELSE 0 END)"], source)


def found_keys(
    sql: Dialect, table: TableName, keys: Sequence[tuple[MergeColumn, Sequence[str]]]
) -> Probe:
    """How many of these staged keys a merge would find, and how many a lenient eye would."""
    exact, loose = [], []
    for n, (key, _) in enumerate(keys):
        sides = f"t.{sql.quote(key.name)}", key.convert(f"s.v{n}")
        exact.append(" = ".join(key.comparable(sql, side) for side in sides))
        loose.append(" = ".join(key.roughly(sql, side) for side in sides))
    given = _given(sql, [texts for _, texts in keys])
    return _probe(
        [f"count(DISTINCT CASE WHEN {' AND '.join(exact)} THEN s.n END)", "count(DISTINCT s.n)"],
        f"{given} JOIN {sql.table(table)} AS t ON {' AND '.join(loose)}",
    )


def _given(sql: Dialect, columns: Sequence[Sequence[str]]) -> str:
    """A table `s` of these columns, as v0, v1 and so on, and of the rows' numbers as `n`."""

    def row(number: int, texts: Sequence[str | None]) -> str:
        cells = ("CAST(NULL AS STRING)" if text is None else sql.literal(text) for text in texts)
        return f"SELECT {number} AS n, {', '.join(f'{c} AS v{n}' for n, c in enumerate(cells))}"

    rows = [row(*each) for each in enumerate(zip_longest(*columns))] or [
        row(0, [None] * len(columns))
    ]
    return f"({' UNION ALL '.join(rows)}) AS s"


def _probe(counts: Sequence[str], source: str) -> Probe:
    return Probe([f"CAST({count} AS STRING)" for count in counts], source)
