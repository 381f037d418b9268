"""The planner's Spark SQL, run on SQLite. What it cannot run is a NotImplementedError.

SQLite evaluates every query and expression as the planner wrote it. It lacks MERGE, so one SELECT
finds the clause and the values for each row, and they are then written in one go.
"""

import re
import sqlite3
from decimal import Decimal
from functools import lru_cache
from io import BytesIO

import fastavro

from trailfold.warehouse.engines.failures import StatementError

_TYPE = r"string|int|bigint|boolean|decimal\(\d+, ?\d+\)"
_CAST_TO = re.compile(rf" AS ({_TYPE})\)")
_NAME = r"(`[^`]+`)"
_SEAL = r"TBLPROPERTIES \('(\w+)' = '(.*?)'\)"
_CREATE = rf"CREATE TABLE (IF NOT EXISTS )?{_NAME} \((.*)\) USING \w+ ?(?:{_SEAL})?"
_MERGE = re.compile(rf"MERGE INTO {_NAME} AS (\w+) USING (.*) AS (\w+)\sON (.*?)\n(WHEN .*)", re.S)
_CLAUSE = re.compile(
    r"WHEN (MATCHED|NOT MATCHED BY SOURCE|NOT MATCHED)(?: AND (.*?))? THEN\s+"
    r"(?:DELETE|UPDATE SET (.*)|INSERT \((.*)\)\s+VALUES \((.*)\))\s*",
    re.S,
)
_ENGINES_OWN_ERRORS = re.compile("no such (table|column)|already exists|duplicate column")


class Database:
    def __init__(self):
        self._sqlite = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        for name, function in _FUNCTIONS.items():
            self._sqlite.create_function(name, -1, function, deterministic=True)
        self.types = {}
        """By table and column, in backticks. SQLite itself is told none, so it converts nothing."""
        self._properties = {}
        self._statements = [
            (re.compile(pattern, re.S), run)
            for pattern, run in {
                "MERGE .*": self._merge,
                rf"DESCRIBE TABLE EXTENDED {_NAME}": self._describe,
                rf"ALTER TABLE {_NAME} SET {_SEAL}": self._stamp,
                rf"ALTER TABLE {_NAME} ADD COLUMNS \((.*)\)": self._add_columns,
                _CREATE: self._create,
                rf"CREATE OR REPLACE TABLE {_NAME} USING \w+ {_SEAL} AS (.*)": self._rewrite,
                "CREATE SCHEMA IF NOT EXISTS .*": lambda _: [],
                "(?:SELECT|INSERT|DELETE) .*": self._run,
            }.items()
        ]

    def close(self):
        self._sqlite.close()

    def query(self, text):
        text = text.replace("`.`", ".")
        for pattern, run in self._statements:
            if found := pattern.fullmatch(text):
                return run(*found.groups() or [text]) or []
        raise NotImplementedError(text)

    def load(self, view, fields, files):
        self._run(f"CREATE TABLE {view} ({', '.join(fields)})")
        rows = [[record.get(field) for field in fields] for f in files for record in _records(f)]
        self._insert(view, fields, rows)

    def rows(self, table):
        """With the values that a reader of the real table would get."""
        types = self.types[table := table.replace("`.`", ".")]
        return [
            {c.strip("`"): _read(v, kind) for (c, kind), v in zip(types.items(), row, strict=True)}
            for row in self._run(f"SELECT * FROM {table}")
        ]

    def _run(self, text):
        text = _CAST_TO.sub(r", '\1')", text.replace("CAST(", "convert(")).replace("<=>", "IS")
        try:
            return self._sqlite.execute(text).fetchall()
        except sqlite3.OperationalError as error:
            if _ENGINES_OWN_ERRORS.search(str(error)):
                raise StatementError(str(error)) from None
            raise NotImplementedError(f"{error}: {text}") from error

    def _insert(self, table, columns, rows):
        marks = ", ".join("?" * len(columns))
        text = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})"
        self._sqlite.executemany(text, rows)

    def _describe(self, table):
        if table not in self.types:
            raise StatementError(f"[TABLE_OR_VIEW_NOT_FOUND] {table}")
        columns = [(column.strip("`"), kind) for column, kind in self.types[table].items()]
        return [*columns, ("", ""), ("Table Properties", self._properties.get(table, "[]"))]

    def _stamp(self, table, name, value):
        self._describe(table)
        self._properties[table] = f"[{name}={value}]"

    def _create(self, may_exist, table, definitions, *seal):
        if not (may_exist and table in self.types):
            types = _definitions(definitions)
            self._run(f"CREATE TABLE {table} ({', '.join(types)})")
            self.types[table] = types
        if all(seal):
            self._stamp(table, *seal)

    def _add_columns(self, table, definitions):
        types = _definitions(definitions)
        if clashing := types.keys() & self.types.get(table, {}):
            raise StatementError(f"[FIELDS_ALREADY_EXISTS] {min(clashing)}")
        for column, kind in types.items():
            self._run(f"ALTER TABLE {table} ADD COLUMN {column}")
            self.types[table][column] = kind

    def _rewrite(self, table, name, value, query):
        rows, types = self._run(query), {}
        for selected in _listed(query.removeprefix("SELECT ").rpartition(" FROM ")[0]):
            column = re.search(f"{_NAME}$", selected)[1]
            cast = re.search(rf" AS ({_TYPE})\) AS {_NAME}$", selected)
            types[column] = cast[1] if cast else "string"
            if selected == f"t.{column}":
                types[column] = self.types[table][column]
        self._run(f"DROP TABLE {table}")
        self._run(f"CREATE TABLE {table} ({', '.join(types)})")
        self._insert(table, types, rows)
        self.types[table] = types
        self._stamp(table, name, value)

    def _merge(self, text):
        table, t, source, s, on, whens = _MERGE.fullmatch(text).groups()
        clauses = [_clause(when) for when in re.split(r"\n(?=WHEN )", whens)]
        sides = {"MATCHED": f"{t}.rowid IS NOT NULL", "NOT MATCHED": f"{t}.rowid IS NULL"}
        choices, expressions, slices = [], [], []
        for number, (side, condition, values) in enumerate(clauses):
            if side in sides:
                choices.append(f"WHEN {sides[side]} AND ({condition or 'true'}) THEN {number}")
            elif condition or values:
                raise NotImplementedError(text)
            slices.append(slice(len(expressions), len(expressions) + len(values)))
            expressions += values.values()
        selected = ", ".join([f"{t}.rowid", f"CASE {' '.join(choices)} END", *expressions])
        found = self._run(f"SELECT {selected} FROM {source} AS {s} LEFT JOIN {table} {t} ON {on}")

        matched = [str(row[0]) for row in found if row[0] is not None]
        if len(set(matched)) < len(matched):
            raise StatementError("[DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE]")
        if any(side not in sides for side, _, _ in clauses):
            self._run(f"DELETE FROM {table} WHERE rowid NOT IN ({', '.join(matched)})")
        for rowid, number, *values in found:
            if number is not None:
                self._write(table, rowid, clauses[number][2], values[slices[number]])

    def _write(self, table, rowid, columns, values):
        if rowid is None:
            self._insert(table, columns, [values])
        elif columns:
            updates = ", ".join(f"{column} = ?" for column in columns)
            self._sqlite.execute(f"UPDATE {table} SET {updates} WHERE rowid = ?", [*values, rowid])
        else:
            self._sqlite.execute(f"DELETE FROM {table} WHERE rowid = ?", [rowid])


