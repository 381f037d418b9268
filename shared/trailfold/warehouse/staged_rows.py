"""Reads stage files back, for an operator's command that must know what came after a change."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

import fastavro

from trailfold.changes.position import NOWHERE, Position
from trailfold.changes.state import RowState
from trailfold.changes.values import Image
from trailfold.storage.base import Storage
from trailfold.warehouse.names import stage_prefix, target_name
from trailfold.warehouse.schema import schema_record
from trailfold.warehouse.stage_file import listed_stage


class StagedRows:
    """Those of one table's files that reach beyond a position.

    A lifted file is left out, since no change stands at the position that it was given.
    """

    def __init__(self, state: Storage, table: str, beyond: Position) -> None:
        self._state = state
        self._target = target = target_name(table)
        listed = (file for file, _ in listed_stage(state, target))
        self._files = [file for file in listed if file.last > beyond and not file.is_lifted]
        self.truncated = max((file.truncated for file in self._files), default=NOWHERE)
        # After the listing, it has every column of those files and tells of any that was pruned.
        self.schema = schema_record(state, target).read()

    def __iter__(self) -> Iterator[tuple[Image, RowState]]:
        """Each record's key, as text, and its state, which has positions and no values.

        The newest file comes first.
        """
        columns = [(f"v{n}", f"p{n}", column) for n, column in enumerate(self.schema.columns)]
        keys = [(value, column.source) for value, _, column in columns if column.is_key]
        for file in sorted(self._files, key=lambda file: file.last, reverse=True):
            pieces = self._state.stream(stage_prefix(self._target) + file.name)
            record: Any
            for record in fastavro.reader(BytesIO(b"".join(piece.data for piece in pieces))):
                positions = {c.source: at for _, name, c in columns if (at := record.get(name))}
                state = RowState(record["floor"], dict.fromkeys(positions), NOWHERE, positions)
                yield {source: record[value] for value, source in keys}, state
