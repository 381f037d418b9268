"""Fits stored rows to a new index, and leaves alone what it has no reason to change."""

from collections.abc import Mapping

from trailfold.changes.batch import Batch
from trailfold.changes.position import BEFORE_TRAILFOLD, NOWHERE
from trailfold.changes.state import RowState
from trailfold.changes.values import Image
from trailfold.search.client import Client
from trailfold.search.fields import Field
from trailfold.search.index import Index
from trailfold.search.mappings import Column, map_columns
from trailfold.search.names import column_name
from trailfold.search.rebuild.columns import Columns
from trailfold.search.rows import FittedRows


def fit_stored(
    client: Client, old: Index, new: Index, columns: Columns, images: Mapping[str, Image]
) -> dict[str, dict[str, str]]:
    """In place, mapping what `new` lacks. Gives, by id and column, why a value cannot be stored."""

    def retyped(found: Mapping[str, Column]) -> Index:
        # Another writer may have counted on the server to coerce a value, and it will again.
        fields = {
            name: field
            for name, field in map_columns(client, new, found).fields.items()
            if columns.table.declared_type(name) or not _alike(field, old.fields.get(name, {}))
        }
        return new._replace(mapping={"properties": fields})

    batch = Batch(columns.table)
    batch.key = columns.table.key
    batch.rows = {
        id_: RowState(NOWHERE, _plain(image), BEFORE_TRAILFOLD, {}) for id_, image in images.items()
    }
    names = set[str]().union(*(row.values for row in batch.rows.values()))
    batch.columns = dict.fromkeys(names, NOWHERE)
    rows = FittedRows(batch, retyped, columns.joined, name_of=str)
    for id_, row in rows.states.items():
        images[id_].update(row.values)
    return {
        id_: {column_name(name): reason for name, reason in reasons.items()}
        for id_, reasons in rows.misfits.items()
    }


def _plain(image: Image) -> Image:
    """Without arrays, objects and dotted names, of which apply would make text or another field."""
    return {
        name: value
        for name, value in image.items()
        if "." not in name and not isinstance(value, list | dict)
    }


def _alike(one: Field, other: Field) -> bool:
    return all(one.get(option) == other.get(option) for option in ("type", "format"))
