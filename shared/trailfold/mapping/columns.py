"""Drops, renames and types the columns of an image, before anything else can see them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial

from trailfold.changes.times import plain_time
from trailfold.changes.types import EXACT_NUMBERS, ColumnType, Kind
from trailfold.changes.values import Image, MisfitError, Value, as_boolean, number_from_text
from trailfold.config.table import TableSettings
from trailfold.errors import ChunkError

_TEXT_READERS: dict[Kind, Callable[[str], Value]] = {
    **dict.fromkeys((*EXACT_NUMBERS, Kind.DOUBLE), number_from_text),
    Kind.BOOLEAN: as_boolean,
}


class ColumnMap:
    """For one table of one chunk. It learns each column when it first meets it."""

    def __init__(
        self,
        settings: TableSettings,
        types: Mapping[str, ColumnType],
        instants: frozenset[str],
        zone: str,
    ) -> None:
        self.new_name = cache(settings.new_name)
        self.declared_type = cache(settings.declared_type)
        self.types = {new: kind for old, kind in types.items() if (new := self.new_name(old))}
        self._instants = instants
        self._zone = zone
        self._moves_columns = bool(settings.rename or settings.drop or settings.keep)
        self.changes_images = self._moves_columns or bool(settings.types or (zone and types))
        self._met: set[str] = set()
        self._sources: dict[str, str] = {}
        self._converters: list[tuple[str, Callable[[str], Value]]] = []

    def image(self, image: Image) -> Image:
        """Takes `image` over."""
        if not self._met.issuperset(image):
            for column in [column for column in image if column not in self._met]:
                self._meet(column)
        if self._moves_columns:
            new_name = self.new_name
            image = {new: value for old, value in image.items() if (new := new_name(old))}
        for column, convert in self._converters:
            if type(text := image.get(column)) is str:
                # What does not fit stays as it is, for each target to make a dead letter of.
                with suppress(MisfitError):
                    image[column] = convert(text)
        return image

    def _meet(self, column: str) -> None:
        self._met.add(column)
        if (new := self.new_name(column)) is None:
            return
        if (other := self._sources.setdefault(new, column)) != column:
            raise ChunkError(
                f"the columns {other} and {column} would both be called {new}",
                "Rename the other one too, and `drop` it if it is not wanted",
            )
        declared = self.declared_type(new)
        kind = declared or (self.types.get(new) if self._zone else None)
        if kind and kind.kind is Kind.TIMESTAMP:
            zone = "" if column in self._instants else self._zone
            self._converters.append((new, partial(plain_time, zone=zone)))
        elif declared and declared.kind in _TEXT_READERS:
            self._converters.append((new, _TEXT_READERS[declared.kind]))
