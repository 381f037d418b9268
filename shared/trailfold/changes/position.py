"""Where a change stands in the log.

A position is text that sorts in log order, so Python, SQL and JSON all handle it alike however
large `pos` is: two digits of epoch, three of sign and length, the digits of `pos`, and the half.
"""

from typing import TypeAlias

Position: TypeAlias = str

NOWHERE: Position = ""
"""Below everything: the floor of a row that was never deleted."""

BEFORE_TRAILFOLD: Position = "0"
"""Where values stand that were in a target already: above no floor, below every change."""

MAX_POS_DIGITS = 60
_LIVE_EPOCH = "01"
_ZERO_LENGTH = 500
_POSITIVE_PREFIXES = [f"{_LIVE_EPOCH}{_ZERO_LENGTH + n}" for n in range(MAX_POS_DIGITS + 1)]
_COMPLEMENT = str.maketrans("0123456789", "9876543210")


def parse_position(pos: str) -> Position:
    """The position of the values that the change at GoldenGate's `pos` writes."""
    negative = pos[:1] == "-"
    padded = pos[1:] if negative else pos
    digits = padded.lstrip("0")
    if not (padded.isdigit() and padded.isascii()) or len(digits) > MAX_POS_DIGITS:
        raise ValueError(pos)
    if negative and digits:
        return f"{_LIVE_EPOCH}{_ZERO_LENGTH - len(digits)}{digits.translate(_COMPLEMENT)}1"
    return f"{_POSITIVE_PREFIXES[len(digits)]}{digits}1"


def floor_of(position: Position) -> Position:
    """The first half of a position, where its change removes what was there before.

    The delete and the insert of a key change share one `pos`. This puts the delete first.
    """
    return position[:-1] + "0"


def pos_of(position: Position) -> str:
    """GoldenGate's spelling of a position, for people."""
    digits = position[5:-1]
    if int(position[2:5]) < _ZERO_LENGTH:
        return f"-{digits.translate(_COMPLEMENT)}".zfill(20)
    return digits.zfill(20)
