"""The settings model."""

from typing import Annotated, Literal, TypeAlias, TypeVar

from msgspec import Meta, Struct, field

from trailfold.changes.position import LIVE_EPOCH, LOAD_EPOCH, MAX_EPOCH
from trailfold.changes.types import ColumnType, Kind, parse_type

T = TypeVar("T")
Epoch: TypeAlias = Annotated[int, Meta(ge=LOAD_EPOCH, le=MAX_EPOCH)]
NullInUpdate: TypeAlias = Literal["refuse", "null", "missing"]


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class SearchSettings(Section):
    url: str | None = None
    max_request_bytes: Annotated[int, Meta(ge=1024)] = 5 * 1024 * 1024
    connections: Annotated[int, Meta(ge=1, le=64)] = 2
    timeout_seconds: Annotated[float, Meta(gt=0)] = 60
    retry_seconds: Annotated[float, Meta(ge=0)] = 20


class WarehouseSettings(Section):
    path: str | None = None
    lease_seconds: Annotated[float, Meta(gt=0)] = 900


class TableSettings(Section):
    key: tuple[str, ...] = ()
    types: dict[str, str] = {}

    def __post_init__(self) -> None:
        for column, spelling in self.types.items():
            if parse_type(spelling) is None:
                known = ", ".join(k if k is not Kind.DECIMAL else "decimal(P,S)" for k in Kind)
                raise ValueError(f"{spelling!r}, the type of {column}, is none of {known}")

    def declared_type(self, column: str) -> ColumnType | None:
        spelling = _look_up(self.types, column)
        return parse_type(spelling) if spelling else None


class SourceSettings(Section):
    prefix: str
    epoch: Epoch


class Settings(Section):
    state: str | None = None
    null_in_update: NullInUpdate = "refuse"
    epoch: Epoch = LIVE_EPOCH
    """Of the chunks that are under none of `sources`."""
    sources: list[SourceSettings] = []
    opensearch: SearchSettings = field(default_factory=SearchSettings)
    warehouse: WarehouseSettings = field(default_factory=WarehouseSettings)
    tables: dict[str, TableSettings] = {}

    def table(self, name: str) -> TableSettings:
        return _look_up(self.tables, name) or TableSettings()


def _look_up(typed: dict[str, T], name: str) -> T | None:
    """People type a name in any letter case."""
    matches = (value for spelling, value in typed.items() if spelling.lower() == name.lower())
    return typed.get(name) or next(matches, None)
