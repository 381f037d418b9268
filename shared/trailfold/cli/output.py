"""How a command tells its outcome."""

import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from trailfold.pipeline.report import ApplyReport
from trailfold.storage.base import Storage
from trailfold.storage.layout import DEAD_LETTERS

if TYPE_CHECKING:
    from trailfold.doctor.finding import Finding


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    DEAD_LETTERS = 3
    UNHEALTHY = 4
    """Rows differ, or something is held, failing or late."""
    UNDECIDED = 5
    """Some rows come from changes that `verify` was not given."""


def complain(message: str) -> None:
    print(f"trailfold: {message}", file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def advise_merge() -> None:
    print("Run `trailfold merge` to bring the warehouse up to date.")


def print_findings(findings: Iterable["Finding"]) -> Exit:
    status = Exit.DONE
    for finding in findings:
        print(finding, flush=True)
        status = Exit.FAILED if finding.is_fault else status
    return status


def outcome_of(report: ApplyReport, state: Storage) -> Exit:
    """Tells of the errors and the dead letters."""
    for error in report.errors():
        complain(error)
    if report.dead_letters:
        complain(
            f"{counted(len(report.dead_letters), 'dead letter')} in "
            f"{state.location(DEAD_LETTERS)}, which `trailfold dead-letters` lists. "
            f"The first is {state.location(min(report.dead_letters))}"
        )
    if report.errors():
        return Exit.FAILED
    return Exit.DEAD_LETTERS if report.dead_letters else Exit.DONE


def printable(text: str) -> str:
    """A key is the source's text, which must not steer the terminal or pass for another line."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, cells)) for cells in zip(heading, *rows, strict=True)]
    for line in (heading, *rows):
        print("  ".join(map(str.ljust, line, widths)).rstrip())
