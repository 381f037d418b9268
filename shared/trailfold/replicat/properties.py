"""A Java properties file, whose entries are taken out one by one. What is left was not carried."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import javaproperties

from trailfold.errors import SettingsError
from trailfold.replicat.translation import Line, Translation

_WALLET = "ORACLEWALLET"


class Property(NamedTuple):
    line: Line
    value: str


class Properties:
    """Names match in any letter case. Each method takes a name after the prefix."""

    def __init__(self, entries: dict[str, Property], out: Translation, prefix: str = "") -> None:
        self.out = out
        self._entries = entries
        self._prefix = prefix.lower()

    @classmethod
    def read(cls, file: str, text: str, out: Translation) -> "Properties":
        entries: dict[str, Property] = {}
        number = 1
        try:
            for item in javaproperties.parse(text):
                if isinstance(item, javaproperties.KeyValue):
                    is_name = re.fullmatch(r"[a-zA-Z]+(\.[\w-]+)+", item.key)
                    line = Line(file, number, item.key if is_name else "the text")
                    key = item.key.lower() if is_name else str(number)
                    if key in entries:
                        out.skip(entries[key].line, f"line {number} sets it again")
                    entries[key] = Property(line, _unwrapped(item.value.strip(" \t") or item.value))
                    if not (item.value or key.endswith("representation")):
                        out.skip(entries.pop(key).line, "it has no value")
                number += len(item.source.splitlines())
        except javaproperties.InvalidUEscapeError:
            raise SettingsError(
                f"{file}, line {number}: \\u is not followed by four hex digits",
                "Write a backslash as two",
            ) from None
        return cls(entries, out)

    def under(self, prefix: str) -> "Properties":
        return Properties(self._entries, self.out, f"{self._prefix}{prefix}.")

    def names(self) -> list[str]:
        return [n.removeprefix(self._prefix) for n in self._entries if n.startswith(self._prefix)]

    def take(self, *names: str) -> Property | None:
        """The first of these that is set."""
        keys = (self._prefix + name.lower() for name in names)
        found = [self._entries.pop(key) for key in keys if key in self._entries]
        for other in found[1:]:
            self.out.skip(other.line, f"{found[0].line.name} is used")
        return found[0] if found else None

    def text(self, name: str, default: str = "") -> str:
        found = self.take(name)
        return found.value if found else default

    def carry(
        self, name: str, path: Sequence[str], convert: Callable[[str], object] = str
    ) -> Property | None:
        if found := self.take(*name.split("|")):
            self.carry_taken(found, path, convert)
        return found

    def carry_taken(
        self, found: Property, path: Sequence[str], convert: Callable[[str], object] = str
    ) -> None:
        if found.value.startswith(_WALLET):
            self.out.put_secret(found.line, path)
            return
        try:
            self.out.put(found.line, path, convert(found.value))
        except ValueError:
            self.out.refuse(
                found.line, f"has no value that {'.'.join(path)} could take. Correct it"
            )

    def carry_secret(self, name: str, path: Sequence[str]) -> None:
        if found := self.take(*name.split("|")):
            self.out.put_secret(found.line, path)

    def skip(self, names: str, why: str) -> None:
        for name in names.split("|"):
            if found := self.take(name):
                self.out.skip(found.line, why)

    def rest(self) -> Iterator[Property]:
        return (self._entries.pop(self._prefix + name) for name in self.names())


def boolean(text: str) -> bool:
    return bool(("false", "true").index(text.lower()))


def _unwrapped(value: str) -> str:
    """GoldenGate trims a value, and CDATA[] is its way to keep white space."""
    wrapped = re.fullmatch(r"CDATA\[(.*)\]", value, re.DOTALL)
    return wrapped[1] if wrapped else value
