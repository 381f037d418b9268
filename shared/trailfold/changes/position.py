"""Where a change stands in the log.

A position is text that sorts in log order, so Python, SQL and JSON all handle it alike however
large `pos` is: two digits of epoch, three of sign and length, the digits of `pos`, and the half.
One that trailfold makes up, between a change and the next, is that change's with more digits.
"""

from typing import TypeAlias

Position: TypeAlias = str

NOWHERE: Position = ""
"""Below everything: the floor of a row that was never deleted."""

BEFORE_TRAILFOLD: Position = "0"
"""Where values stand that were in a target already: above no floor, below every change."""

EVERYWHERE: Position = "~"
"""Above everything."""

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


HIGHEST = parse_position("9" * MAX_POS_DIGITS, MAX_EPOCH)
LOWEST = parse_position("-" + "9" * MAX_POS_DIGITS, LOAD_EPOCH)[:-1] + "0"
"""A floor that removes only what was in a target already."""


def floor_of(position: Position) -> Position:
    """The first half of a position, where its change removes what was there before.

    The delete and the insert of a key change share one `pos`. This puts the delete first.
    """
    return position[:-1] + "0"


def just_above(position: Position) -> Position:
    """A floor that is below every later change."""
    return position + "0"


def values_over(floor: Position) -> Position:
    """The second half of a position."""
    return floor[:-1] + "1"


def snapshot_position(position: Position, seconds: float) -> Position:
    """For rows as they were after the change at `position`. The later of two such wins."""
    return f"{position}{int(seconds * 1000):013}1"


def is_made_up(position: Position) -> bool:
    """Of what is not exactly a change's position or floor."""
    return len(position) != _end_of_pos(position) + 1


def epoch_of(position: Position) -> int:
    return int(position[:2])


def pos_of(position: Position) -> str:
    """GoldenGate's spelling of a position, for people."""
    digits = position[5 : _end_of_pos(position)]
    if int(position[2:5]) < _ZERO_LENGTH:
        return f"-{digits.translate(_COMPLEMENT)}".zfill(20)
    return digits.zfill(20)


def position_text(position: Position) -> str:
    """As the commands take it."""
    return f"{epoch_of(position)}:{pos_of(position)}"


def _end_of_pos(position: Position) -> int:
    return 5 + abs(int(position[2:5]) - _ZERO_LENGTH)
