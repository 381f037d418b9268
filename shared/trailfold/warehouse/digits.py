"""How much room a column's numbers need, and the exact type that gives it."""

from collections.abc import Collection

from msgspec import Struct

from trailfold.changes.types import DOUBLE_DIGITS, MAX_PRECISION, ColumnType, Kind

_INTEGER_BITS = {Kind.INT: 32, Kind.BIGINT: 64}
_BEYOND_INTEGERS = 128
# Leaves 20 digits before the point, enough for any 64-bit integer.
_USUAL_SCALE = 18
# One long fraction, such as Oracle's 1/3, must not leave a column no room for ordinary numbers.
_MAX_SCALE = 32


class Digits(Struct, frozen=True):
    whole: int = 0
    scale: int = 0
    bits: int = 0
    """The size of the smallest SQL integer that holds the whole parts."""

    @classmethod
    def of(cls, numbers: Collection[str]) -> "Digits":
        """What these numbers need, each spelt by `number_text`."""
        if any("E" in number for number in numbers):
            return cls(MAX_PRECISION + 1, 0, _BEYOND_INTEGERS)
        parts = [number.partition(".") for number in numbers]
        wholes = [int(whole) for whole, _, _ in parts]
        low, high = min(wholes, default=0), max(wholes, default=0)
        needed = max(high, -low - 1).bit_length() + 1
        return cls(
            whole=len(str(max(high, -low)).lstrip("0")),
            scale=max((len(fraction) for _, _, fraction in parts), default=0),
            bits=next((b for b in _INTEGER_BITS.values() if needed <= b), _BEYOND_INTEGERS),
        )

    def __or__(self, other: "Digits") -> "Digits":
        return Digits(
            max(self.whole, other.whole), max(self.scale, other.scale), max(self.bits, other.bits)
        )

    def fit(self, column_type: ColumnType) -> bool:
        if column_type.kind in _INTEGER_BITS:
            return self.scale == 0 and self.bits <= _INTEGER_BITS[column_type.kind]
        if column_type.kind is Kind.DOUBLE:
            return self.whole + self.scale <= DOUBLE_DIGITS
        return (
            column_type.kind is Kind.DECIMAL
            and self.scale <= column_type.scale
            and self.whole <= column_type.precision - column_type.scale
        )

    def roomy_type(self, *, is_key: bool) -> ColumnType | None:
        """A type for these numbers and, as far as can be, for later ones, if there is one."""
        if self.whole + self.scale > MAX_PRECISION or self.scale > _MAX_SCALE:
            return None
        if is_key and self.scale == 0:
            bigint = ColumnType(Kind.BIGINT)
            return bigint if self.fit(bigint) else ColumnType(Kind.DECIMAL, MAX_PRECISION, 0)
        scale = max(self.scale, min(_USUAL_SCALE, MAX_PRECISION - self.whole))
        return ColumnType(Kind.DECIMAL, MAX_PRECISION, scale)
