"""How a command tells its outcome."""

import sys
from collections.abc import Sequence
from enum import IntEnum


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


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, cells)) for cells in zip(heading, *rows, strict=True)]
    for line in (heading, *rows):
        print("  ".join(map(str.ljust, line, widths)).rstrip())
