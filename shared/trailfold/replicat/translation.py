"""The settings that an import has gathered, and what it has to say about each line."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tomli_w


class Line(NamedTuple):
    file: str
    number: int
    name: str
    """Of the parameter or property. Its value is never shown: it may be a password."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}: {self.name}"


@dataclass
class Translation:
    document: dict[str, Any] = field(default_factory=dict)
    notes: list[tuple[Line, str]] = field(default_factory=list)
    refusals: list[tuple[Line, str]] = field(default_factory=list)
    """With any of these, the settings would not give the data that the Replicat gives."""

    def put(self, line: Line, path: Sequence[str], value: object) -> None:
        section = self.section(path[:-1])
        if section.setdefault(path[-1], value) != value:
            self.refuse(line, f"gives {'.'.join(path)} a second value. Remove one of the two")

    def section(self, path: Sequence[str]) -> dict[str, Any]:
        section = self.document
        for name in path:
            section = section.setdefault(name, {})
        return section

    def put_secret(self, line: Line, path: Sequence[str]) -> None:
        variable = "_".join(part for part in path if part not in ("tls", "warehouse")).upper()
        self.put(line, path, f"${{env:{variable}}}")
        self.note(line, f"is now a reference. Set {variable}, or refer to a vault")

    def note(self, line: Line, text: str) -> None:
        self.notes.append((line, text))

    def skip(self, line: Line, why: str = "trailfold has nothing like it") -> None:
        self.note(line, f"is not carried over: {why}")

    def refuse(self, line: Line, text: str) -> None:
        self.refusals.append((line, text))

    def refuse_change(self, line: Line) -> None:
        self.refuse(
            line,
            "would change the data, and trailfold has nothing like it. Leave it to the File "
            "Writer's Replicat, and import a copy of this file without it",
        )

    def messages(self) -> list[str]:
        """Refusals come last, where they are seen."""
        return [f"{line} {text}." for line, text in (*sorted(self.notes), *sorted(self.refusals))]

    def toml(self) -> str:
        return tomli_w.dumps(self.document)
