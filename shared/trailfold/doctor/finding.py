"""What one check found."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from trailfold.errors import ChunkError, OutageError, TrailfoldError
from trailfold.search.client import RefusedError


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str

    @property
    def is_fault(self) -> bool:
        return self.verdict == "FAIL"

    def __str__(self) -> str:
        return f"{self.verdict:4}  {self.subject}: {self.text}"


def attempt(subject: str, check: Callable[[], str], needs: str = "") -> Finding:
    """`check` says what works, or raises. `needs` names the rights that it takes."""
    try:
        return Finding("ok", subject, check())
    except TrailfoldError as error:
        return fault(subject, error, needs)


def fault(subject: str, error: TrailfoldError, needs: str = "") -> Finding:
    is_other_refusal = isinstance(error, RefusedError) and not error.failure.is_denial
    if not needs or is_other_refusal or isinstance(error, OutageError | ChunkError):
        return Finding("FAIL", subject, str(error))
    return Finding("FAIL", subject, f"{error} It needs {needs}.")
