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
LOAD_EPOCH = 0
LIVE_EPOCH = 1
MAX_EPOCH = 99

_ZERO_LENGTH = 500
_EPOCHS = [f"{epoch:02}" for epoch in range(MAX_EPOCH + 1)]
_LENGTHS = [str(_ZERO_LENGTH + length) for length in range(MAX_POS_DIGITS + 1)]
_COMPLEMENT = str.maketrans("0123456789", "9876543210")


def parse_position(pos: str, epoch: int = LIVE_EPOCH) -> Position:
    """The position of the values that the change at GoldenGate's `pos` writes."""
    negative = pos[:1] == "-"
    padded = pos[1:] if negative else pos
    digits = padded.lstrip("0")
    if not (padded.isdigit() and padded.isascii()) or len(digits) > MAX_POS_DIGITS:
        raise ValueError(pos)
    if negative and digits:
        return f"{_EPOCHS[epoch]}{_ZERO_LENGTH - len(digits)}{digits.translate(_COMPLEMENT)}1"
    return f"{_EPOCHS[epoch]}{_LENGTHS[len(digits)]}{digits}1"


def floor_of(position: Position) -> Position:
    """The first half of a position, where its change removes what was there before.

    The delete and the insert of a key change share one `pos`. This puts the delete first.
    """
    return position[:-1] + "0"


def epoch_of(position: Position) -> int:
    return int(position[:2])


def pos_of(position: Position) -> str:
    """GoldenGate's spelling of a position, for people."""
    digits = position[5:-1]
    if int(position[2:5]) < _ZERO_LENGTH:
        return f"-{digits.translate(_COMPLEMENT)}".zfill(20)
    return digits.zfill(20)
