"""Whether later changes will find the stored rows: a key's type and zone decide its id."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product

from trailfold.changes.change import Table
from trailfold.changes.keys import key_reader, key_speller
from trailfold.changes.times import zone_suffix
from trailfold.changes.types import STRING, ColumnType, Kind
from trailfold.changes.values import Image, MisfitError, Value
from trailfold.config.table import TableSettings
from trailfold.errors import START_AFRESH, TableError
from trailfold.mapping.columns import ColumnMap
from trailfold.search.names import field_name
from trailfold.search.tombstones import Mark

_Reading = Callable[[str], Value]
"""From a key's stored text to the number or the text that stands for it in an id."""
_Readings = Mapping[str, Sequence[_Reading]]

# One for each way to spell a key.
_TYPES = (None, STRING, *map(ColumnType, (Kind.DOUBLE, Kind.DATE, Kind.TIMESTAMP)))
# A table without a key has all its columns for one, and their readings multiply.
_MAX_COMBINATIONS = 256


class StoredIds:
    def __init__(self, settings: TableSettings, mark: Mark, zones: Collection[str]) -> None:
        """`zones` are those of all sources, since a row does not tell which it came from."""
        declared = {column: settings.declared_type(column) for column in mark.key}
        self._is_declared = any(declared.values())
        every = [_reading(each, zone) for each in _TYPES for zone in {"UTC", *zones}]
        self._conceivable = dict.fromkeys(mark.key, every)
        # A column that is not declared may get any type from its chunks.
        self._todays = {
            column: [_reading(own, zone) for zone in zones] if own else every
            for column, own in declared.items()
        }
        as_spelt = dict.fromkeys(mark.key, STRING)
        self._id_of = key_reader(Table(mark.table, mark.key, as_spelt, id_form=mark.id_form))

    def require_same(self, rows: Mapping[str, Image]) -> None:
        """An id that no declaration gives is not the settings' fault, and stops nothing."""
        for id_, image in rows.items() if self._is_declared else ():
            is_found = self._gives(self._todays, image, id_)
            if not is_found and self._gives(self._conceivable, image, id_):
                raise TableError(
                    f"the type or the time zone of its key, {', '.join(self._todays)}, gives a "
                    "stored row another id, so rows would double",
                    f"Set `types` and `time_zone` as they were, or {START_AFRESH}",
                )

    def _gives(self, readings: _Readings, image: Image, id_: str) -> bool:
        parts = (_parts(image.get(field_name(column)), own) for column, own in readings.items())
        for key in islice(product(*parts), _MAX_COMBINATIONS):
            with suppress(MisfitError):
                if self._id_of(dict(zip(readings, key, strict=True))) == id_:
                    return True
        return False


def _parts(value: Value, readings: Sequence[_Reading]) -> Collection[Value]:
    return dict.fromkeys(read(value) for read in readings) if type(value) is str else [value]


def _reading(declared: ColumnType | None, zone: str) -> _Reading:
    settings = TableSettings(types={"*": str(declared)} if declared else {})
    conversion = ColumnMap(settings, {}, frozenset(), zone_suffix(zone))
    spell = key_speller(declared)

    def read(text: str) -> Value:
        value = conversion.image({"key": text})["key"]
        return spell(value) if type(value) is str else value

    # It learns a column when it first meets it, which must not be in two threads at once.
    conversion.image({"key": None})
    return read
