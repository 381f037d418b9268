"""A synthetic shop in SQLite, whose triggers keep a log as GoldenGate would.

SQLite alone decides what each statement does, so its tables are an independent answer to what the
targets must hold.
"""

import json
import random
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from trailfold.changes.values import Image


class ShopTable(NamedTuple):
    key: tuple[str, ...]
    columns: dict[str, str]
    """Each is an integer, money, flag, time, or a name in `_WORDS`."""


TABLES = {
    "SHOP.CUSTOMERS": ShopTable(
        ("ID",), {"ID": "integer", "NAME": "name", "CITY": "city", "VIP": "flag", "SINCE": "time"}
    ),
    "SHOP.ORDERS": ShopTable(
        ("ID",),
        {"ID": "integer", "CUSTOMER": "integer", "ITEM": "item", "TOTAL": "money", "AT": "time"},
    ),
    "SHOP.CARTS": ShopTable(
        ("CUSTOMER", "ITEM"), {"CUSTOMER": "integer", "ITEM": "item", "QUANTITY": "integer"}
    ),
}

_WORDS = {
    "name": ["Ada", "Björn", "Chidi", "Dolores", "Émile", "Farah", "O'Neil", "美咲"],
    "city": ["Lisbon", "Nairobi", "New York", "Osaka", "São Paulo", "Zürich"],
    "item": ["copper kettle", "steel kettle", "oak desk", "desk lamp", "wool rug", "tea_pot"],
}
_OPENED = datetime(2024, 1, 1)
_TRAIL_FILE_RECORDS = 500
_RECORD_BYTES = 173


class Shop:
    def __init__(self, seed: int, ids: int, tables: Mapping[str, ShopTable] = TABLES) -> None:
        """The fewer `ids` there are to choose from, the more often a key is used again."""
        self.log: list[dict[str, Any]] = []
        """Records in GoldenGate's operation layout, in order."""
        self._random = random.Random(seed)
        self._ids = ids
        self._tables = tables
        self._database = sqlite3.connect(":memory:")
        self._database.create_function("capture", 4, self._capture)
        self._capturing = True
        for name, table in tables.items():
            self._create(name, table)

    def trade(self, changes: int, truncates: int) -> None:
        """Run random statements until the log has grown by `changes`."""
        end = len(self.log) + changes
        truncate_at = sorted(self._random.sample(range(len(self.log), end - 1), truncates))
        while len(self.log) < end:
            name = self._random.choice(list(self._tables))
            if truncate_at and truncate_at[0] <= len(self.log):
                del truncate_at[0]
                self._truncate(name)
            else:
                with suppress(sqlite3.IntegrityError):
                    self._database.execute(*self._statement(name, self._tables[name]))

    def rows(self, name: str) -> list[Image]:
        table = self._tables[name]
        return [_image(table, row) for row in self._database.execute(f'SELECT * FROM "{name}"')]

    def documents(self, query: str) -> dict[str, Any]:
        """From a query for an id and a JSON text."""
        rows = self._database.execute(query)
        return {str(id_): json.loads(text, parse_float=Decimal) for id_, text in rows}

    def _create(self, name: str, table: ShopTable) -> None:
        self._database.execute(
            f'CREATE TABLE "{name}" ({", ".join(table.columns)}, '
            f"PRIMARY KEY ({', '.join(table.key)}))"
        )
        old, new = (
            f"json_array({', '.join(f'{row}.{column}' for column in table.columns)})"
            for row in ("OLD", "NEW")
        )
        events = {"INSERT": f"NULL, {new}", "UPDATE": f"{old}, {new}", "DELETE": f"{old}, NULL"}
        for event, images in events.items():
            self._database.execute(
                f'CREATE TRIGGER "{name} {event}" AFTER {event} ON "{name}" '
                f"BEGIN SELECT capture('{name}', '{event[0]}', {images}); END"
            )

    def _statement(self, name: str, table: ShopTable) -> tuple[str, list[object]]:
        def values(columns: list[str]) -> list[object]:
            return [self._value(table.columns[c], nullable=c not in table.key) for c in columns]

        action = self._random.choices(["insert", "update", "move", "delete"], [35, 45, 8, 12])[0]
        if action == "insert":
            marks = ", ".join("?" * len(table.columns))
            return f'INSERT INTO "{name}" VALUES ({marks})', values(list(table.columns))
        where = " AND ".join(f"{column} = ?" for column in table.key)
        if action == "delete":
            return f'DELETE FROM "{name}" WHERE {where}', values(list(table.key))
        others = [column for column in table.columns if column not in table.key]
        changed = self._random.sample(others, self._random.randint(1, min(2, len(others))))
        if action == "move":
            changed = [table.key[0], *changed[1:]]
        assignments = ", ".join(f"{column} = ?" for column in changed)
        return f'UPDATE "{name}" SET {assignments} WHERE {where}', values([*changed, *table.key])

    def _value(self, kind: str, *, nullable: bool) -> object:
        if nullable and self._random.randrange(8) == 0:
            return None
        if kind == "integer":
            return self._random.randint(1, self._ids)
        if kind == "money":
            return f"{self._random.randrange(2000)}.{self._random.randrange(100):02}"
        if kind == "flag":
            return self._random.randrange(2)
        if kind == "time":
            return str(_OPENED + timedelta(seconds=self._random.randrange(30_000_000)))
        return self._random.choice(_WORDS[kind])

    def _truncate(self, name: str) -> None:
        self._capturing = False
        self._database.execute(f'DELETE FROM "{name}"')
        self._capturing = True
        self._append(name, "T", {})

    def _capture(self, name: str, op: str, old: str | None, new: str | None) -> None:
        if not self._capturing:
            return
        table = self._tables[name]
        before, after = (_image(table, json.loads(row)) if row else {} for row in (old, new))
        # Inserts and key changes are logged in full. The rest carry the key and what changed.
        if op == "D":
            before = {column: before[column] for column in table.key}
        elif op == "U" and all(before[column] == after[column] for column in table.key):
            after = {c: v for c, v in after.items() if c in table.key or v != before[c]}
            before = {}
        self._append(name, op, {"before": before or None, "after": after or None})

    def _append(self, name: str, op: str, images: dict[str, Image | None]) -> None:
        file, record = divmod(len(self.log), _TRAIL_FILE_RECORDS)
        committed = _OPENED + timedelta(seconds=len(self.log) // 5)
        self.log.append(
            {
                "table": name,
                "op_type": op,
                "op_ts": committed.isoformat(" ", "microseconds"),
                "pos": f"{file:010}{(record + 1) * _RECORD_BYTES:010}",
                "primary_keys": list(self._tables[name].key),
                **images,
            }
        )


def _image(table: ShopTable, row: list[Any]) -> Image:
    """SQLite has neither exact decimals nor booleans."""
    readers: dict[str, Any] = {"money": Decimal, "flag": bool}
    return {
        column: readers[kind](value) if kind in readers and value is not None else value
        for (column, kind), value in zip(table.columns.items(), row, strict=True)
    }
