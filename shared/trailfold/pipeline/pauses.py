"""The tables and targets that an operator has paused."""

import time
from collections.abc import Iterable

from msgspec import Struct

from trailfold.config.patterns import matches_table
from trailfold.errors import PausedError
from trailfold.storage.base import Storage
from trailfold.storage.layout import PAUSES
from trailfold.storage.shared_record import SharedRecord, Stored

EVERY_TABLE = "*"


class Pause(Struct):
    table: str
    """A pattern, for the name that a table has in the targets."""
    target: str
    reason: str
    since: float

    def __str__(self) -> str:
        what = self.target if self.table == EVERY_TABLE else f"{self.table} in {self.target}"
        return f"{what} is paused{f' ({self.reason})' if self.reason else ''}"

    def error(self) -> PausedError:
        return PausedError(str(self), "Run `trailfold resume`. Nothing is lost meanwhile")


class Pauses(Stored):
    pauses: list[Pause] = []

    def holding(self, target: str, table: str | None = None) -> Pause | None:
        """With no table, only one that holds the whole target."""
        for pause in self.pauses:
            is_named = table is not None and matches_table(pause.table, table)
            if pause.target == target and (is_named or pause.table == EVERY_TABLE):
                return pause
        return None

    def pause(self, tables: Iterable[str], targets: Iterable[str], reason: str) -> None:
        new = [Pause(table, target, reason, time.time()) for target in targets for table in tables]
        renewed = {(pause.table.upper(), pause.target) for pause in new}
        self.pauses = [p for p in self.pauses if (p.table.upper(), p.target) not in renewed] + new

    def resume(self, tables: Iterable[str], targets: Iterable[str]) -> None:
        """A pause of more tables than these stays."""
        self.pauses = [
            pause
            for pause in self.pauses
            if pause.target not in targets or not any(matches_table(t, pause.table) for t in tables)
        ]


def pauses_record(state: Storage) -> SharedRecord[Pauses]:
    return SharedRecord(state, PAUSES, Pauses)
