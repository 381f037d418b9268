"""The statements of a parameter file, as lists of words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from trailfold.replicat.translation import Line

# A name's quoted and unquoted parts are one word.
_WORD = re.compile(r"""--.*|'[^']*'|(?:"[^"]*"|(?!--)[^\s,;()=&'"])+|\S""")
_MAP_OPTIONS = re.compile(
    r"[,;(]|TARGET|KEYCOLS|COL(MAP|S|SEXCEPT)|FILTER|WHERE|SQLEXEC|EVENTACTIONS|(NO)?HANDLECOLL.*",
    re.IGNORECASE,
)
# No missing bracket or stray comma may swallow one of these. A column's name is followed by a sign.
_STARTS_STATEMENT = re.compile(r"(MAP|\w+EXCLUDE|SOURCECATALOG) [^=,)].*", re.IGNORECASE)


class Statement(NamedTuple):
    line: Line
    words: list[str]
    """After the keyword, which is the line's name."""
    numbers: list[int]
    """The line of each word."""

    def arguments(self) -> list[str]:
        """In capitals, and without punctuation."""
        return [word.upper() for word in self.words if word not in ",()"]


def read_statements(file: str, text: str) -> Iterator[Statement]:
    words = [
        (number, word)
        for number, line in enumerate(text.splitlines(), start=1)
        for word in _WORD.findall(line)
        if not word.startswith("--") and line.upper().split()[0] != "COMMENT"
    ]
    start = 0
    while start < len(words):
        end = _end(words, start)
        if own := [(number, word) for number, word in words[start:end] if word not in "&;"]:
            (number, keyword), *rest = own
            name = keyword.upper() if re.fullmatch(r"#?[A-Za-z_]+", keyword) else "the text"
            yield Statement(Line(file, number, name), [w for _, w in rest], [n for n, _ in rest])
        start = end


def clauses(statement: Statement) -> list[Statement]:
    """A MAP's parts: each starts with a word outside of brackets, except for TARGET's name."""
    found: list[Statement] = []
    depth = 0
    for word, number in zip(statement.words[1:], statement.numbers[1:], strict=True):
        takes_name = found and found[-1].line.name in ("TARGET", "DEF") and not found[-1].words
        if depth == 0 and word == ",":
            continue
        if not found or (depth == 0 and word != "(" and not takes_name):
            found.append(
                Statement(statement.line._replace(number=number, name=word.upper()), [], [])
            )
        else:
            found[-1].words.append(word)
        depth += (word == "(") - (word == ")")
    return found


def items(clause: Statement) -> list[list[str]]:
    """What the commas separate within a clause's brackets."""
    listed: list[list[str]] = [[]]
    for word in clause.words[1:-1]:
        if word == ",":
            listed.append([])
        else:
            listed[-1].append(word)
    return listed


def _end(words: list[tuple[int, str]], start: int) -> int:
    """A MAP goes on to its semicolon. Anything else ends with its line, unless it goes on."""
    is_map = words[start][1].upper() == "MAP"
    depth, line_end = 0, None
    for at in range(start, len(words)):
        number, word = words[at]
        depth += (word == "(") - (word == ")")
        if word == ";":
            return at + 1
        following = [text for _, text in words[at + 1 : at + 3]]
        if following and words[at + 1][0] == number:
            continue
        if not following or _STARTS_STATEMENT.fullmatch(" ".join(following)):
            break
        goes_on = depth > 0 or word.upper() in (",", "&", "MAP", "TARGET", "PASSWORD")
        if not (goes_on or (is_map and _MAP_OPTIONS.fullmatch(following[0]))):
            # Where a MAP with no semicolon ends.
            line_end = line_end or at + 1
            if not is_map:
                break
    return line_end or at + 1