@lru_cache(maxsize=256)
def _clause(text):
    """Its side, its condition, and by column the values that it writes."""
    side, condition, updates, columns, values = _CLAUSE.fullmatch(text).groups()
    if updates:
        return side, condition, dict(update.split(" = ", 1) for update in _listed(updates))
    return side, condition, dict(zip(_listed(columns or ""), _listed(values or ""), strict=True))


def _listed(text):
    """Split at the commas that are outside all brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"'[^']*'|`[^`]*`|[^'`(),]+|.", text):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part]


def _definitions(text):
    pairs = [re.fullmatch(rf"{_NAME} ({_TYPE})", each) for each in _listed(text)]
    if not all(pairs):
        raise NotImplementedError(text)
    return dict(pair.groups() for pair in pairs)


@lru_cache(maxsize=256)
def _records(file):
    return list(fastavro.reader(BytesIO(file)))


def _convert(value, kind):
    """A decimal or a boolean is kept as text in one spelling. No value may lose anything."""
    if value is None or kind == "string":
        return value if value is None else str(value)
    if kind == "boolean":
        return {"true": "true", "false": "false"}[value]
    number = Decimal(value)
    precision, scale = map(int, re.findall(r"\d+", kind) or (19, 0))
    text = f"{number:.{scale}f}"
    assert Decimal(text) == number
    assert number.adjusted() < precision - scale or not number
    return text if kind.startswith("decimal") else int(text)


def _read(value, kind):
    if value is None or kind in ("string", "int", "bigint"):
        return value
    return value == "true" if kind == "boolean" else Decimal(value)


def _regexp_replace(text, pattern, replacement):
    return text and re.sub(pattern, replacement.replace("$", "\\"), text)


def _to_char(value, picture):
    return value and f"{Decimal(value):+.{len(picture.partition('.')[2])}f}"


_FUNCTIONS = {
    "convert": _convert,
    "greatest": lambda *values: max((v for v in values if v is not None), default=None),
    "concat_ws": lambda separator, *parts: separator.join(p for p in parts if p is not None),
    "regexp_replace": _regexp_replace,
    "to_char": _to_char,
}
