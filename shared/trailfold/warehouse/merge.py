"""Merges one table's staged changes, however late they came and whoever else is trying."""

from uuid import uuid4

from trailfold.changes.position import Position
from trailfold.errors import START_AFRESH, TableError
from trailfold.storage.base import Storage
from trailfold.storage.shared_record import SharedRecord
from trailfold.warehouse.engine import Engine, Seal, TableSession
from trailfold.warehouse.ledger import Ledger
from trailfold.warehouse.names import ledger_object, pending_prefix, schema_object, stage_prefix
from trailfold.warehouse.reshape import reshape
from trailfold.warehouse.schema import Schema
from trailfold.warehouse.sql import merge_statement
from trailfold.warehouse.stage_file import StageFile, stage_fields


class TableMerge:
    """One attempt."""

    def __init__(self, state: Storage, engine: Engine, target: str) -> None:
        self._state = state
        self._engine = engine
        self._target = target
        self._id = uuid4().hex
        self._ledger = SharedRecord(state, ledger_object(target), Ledger)

    def run(self, lease_seconds: float) -> int | None:
        """The number of new stage files merged, or None if another attempt has the table."""

        def take_lease(ledger: Ledger) -> Ledger | None:
            taken = ledger.take_lease(self._id, lease_seconds, self._engine.has_ended)
            return ledger if taken else None

        # After a failure the ledger keeps the attempt, until the engine confirms that it ended.
        with self._engine.attempt(self._target, self._id) as session:
            if (ledger := self._ledger.update(take_lease)) is None:
                return None
            pending = self._files(pending_prefix(self._target))
            if pending and not self._merge(session, ledger, pending):
                return None
            # An older attempt that is still running may yet commit stale rows. Its files stay
            # pending, so each merge replays from its start, up to the first one after its end.
            if len(ledger.attempts) == 1:
                for file in pending:
                    self._state.delete(pending_prefix(self._target) + file.name)
            self._ledger.update(lambda latest: latest.release(self._id))
            return len(pending)

    def _merge(self, session: TableSession, ledger: Ledger, pending: list[StageFile]) -> bool:
        """False if the lease was lost on the way."""
        current = session.columns()
        creates = current is None
        seal = None if creates else session.read_seal()
        if seal and seal.ledger != ledger.id:
            raise TableError(
                "the table was merged from another state bucket, so late changes cannot be told",
                f"Use that one, or {START_AFRESH}",
            )
        # The table may have been deleted or restored, or a rebuild may have failed halfway.
        is_behind = (seal.merges if seal else 0) < ledger.merges
        start, files = self._plan(pending, ledger.high_water, from_scratch=is_behind)
        names = [stage_prefix(self._target) + file.name for file in files]
        last = max(file.last for file in files)
        if not self._ledger.update(
            lambda latest: latest.record_plan(self._id, names, last, creates=creates)
        ):
            return False

        if creates:
            # A seal can outlast its table.
            session.write_seal(Seal(ledger=ledger.id, merges=0))
        # Read after the files were listed, the schema has room for every value in them.
        schema = SharedRecord(self._state, schema_object(self._target), Schema).read()
        if schema.key:
            columns = reshape(session, current, schema, may_retype=ledger.created_here or creates)
            others = sorted(set(current or ()) - {column.name for column in columns})
            stage = session.stage_view(self._state, names, stage_fields(len(columns)))
            truncated = max(file.truncated for file in files)
            session.run(merge_statement(session.table, stage, columns, others, start, truncated))
        elif not creates:
            # Only truncates have come, and they name no columns.
            session.run(f"DELETE FROM {session.table}")
        merges = ledger.merges + 1
        session.write_seal(Seal(ledger=ledger.id, merges=merges))
        return self._ledger.update(lambda latest: latest.record_success(self._id, merges))

    def _plan(
        self, pending: list[StageFile], high_water: Position, *, from_scratch: bool
    ) -> tuple[Position, list[StageFile]]:
        """Where to start, and files with every change from there on that the table has seen."""
        start = min(file.first for file in pending)
        if start > high_water and not from_scratch:
            return start, pending
        kept = self._files(stage_prefix(self._target))
        if from_scratch:
            start = min([start, *(file.first for file in kept)])
        return start, sorted({*pending, *(file for file in kept if file.last >= start)})

    def _files(self, prefix: str) -> list[StageFile]:
        return [StageFile.named(e.name.removeprefix(prefix)) for e in self._state.entries(prefix)]
