"""Compares each table in each target, mends what differs if asked to, and looks again."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from trailfold.changes.batch import Delivery
from trailfold.changes.dead_letter import SEARCH, VIEW, WAREHOUSE
from trailfold.config.settings import Settings
from trailfold.errors import TrailfoldError
from trailfold.operating.folded import Folded
from trailfold.operating.spill import Lot, Spill
from trailfold.operating.verify.differences import Difference, Verdict
from trailfold.operating.verify.index import IndexCheck
from trailfold.operating.writing import Write, in_rounds
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.dead_letters import filed_letters
from trailfold.pipeline.pauses import pauses_record
from trailfold.search.client import Client
from trailfold.search.pages import Pager

if TYPE_CHECKING:
    from trailfold.search.views.shape import View


@dataclass
class Outcome:
    """For one table or view in one target."""

    target: str
    name: str
    compared: int = 0
    found: Counter[Verdict] = field(default_factory=Counter)
    """After any repair."""
    repaired: int = 0
    """Rows that were wrong, and are now known to be right."""
    may_be_stale: int = 0
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def faults(self) -> int:
        return sum(count for verdict, count in self.found.items() if verdict.is_fault)


@dataclass
class Observer:
    on_difference: Callable[[Outcome, Difference], object] = lambda *_: None
    on_rows: Callable[[int], object] = lambda _: None


class Verification:
    def __init__(
        self, applier: Applier, spill: Spill, observer: Observer, *, repairs: bool
    ) -> None:
        self._applier = applier
        self._settings: Settings = applier.settings
        self._spill = spill
        self._observer = observer
        self._repairs = repairs

    def run(self, tables: Sequence[Folded], targets: frozenset[str]) -> Iterator[Outcome]:
        for target in sorted(targets - {VIEW}):
            with ExitStack() as stack:
                check = self._checker(target, stack)
                for folded in tables:
                    outcome = Outcome(target, folded.table.name)
                    try:
                        self._of_table(outcome, folded, check)
                    except TrailfoldError as error:
                        outcome.errors.append(str(error))
                    yield outcome
        views = self._applier.views
        for view in views.views if views and VIEW in targets else ():
            if any(view.nodes_of(folded.table.name) for folded in tables):
                outcome = Outcome(VIEW, view.name)
                try:
                    self._of_view(outcome, view)
                except TrailfoldError as error:
                    outcome.errors.append(str(error))
                yield outcome

    def _of_view(self, outcome: Outcome, view: "View") -> None:
        """Against the row indexes, which have just been held against the source."""
        from trailfold.pipeline.views import repair_views
        from trailfold.search.views.verify import view_differences

        def differences() -> Iterator[Difference]:
            def on_compared(documents: int) -> None:
                outcome.compared += documents
                self._observer.on_rows(documents)

            outcome.compared = 0
            found = view_differences(self._client, view, Pager(self._client), on_compared)
            return (Difference(Verdict(each.kind), each.id, each.fields) for each in found)

        def repair(faulty: Lot[Write | None]) -> list[str]:
            if pause := pauses_record(self._applier.state).read().holding(SEARCH):
                raise pause.error()
            return repair_views(self._settings, {view.name: (id_ for id_, _ in faulty)}).errors()

        self._settle(outcome, differences, repair)

    def _of_table(self, outcome: Outcome, folded: Folded, checker: "_Checker") -> None:
        def differences() -> Iterator[Difference]:
            check = checker(folded)
            yield from check.differences(self._observer.on_rows)
            outcome.compared, outcome.notes = check.compared, [*folded.notes, *check.notes]

        def repair(faulty: Lot[Write | None]) -> list[str]:
            rows = (write._replace(origin="verify --repair") for _, write in faulty if write)
            rounds = in_rounds(folded.table, rows, [outcome.target], Delivery.REPAIR)
            errors = self._applier.write(rounds).errors()
            if errors or outcome.target != WAREHOUSE:
                return errors
            from trailfold.pipeline.merge_commands import merge_all

            return merge_all(self._settings, only=folded.table.name).errors

        self._settle(outcome, differences, repair)

    def _settle(
        self,
        outcome: Outcome,
        differences: Callable[[], Iterator[Difference]],
        repair: Callable[[Lot[Write | None]], list[str]],
    ) -> None:
        unsettled: Lot[None] = self._spill.lot()

        def before_repair(_: Outcome, difference: Difference) -> None:
            self._observer.on_difference(outcome, difference)
            if self._repairs and difference.may_be_stale:
                unsettled.add([(difference.key, None)])

        faulty = self._count(outcome, differences(), before_repair)
        if self._repairs and faulty.size:
            outcome.errors += repair(faulty)
            stale = outcome.may_be_stale
            self._count(outcome, differences(), lambda _, left: unsettled.add([(left.key, None)]))
            outcome.repaired = sum(not unsettled.get(key) for key in faulty.each_key())
            if stale:
                outcome.found[Verdict.UNDECIDED] += stale
                outcome.notes.append(
                    f"{stale:,} row(s) were put back as given, without any other change that they "
                    "had. Run `trailfold replay` on the chunks that were not given"
                )

    def _count(
        self,
        outcome: Outcome,
        differences: Iterator[Difference],
        on_difference: Callable[[Outcome, Difference], object],
    ) -> Lot[Write | None]:
        faulty: Lot[Write | None] = self._spill.lot()
        outcome.found.clear()
        lettered = None
        for difference in differences:
            if difference.verdict.is_fault:
                lettered = self._lettered(outcome) if lettered is None else lettered
                if difference.key in lettered:
                    difference = difference._replace(verdict=Verdict.DEAD_LETTER)
                elif self._repairs:
                    faulty.add([(difference.key, difference.repair)])
                    outcome.may_be_stale += difference.may_be_stale
            outcome.found[difference.verdict] += 1
            on_difference(outcome, difference)
        return faulty

    def _lettered(self, outcome: Outcome) -> set[str | None]:
        state = self._applier.state
        own = (
            f for f in filed_letters(state) if (f.table, f.target) == (outcome.name, outcome.target)
        )
        return {letter.key for filed in own if (letter := filed.read(state))}

    def _checker(self, target: str, stack: ExitStack) -> "_Checker":
        if target == SEARCH:
            return lambda folded: IndexCheck(self._client, folded, self._spill)
        from trailfold.operating.verify.table import TableCheck
        from trailfold.warehouse.engines.opening import open_engine

        state = self._applier.state
        engine = stack.enter_context(open_engine(self._settings, state))
        return lambda folded: TableCheck(self._settings, state, engine, folded, self._spill)

    @cached_property
    def _client(self) -> Client:
        return Client(self._settings.opensearch)


class _Check(Protocol):
    compared: int
    notes: list[str]

    def differences(self, on_rows: Callable[[int], object]) -> Iterator[Difference]: ...


_Checker = Callable[[Folded], _Check]
