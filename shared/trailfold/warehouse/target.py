"""Stages a batch for the next merge."""

import logging
from collections.abc import Iterable

from trailfold.changes.batch import Batch, Delivery
from trailfold.changes.dead_letter import WAREHOUSE, DeadLetter
from trailfold.changes.position import NOWHERE, Position
from trailfold.changes.state import RowState
from trailfold.errors import TrailfoldError
from trailfold.storage.base import Storage
from trailfold.warehouse.external_stage import ExternalStage
from trailfold.warehouse.names import pending_prefix, stage_prefix, target_name
from trailfold.warehouse.pending import encode_pending
from trailfold.warehouse.schema import Admitted, Column, Schema, schema_record
from trailfold.warehouse.stage_file import LIFTED, StageFile, encode_stage

logger = logging.getLogger("trailfold")


class StageTarget:
    name = WAREHOUSE
    address = "stage"
    """Any warehouse is filled from the one stage."""

    def __init__(self, state: Storage, external: ExternalStage | None) -> None:
        self._state = state
        self._external = external

    def write(self, batch: Batch) -> list[DeadLetter]:
        target = target_name(batch.table)
        # The schema makes room first, so that a merge can never meet a value that it would round.
        schema = schema_record(self._state, target)
        first, kept, columns = schema.update(
            lambda now: (_start(batch, now), now.kept, self._admit(batch, now))
        )
        if first > batch.span[1]:
            return []

        states, letters = self._without_misfits(batch, columns)
        data, digest = encode_stage(len(columns), _records(states, columns))
        if batch.delivery is Delivery.REPAIR and first == kept.open_from:
            digest = LIFTED + digest
        name = StageFile(first, batch.span[1], batch.truncated, digest).name
        self._state.write(stage_prefix(target) + name, data)
        self._hand_over(batch.table, name, data)
        self._state.write(pending_prefix(target) + name, encode_pending(batch.oldest_commit))
        return letters

    def _hand_over(self, table: str, name: str, data: bytes) -> None:
        """The merge copies what it does not find, so an outage there need not hold up a chunk."""
        if external := self._external:
            try:
                external.put(table, name, data)
            except TrailfoldError as error:
                self._external = None
                logger.warning("%s The merge will copy the stage files itself.", error)

    def _admit(self, batch: Batch, schema: Schema) -> list[tuple[Column, Admitted]]:
        batch.claim(schema, f"the table {target_name(batch.table)}")
        schema.is_log = batch.is_log
        schema.has_distinct_keys |= not schema.columns
        schema.add_columns(batch.columns)

        images = {key: state.values for key, state in batch.rows.items()}
        key_images = batch.key_images()
        columns = []
        for column in schema.columns:
            source = column.source
            holders = (key_images if column.is_key else images).items()
            values = {key: v for key, image in holders if (v := image.get(source)) is not None}
            column.is_never_null &= len(values) == len(holders)
            admitted = column.admit(values, batch.declared_type(source), batch.types.get(source))
            columns.append((column, admitted))
        spelt = [map(admitted.literals.get, images) for c, admitted in columns if c.is_key]
        schema.has_distinct_keys &= len(set(zip(*spelt, strict=True))) == len(images)
        return columns

    def _without_misfits(
        self, batch: Batch, columns: list[tuple[Column, Admitted]]
    ) -> tuple[dict[str, RowState], list[DeadLetter]]:
        states = dict(batch.rows)
        letters = {}
        for column, admitted in columns:
            for key, misfit in admitted.misfits.items():
                row = batch.rows[key]
                if row.values and row.position(column.source) > batch.truncated:
                    reason = (
                        f"the value of {column.source} {misfit}. Correct the value, or declare "
                        "the column as a string and apply the chunk again"
                    )
                    letters[key] = batch.dead_letter(self.name, key, row, reason, column.source)
                # No row can have a key that does not fit. Otherwise the floor still counts, so
                # that a rejected insert does not undo the delete before it.
                if column.is_key:
                    states.pop(key, None)
                elif key in states:
                    states[key] = (
                        RowState.deleted(row.floor)
                        if key in letters
                        else row.above(batch.truncated)
                    )
        return states, list(letters.values())


def _start(batch: Batch, schema: Schema) -> Position:
    """No row of a log ever changes, so no change is too late for one."""
    return batch.span[0] if batch.is_log else schema.kept.start_of(batch)


def _records(
    states: dict[str, RowState], columns: list[tuple[Column, Admitted]]
) -> Iterable[tuple[str | None, ...]]:
    rows = states.values()
    fields: list[Iterable[str | None]] = [[row.floor for row in rows]]
    for column, admitted in columns:
        source = column.source
        fields.append(map(admitted.literals.get, states))
        fields.append(
            [
                row.positions.get(source, row.base) if source in row.values else NOWHERE
                for row in rows
            ]
        )
    return zip(*fields, strict=True)
