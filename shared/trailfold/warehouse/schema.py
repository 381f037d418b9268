"""A warehouse table's columns. `apply` admits values into them, and `merge` builds to them."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from trailfold.changes.keys import match_key_time, text_key_part
from trailfold.changes.types import EXACT_NUMBERS, STRING, ColumnType, Kind
from trailfold.changes.values import MisfitError, Value, infer_kind
from trailfold.errors import START_AFRESH, TableError
from trailfold.storage.base import Storage
from trailfold.storage.shared_record import SharedRecord, Stored
from trailfold.warehouse.digits import Digits
from trailfold.warehouse.kept import Kept
from trailfold.warehouse.literals import LITERALS, refusing_codes
from trailfold.warehouse.names import column_name, schema_object

_NUMBERS = {*EXACT_NUMBERS, Kind.DOUBLE}


class Admitted(Struct):
    """One column of a batch, by key."""

    literals: dict[str, str] = {}
    misfits: dict[str, str] = {}


class Column(Struct, omit_defaults=True):
    source: str
    name: str
    is_key: bool = False
    type: ColumnType | None = None
    """None while only NULLs have come. It changes only to one that holds all that was staged."""
    digits: Digits = Digits()
    has_key_times: bool = False
    """A text key has held a time, whose other spellings are the same key."""
    is_never_null: bool = False
    """Known of a key, which plain equality then matches."""
    has_dates: bool = False
    """It held dates before it was widened to timestamps."""

    def fits(self, column_type: ColumnType) -> bool:
        """Whether a column of this type holds every value that was ever staged."""
        if self.type is None or self.type == column_type:
            return True
        if column_type == STRING:
            # As text, a key would no longer match its other spellings.
            return not self.is_key or self.type.kind in EXACT_NUMBERS
        return self.type.kind in EXACT_NUMBERS and self.digits.fit(column_type)

    def admit(
        self, values: Mapping[str, Value], by_user: ColumnType | None, by_chunk: ColumnType | None
    ) -> Admitted:
        """Spell these values, none of them NULL, for the stage, and make room for them."""
        if by_user:
            self._declare(by_user)
        self.type = self.type or by_chunk
        if by_chunk and not by_user:
            self._follow(by_chunk, values.values())
        kind = self.type.kind if self.type else infer_kind(values.values())
        admitted = Admitted()
        if kind is None:
            return admitted

        spell = text_key_part if self.is_key and kind is Kind.STRING else LITERALS[kind]
        if kind in _NUMBERS and not by_user and str in set(map(type, values.values())):
            spell = refusing_codes(spell)
        for key, value in values.items():
            try:
                admitted.literals[key] = spell(value)
            except MisfitError as misfit:
                admitted.misfits[key] = f"{misfit}, and its column is {self.type or 'a number'}"

        if kind in EXACT_NUMBERS:
            self._admit_numbers(admitted, by_chunk, may_widen=by_user is None)
        else:
            self.type = ColumnType(kind)
        if self.is_key and kind is Kind.STRING and not (by_user or self.has_key_times):
            self.has_key_times = any(map(match_key_time, admitted.literals.values()))
        return admitted

    def _follow(self, by_chunk: ColumnType, values: Iterable[Value]) -> None:
        """A chunk's schema differs from the column's. It may be the older of the two."""
        old, new = (self.type or by_chunk).kind, by_chunk.kind
        if old in (new, Kind.STRING) or {old, new} <= _NUMBERS:
            return
        if (old, new) == (Kind.DATE, Kind.TIMESTAMP):
            self.type, self.has_dates = by_chunk, True
        elif not all(_fits(value, old) for value in values):
            raise TableError(
                f"{self.source} was {self.type}, and a chunk has it as {by_chunk}",
                "Declare it as a string in the table's `types`. The chunk waits until then",
            )

    def _declare(self, declared: ColumnType) -> None:
        if not self.fits(declared):
            raise TableError(
                f"{self.source} is declared as {declared}, but has staged values of {self.type}",
                f"Declare a type that holds them, or {START_AFRESH}",
            )
        self.type = declared

    def _admit_numbers(
        self, admitted: Admitted, by_chunk: ColumnType | None, *, may_widen: bool
    ) -> None:
        def make_room(digits: Digits) -> bool:
            digits |= self.digits
            wider = [by_chunk, digits.roomy_type(is_key=self.is_key)] if may_widen else []
            for candidate in (self.type, *wider):
                if candidate and candidate.kind in EXACT_NUMBERS and digits.fit(candidate):
                    self.type, self.digits = candidate, digits
                    return True
            return False

        if make_room(Digits.of(set(admitted.literals.values()))):
            return
        if self.type is None:
            # Only text keeps every digit of these, and nothing reads the column as a number yet.
            self.type = STRING
            return
        # Shortest first, so that one outlandish number does not shut out the ordinary ones.
        for key, literal in sorted(admitted.literals.items(), key=lambda item: len(item[1])):
            if not make_room(Digits.of([literal])):
                del admitted.literals[key]
                admitted.misfits[key] = f"has too many digits for {self.type}"


class Schema(Stored):
    table: str = ""
    key: tuple[str, ...] = ()
    columns: list[Column] = []
    """Only ever appended to: a stage file refers to a column by its number."""
    is_log: bool = False
    """An audit log, whose rows are only ever added."""
    has_distinct_keys: bool = False
    """Known of each stage file. To the fold, "1.50" and 1.5 are two keys."""
    kept: Kept = field(default_factory=Kept)

    def add_columns(self, sources: Iterable[str]) -> None:
        known = {column.source for column in self.columns}
        for source in sources:
            if source not in known:
                name = column_name(source, (column.name for column in self.columns))
                is_key = source in self.key
                self.columns.append(Column(source, name, is_key, is_never_null=is_key))


def _fits(value: Value, kind: Kind) -> bool:
    try:
        LITERALS[kind](value)
    except MisfitError:
        return False
    return True


def schema_record(state: Storage, target: str) -> SharedRecord[Schema]:
    return SharedRecord(state, schema_object(target), Schema)
