"""More rows than fit in memory, given back in the order of their keys."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from heapq import merge
from itertools import count, groupby
from operator import itemgetter
from typing import Any, Generic, TypeVar

from trailfold.errors import StorageError

T = TypeVar("T")


class Spill:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._numbers = count()

    def lot(self) -> "Lot[Any]":
        return Lot(self._database, f"lot{next(self._numbers)}")


class Lot(Generic[T]):
    """Any number of values for each key."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._run = database.execute
        self._database = database
        self._name = name
        self._run(f"CREATE TABLE {name} (key TEXT, value BLOB)")
        self.size = 0

    def add(self, pairs: Iterable[tuple[str, T]]) -> None:
        pickled = ((key, pickle.dumps(value)) for key, value in pairs)
        insert = f"INSERT INTO {self._name} VALUES (?, ?)"
        self.size += self._database.executemany(insert, pickled).rowcount

    def __iter__(self) -> Iterator[tuple[str, T]]:
        """As they were added."""
        for key, value in self._run(f"SELECT key, value FROM {self._name}"):
            yield key, pickle.loads(value)

    def each_key(self) -> Iterator[str]:
        return (key for (key,) in self._run(f"SELECT key FROM {self._name}"))

    def groups(self) -> Iterator[tuple[str, list[T]]]:
        rows = self._run(f"SELECT key, value FROM {self._name} ORDER BY key")
        for key, own in groupby(rows, itemgetter(0)):
            yield key, [pickle.loads(value) for _, value in own]

    def get(self, key: str) -> list[T]:
        self._run(f"CREATE INDEX IF NOT EXISTS {self._name}_keys ON {self._name} (key)")
        rows = self._run(f"SELECT value FROM {self._name} WHERE key = ?", (key,))
        return [pickle.loads(value) for (value,) in rows]

    def keys_without(self, value: T) -> int:
        keys = f"SELECT key FROM {self._name} GROUP BY key HAVING NOT max(value = ?)"
        [(number,)] = self._run(f"SELECT count(*) FROM ({keys})", (pickle.dumps(value),))
        return int(number)

    def repeated_key(self) -> str | None:
        query = f"SELECT key FROM {self._name} GROUP BY key HAVING count(*) > 1 LIMIT 1"
        return next((key for (key,) in self._run(query)), None)


def side_by_side(
    left: Iterable[tuple[str, Any]], right: Iterable[tuple[str, Any]]
) -> Iterator[tuple[str, Any, Any]]:
    """Both are in the order of their keys, and have each once. None stands for an absent one."""
    sides = ((k, 0, value) for k, value in left), ((k, 1, value) for k, value in right)
    for key, own in groupby(merge(*sides), itemgetter(0)):
        pair = [None, None]
        for _, side, value in own:
            pair[side] = value
        yield key, pair[0], pair[1]


@contextmanager
def spilling() -> Iterator[Spill]:
    """The file has no name, so nobody else can read it and no crash leaves it behind."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF")
            yield Spill(database)
    except sqlite3.OperationalError as error:
        raise StorageError(
            f"cannot keep the rows in a temporary file: {error}",
            "Set TMPDIR to a folder with room for three times the tables",
        ) from None
