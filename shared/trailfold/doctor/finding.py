"""What one check found."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from trailfold.errors import TrailfoldError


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
        return Finding("FAIL", subject, f"{error} It needs {needs}." if needs else str(error))
