"""Errors that a user can act on. Their text never holds a secret or a row's value."""

from collections.abc import Iterator
from contextlib import contextmanager

START_AFRESH = "start afresh (docs/stored-data.md)"


class TrailfoldError(Exception):
    """A cause and its remedy, printable as one line."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}.")
        self.cause = cause
        self.remedy = remedy


class ChunkError(TrailfoldError):
    """A chunk cannot be read past some place."""

    def at(self, place: str) -> "ChunkError":
        return ChunkError(f"{place}: {self.cause}", self.remedy)


class TableError(TrailfoldError):
    """One table cannot go on. The others can."""


class OutageError(TrailfoldError):
    """A service did not answer. A write that was under way may or may not have happened."""


class PausedError(OutageError):
    """An operator has paused a table or a target."""


class UnknownOutcomeError(OutageError):
    """An engine fell silent in the middle of a plan, which may still commit."""


class StorageError(TrailfoldError):
    """A bucket or folder refused or failed an operation."""


class StorageOutageError(StorageError, OutageError):
    """A bucket did not answer, or asked for patience."""


class ReplacedError(StorageError):
    """An object is no longer the version that was being read."""

    def __init__(self, location: str) -> None:
        super().__init__(f"{location} changed while it was read", "Apply it again")


class SettingsError(TrailfoldError):
    """The settings or the installation do not allow the work to start."""


def require_format(found: int, known: int, what: str) -> None:
    """Refuse stored data of another format, which this release would misread or damage."""
    if found != known:
        raise TableError(
            f"{what} has format {found}, and this release reads format {known}",
            "Upgrade trailfold",
        )


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SettingsError(
            f"the package {error.name} is not installed",
            f"Install trailfold with its [{extra}] extra",
        ) from None
