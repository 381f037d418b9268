"""Gives a table the columns and the types that its staged values need."""

from trailfold.changes.types import STRING, ColumnType, parse_type
from trailfold.errors import START_AFRESH, TableError
from trailfold.warehouse.engine import TableSession
from trailfold.warehouse.schema import Column, Schema
from trailfold.warehouse.sql import MergeColumn, retype_query


def reshape(
    session: TableSession, current: dict[str, str] | None, schema: Schema, *, may_retype: bool
) -> list[MergeColumn]:
    by_lower_case = {name.lower(): name for name in current or ()}
    added: dict[str, str] = {}
    retyped: dict[str, ColumnType] = {}
    columns = []
    for column in schema.columns:
        name = by_lower_case.get(column.name.lower(), column.name)
        # A column of NULLs waits as text until a value tells its type.
        column_type = column.type or STRING
        if current is None or name not in current:
            added[name] = str(column_type)
        elif (real := parse_type(current[name])) and _serves(real, column, may_retype):
            column_type = real
        elif may_retype:
            retyped[name] = column_type
        else:
            raise TableError(
                f"column {name} is {current[name]}, which may not hold values of {column_type}",
                f"Widen the column, or declare its type and {START_AFRESH}. "
                "The staged changes wait until then",
            )
        columns.append(MergeColumn(name, column_type, column.is_key, column.has_key_times))

    if current is None:
        session.create(added)
        return columns
    if retyped:
        session.replace(retype_query(session.table, current, retyped))
    if added:
        session.add_columns(added)
    return columns


def _serves(real: ColumnType, column: Column, may_retype: bool) -> bool:
    was_waiting = may_retype and real == STRING and column.type not in (None, STRING)
    return column.fits(real) and not was_waiting
