"""The MERGE, which folds the staged changes and joins them into the table."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from trailfold.changes.keys import KEY_TIME_PATTERN
from trailfold.changes.position import Position
from trailfold.changes.types import EXACT_NUMBERS, STRING, Kind
from trailfold.warehouse.names import column_name
from trailfold.warehouse.plan import Plan, Sql
from trailfold.warehouse.schema import Column
from trailfold.warehouse.sql.conversions import CheckedCast
from trailfold.warehouse.sql.dialect import Dialect, SqlType

OTHER_SPELLING = "with other padding, letter case, zeros or time zone, so rows would double"
RESPELL = (
    "Spell its keys as `trailfold inspect` shows them, or fill a new table by `trailfold load`"
)


class MergeColumn(NamedTuple):
    """A column of the schema, under the name and the type that it really has in the table."""

    staged: Column
    name: str
    real: SqlType
    convert: Callable[[str], str]

    @property
    def keeps_keys_apart(self) -> bool:
        """Whether keys that were staged as different text are different in the table."""
        is_lenient = isinstance(self.convert, CheckedCast) or self.real.type.kind is Kind.DOUBLE
        return not (is_lenient or self.staged.has_key_times)

    def comparable(self, sql: Dialect, value: str) -> str:
        """A key's value, in the one spelling that its others share."""
        if self.real.type != STRING:
            return value
        if self.staged.has_key_times:
            return sql.replace(value, KEY_TIME_PATTERN, "$1 $2$3$4")
        if self.staged.type and self.staged.type.kind in EXACT_NUMBERS:
            # Another program filled this text column, and may have written 1.50, .5 or 007.
            bare = sql.replace(sql.unpadded(f"trim({value})"), "^[+]?(-?)0*([0-9])", "$1$2")
            return sql.replace(sql.replace(bare, "^[.]", "0."), "^-[.]", "-0.")
        return value

    def roughly(self, sql: Dialect, value: str) -> str:
        """A key's value without what may, or may not, be only spelling."""
        text = self.comparable(sql, value)
        if self.real.type != STRING:
            return text
        no_zone = sql.replace(f"trim({text})", KEY_TIME_PATTERN, "$1 $2$3")
        return f"lower({sql.unpadded(sql.replace(no_zone, '^0+| 00:00:00$'))})"


class Fold:
    """All staged changes from `start` on, as one row for each key.

    Every change from `start` on is in the stage or a later merge's, so it outranks the table.
    Changes before `start` are left out: a file that is not in the stage may have superseded them.
    """

    def __init__(
        self,
        sql: Dialect,
        stage: str,
        columns: Mapping[int, MergeColumn],
        start: Position,
        truncated: Position,
        *,
        is_distinct: bool,
    ) -> None:
        """`is_distinct` says that no two staged records spell their key alike."""
        self.sql = sql
        self.columns = columns
        self.keys = {n: column for n, column in self.columns.items() if column.staged.is_key}
        self.is_truncate = truncated >= start
        self.is_grouped = not (is_distinct and all(c.keeps_keys_apart for c in self.keys.values()))
        self._stage = stage
        self._start = start
        self._cut = max(start, truncated)

    def rows(self, selected: Sequence[str], inner: Sequence[str]) -> str:
        """Each has its key as `kN`, and says whether it was `wiped` and whether it `lives`."""
        groups = {n: c.comparable(self.sql, c.convert(f"v{n}")) for n, c in self.keys.items()}
        # Each change that writes a row carries its key.
        floor, written, grouping = "`floor`", f"p{min(self.keys)}", ""
        if self.is_grouped:
            floor, written = f"max({floor})", f"max({written})"
            grouping = f" GROUP BY {', '.join(groups.values())}"
        wiped = "true" if self.is_truncate else f"{floor} >= '{self._start}'"
        newest = [
            *(f"{group} AS k{n}" for n, group in groups.items()),
            f"greatest({floor}, '{self._cut}') AS cut, {wiped} AS wiped, {written} AS written",
            *inner,
        ]
        folded = [*(f"k{n}" for n in self.keys), "wiped", "written > cut AS lives", *selected]
        return (
            f"SELECT {', '.join(folded)}\n"
            f"  FROM (SELECT {', '.join(newest)}\n"
            f"    FROM {self._stage}{grouping}) AS n\n"
            "  WHERE wiped OR written > cut"
        )

    def rows_with_values(self) -> str:
        """Each also has `vN` for column N, and `setN` if that is to be written."""
        selected, inner = [], []
        for n, column in self.columns.items():
            if self.is_grouped:
                # The greatest "position value" holds the newest value, and a NULL's is its position
                # alone. On Sail, max_by beside max(position) needs about twice the memory.
                inner.append(f"max({self.sql.cell(f'p{n}', f'v{n}')}) AS cell{n}")
                is_new, space = f"cell{n} > cut", f"instr(cell{n}, ' ')"
                value = f"CASE WHEN {is_new} AND {space} > 0 THEN substr(cell{n}, {space} + 1) END"
            else:
                inner.append(f"p{n}, v{n} AS text{n}")
                is_new = f"p{n} > cut"
                value = f"CASE WHEN {is_new} THEN text{n} END"
            selected.append(f"{column.convert(value)} AS v{n}, wiped OR {is_new} AS set{n}")
        return self.rows(selected, inner)

    def is_row(self, alias: str) -> str:
        """Whether this row of the table has the key of `s`."""
        matches = []
        for n, column in self.keys.items():
            held = column.comparable(self.sql, f"{alias}.{self.sql.quote(column.name)}")
            is_plain = column.staged.is_never_null
            matches.append(f"{held} = s.k{n}" if is_plain else self.sql.same(held, f"s.k{n}"))
        return " AND ".join(matches)


