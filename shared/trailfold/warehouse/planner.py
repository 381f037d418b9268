"""Writes the plan of one table's next merge, for any engine."""

import time

from trailfold.changes.position import NOWHERE, Position, epoch_of, pos_of
from trailfold.config.settings import Settings
from trailfold.errors import START_AFRESH, TableError
from trailfold.storage.base import Storage
from trailfold.warehouse.base_rows import due_text
from trailfold.warehouse.choice import Choice, choose_files
from trailfold.warehouse.engines.base import Engine
from trailfold.warehouse.kept import replay_command, too_late
from trailfold.warehouse.ledger import Ledger
from trailfold.warehouse.pending import ask_for_replay, is_replay, pending_notes
from trailfold.warehouse.plan import Described, Plan, Seal, Sql
from trailfold.warehouse.reshape import Reshape
from trailfold.warehouse.schema import Schema, schema_record
from trailfold.warehouse.sql.base_rows import first_due, note_missing_base_rows, side_table
from trailfold.warehouse.sql.merge import Fold, add_merge
from trailfold.warehouse.stage_file import StageFile
from trailfold.warehouse.table_names import claim_table

_USUAL_POS_DIGITS = 20


class Planner:
    def __init__(self, settings: Settings, state: Storage, engine: Engine, target: str) -> None:
        self._rules = settings.warehouse.rules()
        self._zones = settings.time_zones()
        self._state = state
        self._engine = engine
        self._sql = engine.dialect
        self._target = target
        self._schema = schema_record(state, target)

    def plan(self, ledger: Ledger, attempt_id: str, *, is_dry_run: bool = False) -> Plan | None:
        """It is also noted in this copy of the ledger. None if the engine has yet to look.

        With nothing pending, the plan only asks after missing base rows.
        """
        attempt = ledger.attempts[attempt_id]
        pending = pending_notes(self._state, self._target, is_in_doubt=attempt.follows_another)
        schema = self._schema.read()
        table = self._sql.table_name(schema.table)
        plan = Plan(id=attempt_id, table=table, expires=attempt.lease_ends)
        attempt.plan, attempt.merges = plan, ledger.merges
        if not pending:
            self._ask_after_base_rows(plan, schema)
            return plan
        if (described := self._engine.describe(table, is_dry_run=is_dry_run)) is None:
            return None
        plan.expects = described
        try:
            seal = Seal.parse(described.seal) if described.seal else None
            if not (is_dry_run or (seal and seal.ledger == ledger.id)):
                claim_table(self._state, table, self._target)
            self._require_ours(described, seal, ledger)
            self._write_steps(plan, ledger, pending, schema, seal, is_dry_run)
        except TableError:
            # The fix is made in the table, of which the engine may have only an old picture.
            if not is_dry_run and self._engine.look_again(table):
                return None
            raise
        return plan

    def _require_ours(self, described: Described, seal: Seal | None, ledger: Ledger) -> None:
        if described.columns is None and not self._rules.create_table:
            raise TableError(
                "the table does not exist, and create_table is off",
                "Create it. The staged changes wait until then",
            )
        if seal and seal.ledger != ledger.id:
            raise TableError(
                "the table was merged from another state bucket or under another name, so late "
                "changes cannot be told",
                f"Use that one, or {START_AFRESH}",
            )
        ledger.created_here = described.columns is None or (ledger.created_here and bool(seal))

    def _write_steps(
        self,
        plan: Plan,
        ledger: Ledger,
        pending: list[StageFile],
        schema: Schema,
        seal: Seal | None,
        is_dry_run: bool,
    ) -> None:
        merges = seal.merges if seal else 0
        # The table may have been deleted or restored, or a rebuild may have failed halfway.
        is_behind = merges < ledger.merges
        # No row of a log ever changes, so a late chunk undoes nothing. A late commit can.
        is_appended = schema.is_log and not (is_behind or any(is_replay(n.name) for n in pending))
        choice = choose_files(
            self._state,
            self._target,
            pending,
            max_bytes=self._rules.max_batch_bytes,
            seen=NOWHERE if is_appended else ledger.high_water,
            from_scratch=is_behind,
            whole_from=schema.kept.whole_from,
        )
        # Read after the files were listed, the schema has room for every value in them.
        schema = self._schema.read()
        if is_behind and schema.kept.whole_from and ledger.made_good != ledger.merges:
            raise TableError(
                "the table was deleted or restored, and older stage files have been pruned",
                f"Run {replay_command(schema.table, 'WHEN')} from before its backup, without "
                "--from if there is none, or `trailfold load`",
            )
        if choice.start < schema.kept.whole_from and (choice.is_pruned or not schema.is_log):
            raise too_late(schema.table, choice.start)
        exists = plan.expects is not None and plan.expects.columns is not None
        if schema.key and choice.files:
            self._merge(
                plan, ledger, choice, schema, Seal(ledger=ledger.id, merges=merges), is_dry_run
            )
        elif exists and choice.files:
            # Only truncates have come, and they name no columns.
            plan.steps.append(Sql(f"DELETE FROM {self._sql.table(plan.table)} WHERE true"))
        attempt = ledger.attempts[plan.id]
        if plan.steps:
            attempt.merges = ledger.merges + 1
            plan.steps.append(
                self._sql.stamp(plan.table, Seal(ledger=ledger.id, merges=attempt.merges))
            )
        attempt.start = choice.start
        attempt.settles = [note.name for note in choice.settles]
        attempt.leaves_more = len(choice.settles) < len(pending) or bool(choice.resumes)
        if choice.resumes and not is_dry_run:
            # Before the plan runs: once it has, nothing else tells that a rebuild is unfinished.
            ask_for_replay(self._state, self._target, choice.resumes, plan.id)
        ledger.high_water = max([ledger.high_water, *(file.last for file in choice.files)])

    def _merge(
        self,
        plan: Plan,
        ledger: Ledger,
        choice: Choice,
        schema: Schema,
        seal: Seal,
        is_dry_run: bool,
    ) -> None:
        sql = self._sql
        zone = min(self._zones) if len(self._zones) == 1 else None
        columns = Reshape(sql, plan, zone=zone, seal=seal, may_retype=ledger.created_here).to(
            schema
        )
        names = [file.name for file in choice.files]
        placed = self._engine.place(schema.table, names, is_dry_run=is_dry_run)
        staging = sql.stage(plan, placed, len(schema.columns))
        truncated = max(file.truncated for file in choice.files)
        is_distinct = len(names) == 1 and schema.has_distinct_keys
        fold = Fold(sql, staging.source, columns, choice.start, truncated, is_distinct=is_distinct)

        if ledger.has_stage_litter and not ledger.attempts[plan.id].follows_another:
            plan.steps += map(sql.drop, ledger.stage_tables)
        plan.steps += staging.before
        if self._ask_after_base_rows(plan, schema):
            due = due_text(time.time() + self._rules.base_row_grace_seconds)
            plan.steps += note_missing_base_rows(fold, plan.table, due)
        current = plan.expects and plan.expects.columns
        others = sorted(set(current or ()) - {column.name for column in columns.values()})
        least = (
            _least_change_id(choice.start, max(f.last for f in choice.files))
            if schema.is_log
            else ""
        )
        add_merge(plan, fold, others, least)
        plan.steps += staging.after
        if staging.lasting_table:
            outgrown = [name for name in ledger.stage_tables if name != staging.lasting_table]
            plan.steps += map(sql.drop, outgrown)
            ledger.stage_tables = [*outgrown, staging.lasting_table]
            ledger.has_stage_litter = True

    def _ask_after_base_rows(self, plan: Plan, schema: Schema) -> bool:
        if self._rules.detect_missing_base_row and not schema.is_log:
            plan.question = first_due(self._sql.table(side_table(plan.table)))
        return bool(plan.question)


def _least_change_id(first: Position, last: Position) -> str:
    """Ids sort as their positions do only while those have one sign and GoldenGate's own length."""
    ends = pos_of(first), pos_of(last)
    is_usual = all(len(pos) == _USUAL_POS_DIGITS and pos.isdecimal() for pos in ends)
    return (
        f"{epoch_of(first):02}-{ends[0]}" if is_usual and epoch_of(first) == epoch_of(last) else ""
    )
