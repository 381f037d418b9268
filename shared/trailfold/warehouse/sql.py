"""The Spark SQL of a merge. Only column names and positions enter it, never a row's values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trailfold.changes.keys import KEY_TIME_PATTERN
from trailfold.changes.position import Position
from trailfold.changes.types import STRING, ColumnType, Kind


class MergeColumn(NamedTuple):
    """A column of the schema, under the name and the type that it really has in the table."""

    name: str
    type: ColumnType
    is_key: bool
    has_key_times: bool


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def merge_statement(
    table: str,
    stage: str,
    columns: Sequence[MergeColumn],
    others: Sequence[str],
    start: Position,
    truncated: Position,
) -> str:
    """Fold all staged changes from `start` on, and join them into the table.

    Every change from `start` on is in the stage, so what it says is newer than the table. Changes
    before `start` are left out: a file that is not in the stage may have superseded them.
    `others` are the table's columns that no change has named yet.
    """
    numbered = list(enumerate(columns))
    keys = [(n, column) for n, column in numbered if column.is_key]
    is_truncate = truncated >= start

    groups = [_comparable(_typed(f"v{n}", column.type), column) for n, column in keys]
    newest = [
        *(f"{group} AS k{n}" for (n, _), group in zip(keys, groups, strict=True)),
        f"greatest(max(`floor`), '{max(start, truncated)}') AS cut",
        "true AS wiped" if is_truncate else f"max(`floor`) >= '{start}' AS wiped",
        # The greatest "position value" holds the newest value. On Sail, max_by beside
        # max(position) needs about twice the memory.
        *(f"max(concat_ws(' ', p{n}, v{n})) AS cell{n}" for n, _ in numbered),
    ]
    folded = [
        *(f"k{n}" for n, _ in keys),
        "wiped",
        # Each change that writes a row carries its key.
        f"cell{keys[0][0]} > cut AS lives",
        *(
            f"{_typed(_newest_value(n), column.type)} AS v{n}, wiped OR cell{n} > cut AS set{n}"
            for n, column in numbered
        ),
    ]
    matches = (f"{_comparable(f't.{quote(c.name)}', c)} <=> s.k{n}" for n, c in keys)
    updates = (
        f"{quote(c.name)} = CASE WHEN s.set{n} THEN s.v{n} ELSE t.{quote(c.name)} END"
        for n, c in numbered
    )
    wipes = (f"{quote(c)} = CASE WHEN s.wiped THEN NULL ELSE t.{quote(c)} END" for c in others)
    return "\n".join(
        [
            f"MERGE INTO {table} AS t USING (",
            f"  SELECT {', '.join(folded)}",
            f"  FROM (SELECT {', '.join(newest)} FROM {stage} GROUP BY {', '.join(groups)}) AS n",
            f"  WHERE wiped OR cell{keys[0][0]} > cut",
            f") AS s ON {' AND '.join(matches)}",
            "WHEN MATCHED AND NOT s.lives THEN DELETE",
            f"WHEN MATCHED THEN UPDATE SET {', '.join([*updates, *wipes])}",
            "WHEN NOT MATCHED AND s.lives THEN",
            f"  INSERT ({', '.join(quote(c.name) for c in columns)})",
            f"  VALUES ({', '.join(f's.v{n}' for n, _ in numbered)})",
            *(["WHEN NOT MATCHED BY SOURCE THEN DELETE"] if is_truncate else []),
        ]
    )


def retype_query(table: str, current: Mapping[str, str], wanted: Mapping[str, ColumnType]) -> str:
    """The whole table, with some columns converted to types that hold all their values."""

    def converted(name: str) -> str:
        if name not in wanted:
            return quote(name)
        # A CAST would pad each decimal with zeros, and a key would then no longer match.
        if wanted[name] == STRING and current[name].startswith(Kind.DECIMAL):
            unpadded = (
                f"regexp_replace(CAST({quote(name)} AS string), '[.]0*$|([.].*[1-9])0+$', '$1')"
            )
            return f"{unpadded} AS {quote(name)}"
        if wanted[name] == STRING and current[name] == Kind.BINARY:
            return f"base64({quote(name)}) AS {quote(name)}"
        # By way of text, a number becomes the nearest double, which arithmetic can miss.
        if wanted[name].kind is Kind.DOUBLE:
            return f"CAST(CAST({quote(name)} AS string) AS double) AS {quote(name)}"
        return f"CAST({quote(name)} AS {wanted[name]}) AS {quote(name)}"

    return f"SELECT {', '.join(map(converted, current))} FROM {table}"


def _newest_value(n: int) -> str:
    """The cell of a NULL is its position alone."""
    space = f"instr(cell{n}, ' ')"
    return f"CASE WHEN cell{n} > cut AND {space} > 0 THEN substr(cell{n}, {space} + 1) END"


def _typed(text: str, column_type: ColumnType) -> str:
    if column_type.kind is Kind.BINARY:
        return f"unbase64({text})"
    return text if column_type == STRING else f"CAST({text} AS {column_type})"


def _comparable(value: str, column: MergeColumn) -> str:
    if column.has_key_times and column.type == STRING:
        return f"regexp_replace({value}, '{KEY_TIME_PATTERN}', '$1 $2$3$4')"
    return value
