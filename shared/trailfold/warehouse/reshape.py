"""Gives a table the columns and the types that its staged values need."""

from collections.abc import Callable, Iterable
from functools import partial

from trailfold.changes.types import STRING, Kind
from trailfold.errors import TableError
from trailfold.warehouse.names import column_name
from trailfold.warehouse.plan import Plan, Seal
from trailfold.warehouse.schema import Column, Schema
from trailfold.warehouse.sql.conversions import CheckedCast, cast
from trailfold.warehouse.sql.dialect import Dialect, SqlType
from trailfold.warehouse.sql.merge import MergeColumn

_WAITING = "The staged changes wait until then"


class Reshape:
    """Adds its steps to a plan. A table that trailfold did not make keeps its types."""

    def __init__(
        self, sql: Dialect, plan: Plan, *, zone: str | None, seal: Seal, may_retype: bool
    ) -> None:
        self._sql = sql
        self._plan = plan
        self._current = plan.expects.columns if plan.expects else None
        self._zone = zone
        self._seal = seal
        self._may_retype = may_retype
        self._added: dict[str, SqlType] = {}
        self._retyped: dict[str, str] = {}

    def to(self, schema: Schema) -> dict[int, MergeColumn]:
        """By their numbers in the stage."""
        named = enumerate(
            zip(schema.columns, real_names(self._sql, schema, self._current or ()), strict=True)
        )
        columns = {
            number: self._place(column, name, schema.is_log)
            for number, (column, name) in named
            # Added with no type, a column that we may not retype would be text for good.
            if column.type or column.is_key or self._may_retype or name in (self._current or ())
        }
        sql, steps, table = self._sql, self._plan.steps, self._plan.table
        key = {c.name: c.real for c in columns.values() if c.staged.is_key}
        if self._current is None:
            steps += sql.create(table, self._added, list(key), self._seal)
            return columns
        if self._retyped:
            # Unqualified, a column with its table's name is the whole row to BigQuery.
            selected = (self._retyped.get(name, f"t.{sql.quote(name)}") for name in self._current)
            query = f"SELECT {', '.join(selected)} FROM {sql.table(table)} AS t"
            steps.append(sql.rewrite(table, query, key, self._seal))
        if self._added:
            steps.append(sql.add_columns(table, self._added))
        return columns

    def _place(self, column: Column, name: str, is_log: bool) -> MergeColumn:
        # A column of NULLs waits as text until a value tells its type.
        real = wanted = self._sql.sql_type(column.type or STRING)
        if self._current is None or name not in self._current:
            if self._current is not None and column.is_key and not is_log:
                raise TableError(
                    f"the table lacks the key column {name}, so no change would find its row",
                    f"`rename` the column to what the table calls it. {_WAITING}",
                )
            self._added[name] = wanted
        elif (found := self._sql.parse_type(self._current[name])) and self._serves(found, column):
            real = found
        elif found and self._may_retype:
            text = self._sql.as_text(f"t.{self._sql.quote(name)}", found)
            converted = self._converter(column, name, wanted)(text)
            self._retyped[name] = f"{converted} AS {self._sql.quote(name)}"
        else:
            raise TableError(
                f"column {name} is {self._current[name]}, which cannot take {wanted.type} values",
                f"Change it to {wanted.spelling}. {_WAITING}",
            )
        return MergeColumn(column, name, real, self._converter(column, name, real))

    def _serves(self, real: SqlType, column: Column) -> bool:
        if not self._may_retype:
            return real.type != STRING or column.fits(STRING)
        was_waiting = real.type == STRING and column.type not in (None, STRING)
        is_own = real == self._sql.sql_type(column.type or STRING)
        return is_own or (column.fits(real.type) and not was_waiting)

    def _converter(self, column: Column, name: str, real: SqlType) -> Callable[[str], str]:
        lacks_zones = column.has_dates and real.type.kind is Kind.TIMESTAMP
        is_own = real == self._sql.sql_type(column.type or STRING)
        if (is_own or column.fits(real.type)) and not (real.is_narrower or lacks_zones):
            return partial(cast, self._sql, real=real)
        staged = column.type or STRING
        held = (self._current or {}).get(name)
        check = self._plan.check(
            f"column {name} is {held}, and a staged value does not fit it",
            f"Change it to {self._sql.sql_type(staged).spelling}, or correct the value at the "
            f"source. {_WAITING}",
        )
        return CheckedCast(self._sql, staged.kind, real, self._zone, check)


def real_names(sql: Dialect, schema: Schema, current: Iterable[str]) -> list[str]:
    """The schema only grows at its end, so a column gets the same name each time."""
    existing = {name.lower(): name for name in current}
    names: dict[str, str] = {}
    for column in schema.columns:
        spellings = (column.source.lower(), column.name.lower())
        found = next((s for s in spellings if s in existing and s not in names), None)
        name = found or column_name(sql.column_name(column.name), names)
        names[name.lower()] = existing.get(name.lower(), name)
    return list(names.values())