def add_merge(plan: Plan, fold: Fold, others: Sequence[str], least_key: str) -> None:
    """`others` are the table's columns that no change has named yet.

    If no staged key is below `least_key`, the engine can pass over most of the table.
    """
    sql, quote = fold.sql, fold.sql.quote
    names = {n: quote(column.name) for n, column in fold.columns.items()}
    # BigQuery would take a column of the alias's name for the whole row.
    t = column_name("t", [*(column.name for column in fold.columns.values()), *others])
    # A matched row has its key already, unless that can be spelled in several ways.
    settled = {n for n, column in fold.keys.items() if column.keeps_keys_apart}
    updates = [
        f"{c} = CASE WHEN s.set{n} THEN s.v{n} ELSE {t}.{c} END"
        for n, c in names.items()
        if n not in settled
    ]
    updates += (f"{c} = CASE WHEN s.wiped THEN NULL ELSE {t}.{c} END" for c in map(quote, others))
    bound = least_key and f" AND {t}.{names[min(fold.keys)]} >= {sql.literal(least_key)}"
    is_taken_over = plan.expects and plan.expects.columns and not plan.expects.seal
    if is_taken_over and any(key.real.type == STRING for key in fold.keys.values()):
        _require_same_spelling(plan, fold)
    source = sql.merge_source(plan, fold.rows_with_values())
    statement = "\n".join(
        [
            f"MERGE INTO {sql.table(plan.table)} AS {t} USING {source} AS s",
            f"ON {fold.is_row(t)}{bound}",
            "WHEN MATCHED AND NOT s.lives THEN DELETE",
            *([f"WHEN MATCHED THEN UPDATE SET {', '.join(updates)}"] if updates else []),
            "WHEN NOT MATCHED AND s.lives THEN",
            f"  INSERT ({', '.join(names.values())})",
            f"  VALUES ({', '.join(f's.v{n}' for n in names)})",
            *(["WHEN NOT MATCHED BY SOURCE THEN DELETE"] if fold.is_truncate else []),
        ]
    )
    plan.steps.append(Sql(statement))


def _require_same_spelling(plan: Plan, fold: Fold) -> None:
    """An updated row that the table holds only under a like key would be inserted beside it.

    If the like key is another row's, the check passes once this one's insert has been staged.
    """
    sql = fold.sql
    alike = " AND ".join(
        f"{key.roughly(sql, f't.{sql.quote(key.name)}')} = {key.roughly(sql, f's.k{n}')}"
        for n, key in fold.keys.items()
    )
    check = plan.check(f"the table holds the key of an updated row {OTHER_SPELLING}", RESPELL)
    statement = [
        f"SELECT {sql.checked('coalesce(min(found), 1) = 1', '1', check)}",
        f"FROM (SELECT max(CASE WHEN {fold.is_row('t')} THEN 1 ELSE 0 END) AS found",
        f"  FROM ({fold.rows([], [])}) AS s JOIN {sql.table(plan.table)} AS t ON {alike}",
        f"  WHERE NOT s.wiped GROUP BY {', '.join(f's.k{n}' for n in fold.keys)}) AS g",
    ]
    plan.steps.append(Sql("\n".join(statement)))
