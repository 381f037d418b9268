"""What today's settings make of the columns that a row index holds."""

from collections.abc import Collection
from functools import cache

from msgspec.structs import replace

from trailfold.changes.change import CHANGE_ID, Table
from trailfold.changes.types import ColumnType, Kind
from trailfold.changes.values import Image
from trailfold.config.table import TableSettings
from trailfold.mapping.columns import ColumnMap
from trailfold.search.fields import Field, choose_field, is_own_choice, searchable
from trailfold.search.fit import DATES, FRACTIONAL_LIMITS, INTEGER_RANGES
from trailfold.search.mappings import TRAIL_MAPPING, users_template
from trailfold.search.names import TRAIL_FIELD, column_name, field_name
from trailfold.search.rebuild.definitions import Definition
from trailfold.search.tombstones import Mark

_NOT_FOR_TEXT = (*INTEGER_RANGES, *FRACTIONAL_LIMITS, *DATES, "boolean", "binary")
_TYPES_FOR: dict[Kind, Collection[str]] = {
    Kind.BOOLEAN: ("boolean",),
    Kind.INT: ("integer", "long"),
    Kind.BIGINT: ("long",),
    Kind.DOUBLE: ("double",),
    Kind.DECIMAL: ("double", "scaled_float"),
    Kind.BINARY: ("binary", "keyword"),
    Kind.DATE: DATES,
    Kind.TIMESTAMP: DATES,
}


class Columns:
    """All go by the names of their fields."""

    def __init__(self, settings: TableSettings, mark: Mark, joined: Collection[str]) -> None:
        self._settings = settings
        self.joined = joined
        key = tuple(map(field_name, mark.key))
        self._never_dropped = {TRAIL_FIELD, *key}
        if audit := settings.audit_fields():
            self._never_dropped.update(map(field_name, (CHANGE_ID, *audit.values())))
        self.is_dropped = cache(self._is_dropped)
        self.table = Table(mark.table, key, declared_type=cache(self._declared_type))
        types = {settings.in_target(typed): spelling for typed, spelling in settings.types.items()}
        self._conversions = TableSettings(types=types)

    def definition(self, old: Definition, asked: Definition) -> Definition:
        """`asked` is the user's word, which counts above the declared types as it does in apply."""
        mapping = dict(old.under(asked).mapping)
        own = {name: self._field(name, field, mapping) for name, field in old.fields.items()}
        whole = old.with_fields(own).under(asked)
        kept = {name: field for name, field in whole.fields.items() if not self.is_dropped(name)}
        return whole.with_fields(kept | {TRAIL_FIELD: TRAIL_MAPPING})

    def convert(self, images: Collection[Image]) -> None:
        """In place, as apply would have read them under today's settings."""
        conversions = ColumnMap(self._conversions, {}, frozenset(), "")
        dropped = list(filter(self.is_dropped, set[str]().union(*images)))
        for image in images:
            for name in dropped:
                image.pop(name, None)
            conversions.image(image)

    def _field(self, name: str, old: Field, mapping: dict[str, object]) -> Field:
        declared, is_joined = self.table.declared_type(name), name in self.joined
        is_key = is_joined or name in self.table.key
        field = choose_field(declared, (), is_key=is_key, by_user=True) if declared else None
        if field is None or (field["type"] == old.get("type") and field.get("meta")):
            # With the subfields that its values have needed.
            field = old
        if not is_own_choice(old) and (field is old or _suits(old, field, declared)):
            return old
        return users_template(mapping, name, searchable(field) if is_joined else field, ())

    def _declared_type(self, name: str) -> ColumnType | None:
        return self._settings.declared_type(column_name(name))

    def _is_dropped(self, name: str) -> bool:
        settings, column = self._settings, column_name(name)
        if "." in name:
            # To the server, another writer's A.B is a part of A, so either name drops or keeps it.
            whole = {f'"{column}"': column_name(name.partition(".")[0])}
            return replace(settings, rename=whole).new_name(column) is None
        # A name that `rename` leads away from gets no more changes either, but was not dropped.
        is_unwanted = settings.is_left_out(column) and settings.new_name(column) is None
        return is_unwanted and name not in self._never_dropped


def _suits(users: Field, ours: Field, declared: ColumnType | None) -> bool:
    """Whether the user's own mapping is one for the declared type."""
    kind = users.get("type", "object")
    if declared is None or declared.kind is Kind.STRING:
        return kind not in _NOT_FOR_TEXT
    return kind == ours["type"] or kind in _TYPES_FOR[declared.kind]
