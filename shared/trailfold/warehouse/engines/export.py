"""A query's rows, by way of the runner's mailbox. It is plain SQL, which any runner takes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from uuid import uuid4

import msgspec

from trailfold.errors import StorageError, TableError
from trailfold.storage.base import Storage
from trailfold.warehouse.engines.base import PAGE_ROWS, TextRow
from trailfold.warehouse.plan import Sql
from trailfold.warehouse.sql.dialect import Dialect

_ABANDONED_SECONDS = 24 * 3600
_PAGE = msgspec.json.Decoder(dict[str, str | None])


class Export:
    """Spark writes pages of JSON lines under `rows/ID/`. Each is removed once it is read."""

    def __init__(self, box: Storage, root: str) -> None:
        self._box = box
        self._all = f"{root}rows/"
        self._folder = f"{self._all}{uuid4().hex}/"

    def step(self, sql: Dialect, query: str) -> Sql:
        place = sql.literal(self._box.location(self._folder))
        options = f"maxRecordsPerFile '{PAGE_ROWS}', compression 'none'"
        return Sql(f"INSERT OVERWRITE DIRECTORY {place} USING json OPTIONS ({options}) {query}")

    def rows(self, width: int) -> Iterator[TextRow]:
        names = [f"c{n}" for n in range(width)]
        pages = [e.name for e in self._box.entries(f"{self._folder}part-")]
        if not pages:
            # Spark writes one even for no rows.
            raise TableError(
                f"the job left no rows under {self._box.location(self._folder)}",
                "Check that no lifecycle rule removes new objects, and try again",
            )
        for page in pages:
            for line in self._lines(page):
                yield list(map(_PAGE.decode(line).get, names))
            self._box.delete(page)

    def close(self) -> None:
        """It also removes what a command that was killed has left."""
        with suppress(StorageError):
            for entry in self._box.entries(self._all):
                is_abandoned = entry.modified < time.time() - _ABANDONED_SECONDS
                if is_abandoned or entry.name.startswith(self._folder):
                    self._box.delete(entry.name)

    def _lines(self, page: str) -> Iterator[bytes]:
        rest = b""
        for piece in self._box.stream(page):
            *lines, rest = (rest + piece.data).split(b"\n")
            yield from lines
        if rest:
            yield rest
