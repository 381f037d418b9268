"""Key text in the user's own form, such as `{REGION}|{ID}`, to match an index that exists."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from trailfold.changes.values import MisfitError

NULL_TEXT = "~null"

_REMEDY = "Declare the key's number columns, or fill a new index with an `id` that no key can blur"
_FIELD = re.compile(r"\{([^{}:]+)(?::([ :T])?(?:\.([1-9]\d?))?)?\}")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)(?:\.(\d+))?(.*)", re.DOTALL)
_NUMBER = re.compile(r"(-?\d+)(?:\.(\d+))?")
_GROUPS = {
    "number": r"(-?\d+(?:\.\d+)?)",
    "time": r"(\d{4}-\d\d-\d\d.\d\d:\d\d:\d\d.*?)",
    "text": r"(.*?)",
}


class IdForm:
    """Separators are not escaped, so an id is given out only if it reads back as its own key."""

    def __init__(self, template: str) -> None:
        pieces = _FIELD.split(template)
        self._literals = tuple(pieces[::4])
        self.columns: list[str] = pieces[1::4]
        self._spellings = [
            (separator or " ", int(digits or 0))
            for separator, digits in zip(pieces[2::4], pieces[3::4], strict=True)
        ]
        if not self.columns or re.search("[{}]", "".join(self._literals)):
            raise ValueError('`id` is not text around key columns, as in "{REGION}|{ID}"')
        if not all(self._literals[1:-1]):
            raise ValueError("`id` needs text between its columns, or (1, 23) would be (12, 3)")

    def text(self, parts: Sequence[tuple[str | None, bool]]) -> str:
        """From each column's canonical text, and whether it is a number."""
        spelt = [_spelt(*part, *how) for part, how in zip(parts, self._spellings, strict=True)]
        texts, kinds = zip(*spelt, strict=True)
        text = "".join(map(str.__add__, self._literals, (*texts, "")))
        read = _reader(self._literals, kinds)(text)
        if not text or text.startswith("~sha256:") or not read or read.groups() != texts:
            raise MisfitError(f"gives an id that could be another key's too. {_REMEDY}")
        return text

    def with_columns(self, names: Mapping[str, str]) -> str:
        """The template, with each column under the name that the rows have."""
        fields = (
            f"{{{names[column]}:{separator}{f'.{digits}' if digits else ''}}}"
            for column, (separator, digits) in zip(self.columns, self._spellings, strict=True)
        )
        return "".join(map(str.__add__, self._literals, (*fields, ""))).replace(": }", "}")


def _spelt(text: str | None, is_number: bool, separator: str, digits: int) -> tuple[str, str]:
    """Fractions are padded and never cut, so that two keys stay two."""
    if text == NULL_TEXT:
        raise MisfitError(f"gives an id that could be a NULL's too. {_REMEDY}")
    if text is None:
        return NULL_TEXT, "text"
    if is_number and (number := _NUMBER.fullmatch(text)):
        return number[1] + _fraction(number[2], digits), "number"
    if time := _TIME.fullmatch(text):
        return f"{time[1]}{separator}{time[2]}{_fraction(time[3], digits)}{time[4]}", "time"
    return text, "text"


def _fraction(own: str | None, digits: int) -> str:
    return "." + (own or "").ljust(digits, "0") if own or digits else ""


@lru_cache(maxsize=256)
def _reader(
    literals: tuple[str, ...], kinds: tuple[str, ...]
) -> Callable[[str], re.Match[str] | None]:
    groups = (*(_GROUPS[kind] for kind in kinds), "")
    return re.compile("".join(map(str.__add__, map(re.escape, literals), groups)), re.S).fullmatch
