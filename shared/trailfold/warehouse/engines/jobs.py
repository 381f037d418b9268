"""AIDP by job runs: a tick leaves its plans in a mailbox, and a later one collects the outcomes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4

import msgspec

from trailfold.config.warehouse import AidpSettings
from trailfold.errors import OutageError, SettingsError, TableError, needing_extra
from trailfold.storage.base import Storage
from trailfold.storage.layout import EXTERNAL_STAGE
from trailfold.storage.shared_record import Stored, decode_record
from trailfold.warehouse.buckets import aidp_bucket
from trailfold.warehouse.engines.base import Engine, Setting, TextRow, selection
from trailfold.warehouse.engines.export import Export
from trailfold.warehouse.engines.failures import explain, fell_silent
from trailfold.warehouse.engines.jdbc import JdbcEngine
from trailfold.warehouse.engines.notebook import runner_notebook
from trailfold.warehouse.engines.runner import FORMAT
from trailfold.warehouse.ledger import Attempt
from trailfold.warehouse.plan import Described, Outcome, Plan, Sql, TableName
from trailfold.warehouse.sql.aidp import AidpDialect

if TYPE_CHECKING:
    from trailfold.cloud.aidp import Job, Run

_Note = TypeVar("_Note", bound=Stored)

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 10


class _Seen(Stored):
    at: float
    described: Described | None = None
    error: str | None = None


class _Done(Stored):
    is_outdated: bool = False
    answer: str | None = None
    error: str | None = None


class JobEngine(Engine):
    """`runner.py` is the other end. One run serves all tables, and takes whatever it finds."""

    outlives_tick = True

    def __init__(self, setting: Setting, aidp: AidpSettings) -> None:
        super().__init__(setting)
        self.dialect = AidpDialect(aidp)
        self._aidp = aidp
        self._root = f"{EXTERNAL_STAGE}plans/{aidp.job}/"
        self._waiting_since: list[float] = []
        self._overdue_since: list[float] = []

    def install(self) -> str:
        notebook = runner_notebook(
            self._box.location(self._root).rstrip("/") + "/", self._aidp.max_connections
        )
        return self._job.install(notebook)

    def check(self) -> str:
        self._box.write(f"{self._root}doctor", b"")
        self._box.delete(f"{self._root}doctor")
        return f"the job {self._aidp.job} has {len(self._runs)} recent runs. None was started"

    def describe(self, table: TableName, *, is_dry_run: bool = False) -> Described | None:
        seen = self._read(f"seen/{self._key(table)}", _Seen)
        if is_dry_run:
            return (seen and seen.described) or Described()
        if seen is None or seen.error:
            if self.look_again(table) or seen is None:
                return None
            raise explain(seen.error or "", ())
        return seen.described

    def look_again(self, table: TableName) -> bool:
        seen = self._read(f"seen/{self._key(table)}", _Seen)
        if seen and seen.at > self.setting.waits_since > 0:
            return False
        name = f"look/{self._key(table)}"
        asked = next(self._box.entries(self._root + name), None)
        lease = self.setting.warehouse.lease_seconds
        is_overdue = asked is not None and asked.modified + lease < time.time()
        if is_overdue:
            self._overdue_since.append(time.time())
        if is_overdue or not asked:
            self._write(name, table=self.dialect.table(table))
        self._waiting_since.append(asked.modified if asked else time.time())
        if is_overdue:
            raise self._unanswered()
        return self.setting.waits_since > 0

    def run(self, plan: Plan) -> None:
        self._write(
            f"todo/{plan.id}",
            table=self.dialect.table(plan.table),
            key=self._key(plan.table),
            expects=plan.expects,
            expires=plan.expires,
            steps=[step.text for step in plan.steps],
            question=plan.question,
        )
        self._waiting_since.append(time.time())

    def follow(self, plan: Plan) -> Outcome | None:
        done = self._read(f"done/{plan.id}", _Done)
        if not done and self._has_started(plan.id) and not self._active_runs():
            # The run may have ended between the two looks.
            done = self._read(f"done/{plan.id}", _Done)
            if not done:
                raise fell_silent("the job's run ended in the middle of the plan")
        if not done:
            self._waiting_since.append(plan.expires - self.setting.warehouse.lease_seconds)
            return None
        if done.error:
            raise explain(done.error, plan.checks)
        return Outcome(done.is_outdated, done.answer)

    def describe_now(self, table: TableName) -> Described:
        if self._aidp.connection_url:
            with closing(JdbcEngine(self.setting, self._aidp)) as direct:
                return direct.describe(table)
        # After a plan that expects anything, the runner tells what the table is like.
        self._see_through(table, [], Described())
        return super().describe_now(table)

    def select(self, table: TableName, texts: Sequence[str], source: str) -> Iterator[TextRow]:
        if self._aidp.connection_url:
            with closing(JdbcEngine(self.setting, self._aidp)) as direct:
                yield from direct.select(table, texts, source)
            return
        with closing(Export(self._box, self._root)) as export:
            self._see_through(table, [export.step(self.dialect, selection(texts, source))])
            yield from export.rows(len(texts))

    def _see_through(
        self, table: TableName, steps: Sequence[Sql], expects: Described | None = None
    ) -> None:
        expires = self.lease_end(self.setting.warehouse.lease_seconds)
        pause = _FIRST_PAUSE_SECONDS
        plan = Plan(id=uuid4().hex, table=table, expires=expires, expects=expects, steps=[*steps])
        try:
            self.run(plan)
            while not self.follow(plan):
                if time.time() > expires:
                    raise self._unanswered()
                self.dispatch()
                time.sleep(pause)
                pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
                self._waiting_since.clear()
                vars(self).pop("_runs", None)
        finally:
            self.forget(plan)

    def _unanswered(self) -> TableError:
        lease = self.setting.warehouse.lease_seconds
        return TableError(
            f"no run of the job {self._aidp.job} has answered within {lease:g} seconds",
            "Check that its cluster starts. Run `trailfold install-runner` if the bucket has "
            f"changed: the notebook must read {self._box.location(self._root)}",
        )

    def has_ended(self, attempt_id: str, attempt: Attempt) -> bool:
        if attempt.plan is None or attempt.lease_ends > time.time():
            return super().has_ended(attempt_id, attempt)
        self._box.delete(f"{self._root}todo/{attempt_id}")
        if not self._read(f"done/{attempt_id}", _Done):
            self._overdue_since.append(attempt.lease_ends)
            may_live = any(run.created < attempt.lease_ends for run in self._active_runs())
            is_doubtful = may_live or not super().has_ended(attempt_id, attempt)
            if is_doubtful and self._has_started(attempt_id):
                return False
        self.forget(attempt.plan)
        return True

    def forget(self, plan: Plan) -> None:
        for folder in ("todo", "started", "done"):
            self._box.delete(f"{self._root}{folder}/{plan.id}")

    def dispatch(self) -> None:
        """It keeps no record of runs: a run whose reply was lost is in the list like any other."""
        if self._overdue_since:
            # A run that is younger may only be waiting for its cluster.
            half_a_lease = self.setting.warehouse.lease_seconds / 2
            hung_before = min(max(self._overdue_since), time.time() - half_a_lease)
            for run in self._active_runs():
                if run.created < hung_before:
                    self._job.cancel(run)
        if not self._waiting_since or self._active_runs():
            return
        last = next((run for run in self._runs if run.status != "SKIPPED"), None)
        self._job.start()
        if last and last.has_failed and last.created >= min(self._waiting_since):
            raise OutageError(
                f"a run of the job {self._aidp.job} ended as {last.status}, so another was started",
                "Read its output in AIDP. If the notebook is gone, run `trailfold install-runner`",
            )

    @cached_property
    def _box(self) -> Storage:
        aidp, state = self._aidp, self.setting.state.location("")
        is_one_bucket = aidp.stage_bucket and "${" not in aidp.stage_bucket
        place = aidp.plans or (aidp.stage_bucket if is_one_bucket else None)
        if not (place or state.startswith("oci://")):
            raise SettingsError(
                "no one bucket is named for the job to find its plans in",
                "Set warehouse.aidp.stage_bucket, or `plans` if that differs by table",
            )
        return aidp_bucket(aidp, place or state)

    @cached_property
    def _job(self) -> "Job":
        with needing_extra("aidp"):
            from trailfold.cloud.aidp import Job
        return Job(self._aidp)

    @cached_property
    def _runs(self) -> list["Run"]:
        return self._job.recent_runs()

    def _active_runs(self) -> list["Run"]:
        return [run for run in self._runs if run.is_active]

    def _has_started(self, plan_id: str) -> bool:
        return self._box.read(f"{self._root}started/{plan_id}") is not None

    def _key(self, table: TableName) -> str:
        return sha256(self.dialect.table(table).encode()).hexdigest()[:32]

    def _read(self, name: str, kind: type[_Note]) -> _Note | None:
        stored = self._box.read(self._root + name)
        return (
            decode_record(stored.data, kind, self._box.location(self._root + name))
            if stored
            else None
        )

    def _write(self, name: str, **content: object) -> None:
        self._box.write(self._root + name, msgspec.json.encode({"format": FORMAT, **content}))
