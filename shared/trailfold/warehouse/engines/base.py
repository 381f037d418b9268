"""What a merge needs from an engine."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from math import inf
from typing import Any, NamedTuple, TypeAlias

from trailfold.config.warehouse import WarehouseSettings
from trailfold.errors import SettingsError, TableError
from trailfold.storage.base import Storage
from trailfold.warehouse.engines import runner
from trailfold.warehouse.engines.failures import MORE_TIME, StatementError, explain
from trailfold.warehouse.external_stage import ExternalStage
from trailfold.warehouse.ledger import Attempt
from trailfold.warehouse.plan import Described, Outcome, Plan, Step, TableName
from trailfold.warehouse.sql.dialect import Dialect, Placed

TextRow: TypeAlias = Sequence[str | None]

PAGE_ROWS = 10_000


class Setting(NamedTuple):
    """What an engine is opened in."""

    warehouse: WarehouseSettings
    state: Storage
    stage: ExternalStage | None
    ends: float = inf
    """When the tick must return."""
    waits_since: float = 0
    """When a command began. It waits for news, where a timer reports what it last heard."""


class Engine(ABC):
    """It lasts for one tick, whose tables use it side by side, and connects on first use."""

    dialect: Dialect
    outlives_tick = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.workers = setting.warehouse.parallel_tables

    @abstractmethod
    def check(self) -> str:
        """For the doctor: what was reached."""

    @abstractmethod
    def describe(self, table: TableName, *, is_dry_run: bool = False) -> Described | None:
        """None if the engine has been asked, and will tell a later tick."""

    @abstractmethod
    def run(self, plan: Plan) -> Outcome | None:
        """None while it is under way.

        TableError says that the plan has failed and ended, and UnknownOutcomeError that there will
        be no word of it.
        """

    def follow(self, plan: Plan) -> Outcome | None:
        """As `run`, for a plan that was under way."""
        return self.run(plan)

    def describe_now(self, table: TableName) -> Described:
        """For a command, which waits to hear what the table is like at present."""
        return self.describe(table) or Described()

    def select(self, table: TableName, texts: Sequence[str], source: str) -> Iterator[TextRow]:  # noqa: ARG002
        """For a command: these expressions, all of type text, in bounded memory.

        `source` is what follows FROM, and reads `table`.
        """
        raise SettingsError(
            f"{type(self).__name__} cannot read a table back", "Query the table in the engine"
        )

    def has_ended(self, attempt_id: str, attempt: Attempt) -> bool:  # noqa: ARG002
        """True only if it can never commit again. With no way to ask, that takes time."""
        doubt = self.setting.warehouse.doubt_seconds if attempt.plan else 0
        return time.time() > attempt.lease_ends + doubt

    def lease_end(self, seconds: float) -> float:
        return min(time.time() + seconds, inf if self.outlives_tick else self.setting.ends)

    def place(self, table: str, names: Sequence[str], *, is_dry_run: bool) -> list[Placed]:
        return self.stage().find(self.setting.state, table, names, is_dry_run=is_dry_run)

    def stage(self) -> ExternalStage:
        if self.setting.stage is None:
            raise SettingsError(
                "no bucket is named for the engine to read, so the changes stay staged",
                "Set stage_bucket in the engine's section of the settings",
            )
        return self.setting.stage

    def attempt(self, attempt_id: str) -> AbstractContextManager[object]:  # noqa: ARG002
        return nullcontext()

    def look_again(self, table: TableName) -> bool:  # noqa: ARG002
        """What `describe` told may be out of date. True if the caller should wait to hear."""
        return False

    def forget(self, plan: Plan) -> None:  # noqa: B027
        """Its end is on record."""

    def dispatch(self) -> None:  # noqa: B027
        """Every table has had its turn."""

    def close(self) -> None:  # noqa: B027
        pass


class SparkEngine(Engine):
    """One that answers each statement of Spark SQL while we wait."""

    @abstractmethod
    def query(self, text: str, until: float) -> Sequence[Sequence[Any]]:
        """Raises StatementError if the engine refused or failed it."""

    def take(self, step: Step, until: float) -> None:
        self.query(step.text, until)

    def check(self) -> str:
        self.describe(("trailfold_doctor",))
        return "Spark answered a statement"

    def describe(self, table: TableName, *, is_dry_run: bool = False) -> Described:  # noqa: ARG002
        until = self.lease_end(self.setting.warehouse.lease_seconds)
        try:
            return Described(
                **runner.describe(lambda s: self.query(s, until), self.dialect.table(table))
            )
        except StatementError as error:
            raise explain(str(error), ()) from None

    def run(self, plan: Plan) -> Outcome:
        try:
            for step in plan.steps:
                self.require_time(plan)
                self.take(step, plan.expires)
            return Outcome(
                answer=self.query(plan.question, plan.expires)[0][0] if plan.question else None
            )
        except StatementError as error:
            raise explain(str(error), plan.checks) from None

    def require_time(self, plan: Plan) -> None:
        if time.time() > plan.expires:
            raise TableError(runner.OUT_OF_TIME, MORE_TIME)


def selection(texts: Sequence[str], source: str) -> str:
    """Its columns are c0, c1 and so on."""
    return f"SELECT {', '.join(f'{text} AS c{n}' for n, text in enumerate(texts))} FROM {source}"
