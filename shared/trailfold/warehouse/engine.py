"""What a merge needs from a Spark SQL engine. It runs SQL and decides nothing."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from trailfold.storage.base import Storage
from trailfold.storage.shared_record import Stored


class Seal(Stored):
    """Kept with a table, to tell whether it is the one that a ledger describes."""

    ledger: str
    merges: int


class TableSession(Protocol):
    """Work on one target table. A call that fails raises TableError."""

    @property
    def table(self) -> str:
        """The table, as SQL refers to it."""

    def columns(self) -> dict[str, str] | None:
        """Names and SQL types, or None if there is no such table."""

    def read_seal(self) -> Seal | None: ...

    def write_seal(self, seal: Seal) -> None: ...

    def create(self, columns: Mapping[str, str]) -> None: ...

    def add_columns(self, columns: Mapping[str, str]) -> None: ...

    def replace(self, query: str) -> None:
        """Atomically give the table the query's columns and rows."""

    def stage_view(self, storage: Storage, files: Sequence[str], fields: Sequence[str]) -> str:
        """The name of a view of these Avro files. A field that a file lacks reads as NULL."""

    def run(self, statement: str) -> None: ...


class Engine(Protocol):
    def attempt(self, target: str, attempt_id: str) -> AbstractContextManager[TableSession]:
        """A session that `has_ended` reports as running for as long as it can still commit."""

    def has_ended(self, attempt_id: str) -> bool:
        """True only if the attempt can never commit anything more."""
