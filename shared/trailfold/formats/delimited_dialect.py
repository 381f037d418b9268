"""How delimited text is cut into lines and fields, with quotes and escapes where it has them."""

import re

from trailfold.config.source import DelimitedSettings
from trailfold.errors import ChunkError

_DEFAULT_DELIMITER = "\x01"
# A line starts with metadata, which holds none of these.
_FIRST_DELIMITER = re.compile(rb'"?[\w.$#]+"?([|,;\t])')


class Dialect:
    def __init__(self, settings: DelimitedSettings, head: bytes) -> None:
        self.delimiter = settings.field_delimiter or _evident_delimiter(head)
        self.quote = settings.quote or ""
        self._escapes = settings.escapes
        self._line_end = (settings.line_delimiter or "\n").encode()
        self._drops_cr = settings.line_delimiter is None
        self._marks = [mark for mark in (self.quote, *self._escapes) if mark]
        if self._marks:
            self._compile(settings.line_delimiter or "\n")

    def _compile(self, line_end: str) -> None:
        longest_first = sorted(self._escapes, key=len, reverse=True)
        escape = "|".join(map(re.escape, longest_first)) or "(?!)"
        quote, delimiter, end = map(re.escape, (self.quote, self.delimiter, line_end))
        starts = re.escape("".join(m[0] for m in (*self._marks, self.delimiter, line_end)))
        plain = f"(?:[^{starts}]++|{escape}|(?!{delimiter}|{end}).)*+"
        quoted = f"{quote}(?:[^{starts}]++|{escape}|{quote}{quote}|(?!{quote}).)*+{quote}"
        field = f"(?:{quoted}|(?!{quote})){plain}" if quote else plain
        self._line = re.compile(f"({field}(?:{delimiter}{field})*+){end}".encode(), re.DOTALL)
        self._field = re.compile(f"({field})(?:{delimiter}|\\Z)", re.DOTALL)
        self._quoted = re.compile(quoted, re.DOTALL)
        self._escape = re.compile(escape)
        self._in_quotes = re.compile(f"{escape}|{quote}{quote}")

    def lines(self, text: bytes) -> list[bytes]:
        """Each line without its end, and last what follows them."""
        if not any(mark.encode() in text for mark in self._marks):
            return text.split(self._line_end)
        lines, at = [], 0
        while line := self._line.match(text, at):
            lines.append(line[1])
            at = line.end()
        return [*lines, text[at:]]

    def whole(self, text: bytes) -> int:
        return len(text) - len(self.lines(text)[-1])

    def boundary(self) -> re.Pattern[bytes] | None:
        """The end of a line, if it can be told without the text before it."""
        may_overlap = len(set(self._line_end)) < len(self._line_end)
        return None if self._marks or may_overlap else re.compile(re.escape(self._line_end))

    def offset(self, lines: list[bytes], number: int) -> int:
        return sum(map(len, lines[:number])) + number * len(self._line_end)

    def fields(self, line: str) -> tuple[list[str], bool]:
        """The fields as they are written, and whether any may need `unmarked`."""
        if self._drops_cr:
            line = line.removesuffix("\r")
        if not (self._marks and any(mark in line for mark in self._marks)):
            return line.split(self.delimiter), False
        fields = self._field.findall(line + self.delimiter)
        return fields[:-1], True

    def unmarked(self, field: str) -> str:
        if not (self.quote and field[:1] == self.quote):
            return self._escape.sub(self._meaning, field) if self._escapes else field
        if not self._escapes and field.find(self.quote, 1) == len(field) - 1:
            return field[1:-1]
        if not self._quoted.fullmatch(field):
            raise ChunkError(
                "a quoted field goes on after its closing quote",
                "Double the quotes within values, or list their escape in format.delimited.escapes",
            )
        return self._in_quotes.sub(self._meaning, field[1:-1])

    def _meaning(self, mark: re.Match[str]) -> str:
        return self._escapes.get(mark[0], self.quote)


def _evident_delimiter(head: bytes) -> str:
    if _DEFAULT_DELIMITER.encode() in head[:200]:
        return _DEFAULT_DELIMITER
    if found := _FIRST_DELIMITER.match(head):
        return found[1].decode()
    raise ChunkError(
        "byte 0: the file is in none of the formats that are read",
        "See docs/chunks.md. For delimited text, set `format.delimited.field_delimiter`, and for "
        "UTF-16 without a byte-order mark, `format.encoding`",
    )
