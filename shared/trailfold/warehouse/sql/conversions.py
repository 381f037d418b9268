"""From staged text to a column's real type. Engines round, or give NULL, and do not say so."""

from collections.abc import Callable
from typing import TypeAlias

from trailfold.changes.types import STRING, Kind
from trailfold.warehouse.sql.dialect import Dialect, SqlType

_Attempt: TypeAlias = tuple[list[str], str]
"""What must hold of the text, and its value."""

_DAY = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = "[ :T][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,6}0*)?"
_ZONE = " ?(Z|[+-][0-9]{2}:[0-9]{2}|UTC|GMT|[A-Z][A-Za-z0-9_/+-]+)"


def cast(sql: Dialect, text: str, real: SqlType) -> str:
    """For text that is known to fit."""
    if real.type.kind is Kind.BINARY:
        return f"{sql.from_base64}({text})"
    return text if real.type == STRING else f"CAST({text} AS {real.spelling})"


class CheckedCast:
    """For text that may not fit, which stops the statement if it does not."""

    def __init__(
        self, sql: Dialect, staged: Kind, real: SqlType, zone: str | None, check: int
    ) -> None:
        """`zone` is that of a time which names none, if it is known."""
        self._sql = sql
        self._staged = staged
        self._real = real
        self._zone = zone if staged is Kind.STRING else "UTC"
        self._source_zone = zone
        self._check = check

    def __call__(self, text: str) -> str:
        return self._sql.checked(self.fits(text), self._attempt(text)[1], self._check)

    def fits(self, text: str) -> str:
        return f"{text} IS NULL OR ({' AND '.join(self._attempt(text)[0])})"

    def _attempt(self, text: str) -> _Attempt:
        attempts: dict[Kind, Callable[[str], _Attempt]] = {
            Kind.STRING: self._text,
            Kind.BINARY: self._binary,
            Kind.BOOLEAN: self._boolean,
            Kind.DOUBLE: self._double,
            Kind.DATE: self._date,
            Kind.TIMESTAMP: self._wall_time if self._real.is_narrower else self._instant,
        }
        return attempts.get(self._real.type.kind, self._exact_number)(text)

    def _parsed(self, text: str, pattern: str, spelt: str) -> _Attempt:
        value = f"{self._sql.try_cast}({spelt} AS {self._real.spelling})"
        return [self._sql.matches(text, pattern), f"{value} IS NOT NULL"], value

    def _text(self, text: str) -> _Attempt:
        length = self._real.length
        # A padded key would not match itself.
        padded = f"rpad({text}, {length}, ' ')"
        return [f"length({text}) <= {length}"], padded if self._real.is_padded else text

    def _binary(self, text: str) -> _Attempt:
        is_base64 = self._sql.matches(text, "^[A-Za-z0-9+/]*={0,2}$")
        is_text = str(self._staged in (Kind.STRING, Kind.BINARY))
        conditions = [is_text, is_base64, f"mod(length({text}), 4) = 0"]
        return conditions, cast(self._sql, text, self._real)

    def _boolean(self, text: str) -> _Attempt:
        return [self._sql.matches(text, "^(true|false|1|0)$")], f"{text} IN ('true', '1')"

    def _exact_number(self, text: str) -> _Attempt:
        real = self._real.type
        whole = real.precision - real.scale if real.kind is Kind.DECIMAL else 19
        # Text with a leading zero is a code, of which a number would lose a part.
        digits = f"(0|[1-9][0-9]{{0,{whole - 1}}})?" if whole else "0?"
        pattern = f"^-?{digits}([.][0-9]{{0,{real.scale}}}0*)?$"
        return self._parsed(text, pattern, self._sql.unpadded(text))

    def _double(self, text: str) -> _Attempt:
        sql = self._sql
        pattern = "^(NaN|-?Infinity|-?(0|[1-9][0-9]*)?([.][0-9]+)?([eE][+-]?[0-9]+)?)$"
        conditions, value = self._parsed(text, pattern, text)

        def digits(number: str) -> str:
            return sql.replace(sql.replace(number, "[eE].*|[^0-9]"), "^0+|0+$")

        as_text = sql.as_text(value, self._real)
        survives = f"{digits(text)} = {digits(as_text)}"
        if self._real.is_narrower:
            # A float that was written out as a double has more digits, and is the same number.
            survives += f" OR CAST({value} AS double) = {sql.try_cast}({text} AS double)"
        return [*conditions, f"({survives})"], value

    def _date(self, text: str) -> _Attempt:
        text = self._at_source(text)
        pattern = f"{_DAY}([ :T]00:00:00([.]0+)?{self._own_zone()})?$"
        return self._parsed(text, pattern, f"substr({text}, 1, 10)")

    def _wall_time(self, text: str) -> _Attempt:
        text = self._at_source(text)
        return self._parsed(text, f"{_DAY}({_CLOCK}{self._own_zone()})?$", self._local(text))

    def _instant(self, text: str) -> _Attempt:
        pattern = f"{_DAY}({_CLOCK}({_ZONE})?)?$" if self._zone else f"{_DAY}{_CLOCK}{_ZONE}$"
        named = self._sql.replace(f"substr({text}, 12)", "^[0-9:.]*( ?([+Z-][0-9:]*)$)?", "$2")
        default = self._zone or "UTC"
        usual = self._sql.literal(f" {default}" if default[0].isalpha() else default)
        zone = f"CASE WHEN {named} = '' THEN {usual} ELSE {named} END"
        return self._parsed(text, pattern, f"concat({self._local(text)}, {zone})")

    def _local(self, text: str) -> str:
        clock = self._sql.replace(f"substr({text}, 12)", "^([0-9:]+([.][0-9]{1,6})?).*", "$1")
        clock = f"CASE WHEN length({text}) > 10 THEN {clock} ELSE '00:00:00' END"
        return f"concat(substr({text}, 1, 10), ' ', {clock})"

    def _at_source(self, text: str) -> str:
        """Staging moved a timestamp to UTC, and a column with no zone holds the source's time."""
        if self._staged is not Kind.TIMESTAMP or self._source_zone in (None, "UTC"):
            return text
        local = self._sql.wall_time(text, self._source_zone or "")
        return f"CASE WHEN length({text}) > 10 THEN {local} ELSE {text} END"

    def _own_zone(self) -> str:
        """The one that staging gave to a timestamp, if that is also the source's."""
        is_utc = self._staged is Kind.TIMESTAMP and self._source_zone == "UTC"
        return "([+]00:00)?" if is_utc else ""
