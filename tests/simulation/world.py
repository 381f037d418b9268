"""One seed: the actors act among faults, the faults stop, the system drains, and all is judged."""

import gc
import logging
from collections import Counter
from contextlib import contextmanager
from hashlib import sha256
from random import Random
from typing import NamedTuple

from tests.simulation import verdict
from tests.simulation.actors import ACTORS
from tests.simulation.faults import Faults
from tests.simulation.functions import Platform
from tests.simulation.operators import perform, replay_all, verify
from tests.simulation.patches import virtual
from tests.simulation.safeguards import SAFEGUARDS
from tests.simulation.scenario import Scenario
from tests.simulation.scheduler import Scheduler
from tests.simulation.services import STATE, Services
from tests.simulation.source import Source
from trailfold.cloud.function import warm_applier
from trailfold.cloud.hand_off import open_hand_off
from trailfold.config.load import load_settings
from trailfold.operating.status import read_status
from trailfold.pipeline.apply import Applier

_ASKS_FOR_A_REPLAY = "`trailfold replay"
_START = 1_800_000_000
_FAULTS_OUTLAST_UPLOADS_SECONDS = 1100
# They grow past every lease, stall and doubt.
_SECONDS_AFTER_EACH_TICK = (400, *[5000] * 15)


class Outcome(NamedTuple):
    seed: int
    problems: list[str]
    faults: Counter
    """By kind and service."""
    totals: Counter
    digest: str
    """Of the whole trace."""


class World:
    def __init__(self, seed):
        self.seed = seed
        self.chance = chance = Random(seed)
        self.scenario = scenario = Scenario(chance)
        self.source = Source(scenario, chance)
        self.scheduler = scheduler = Scheduler(_START)
        # The guarantee excepts a view's worker that outlives its lease, writes, and then dies.
        self.faults = Faults(
            scheduler, chance, scenario.rates, spares_the_stalled=scenario.has_view
        )
        self.services = Services(scheduler, self.faults, chance)
        self.platform = Platform(scheduler, self.faults, chance, scenario)
        self.letters = 0
        self.upload_times = []
        self.performed = Counter()

    def run(self, without=None):
        """`without` names a safeguard to switch off."""
        with self._installed() as patches:
            if without:
                SAFEGUARDS[without](patches)
            for actor in ACTORS:
                actor(self)
            self.scheduler.run(self.scenario.upload_seconds + _FAULTS_OUTLAST_UPLOADS_SECONDS)
            self.faults.are_on = False
            self.faults.note("the faults stop")
            problems = self._judged()
            digest = sha256(repr(self.faults.trace).encode()).hexdigest()[:16]
            return Outcome(self.seed, problems, self.faults.counts, self._totals(), digest)

    def trace(self):
        for at, process, *what in self.faults.trace:
            words = (w.decode().replace("\n", " ") if type(w) is bytes else str(w) for w in what)
            yield f"{at - _START:10.3f} {process:9} {' '.join(words)}"

    def _judged(self):
        unsettled = self._drain()
        problems = [*verdict.differences(self), *unsettled]
        if not problems and (self.scenario.actions or self.scenario.is_pruned):
            problems = self._false_alarms()
        return [*self.faults.surprises, *problems]

    def _false_alarms(self):
        """Now that the targets are known to be right, `verify` must find no fault either."""
        outcomes = []
        perform(self, lambda _, applier: outcomes.extend(verify(applier)), "verify")
        self.scheduler.run(_SECONDS_AFTER_EACH_TICK[0])
        alarms = [f"verify finds {each}" for each in outcomes if each.faults or each.errors]
        return alarms if outcomes else ["verify does not end"]

    def _drain(self):
        """Gives what keeps the system from coming to rest."""
        for seconds in _SECONDS_AFTER_EACH_TICK:
            ended_well, told = [], len(self.faults.trace)
            self.platform.tick(lambda _, seen=ended_well: seen.append(self._status()))
            self.scheduler.run(seconds)
            owed = [
                *verdict.unfinished(self),
                *([] if ended_well else ["the tick fails"]),
                *(f"status has {line}" for lines in ended_well for line in lines),
                *([] if self.scheduler.is_idle() else ["a call still runs"]),
            ]
            if not owed:
                break
            if any(_ASKS_FOR_A_REPLAY in str(what) for what in self._heard_since(told)):
                perform(self, replay_all)
        return [f"not at rest: {each}" for each in owed]

    def _status(self):
        """The receipts' names do not say which target each is for."""
        lines = read_status(Applier(self.scenario.settings), []).lines
        return [line for line in lines if line.pending_chunks or line.held]

    def _heard_since(self, start):
        """The errors that an operator would read."""
        failures = (what[-1] for what in self.faults.trace[start:] if "fails:" in what)
        sweep = self.services.objects.get(f"{STATE}/timer/v1/sweep.json")
        return [*failures, sweep]

    def _totals(self):
        scenario = self.scenario
        return Counter(
            {
                "changes": scenario.changes,
                "chunks": sum(map(len, self.source.uploads)),
                "calls": self.platform.started,
                "parts of chunks handed on": self.platform.handed_on,
                "requests": self.faults.requests,
                "dead letters": self.letters,
                "seeds with OpenSearch": scenario.has_search,
                "seeds with a warehouse": scenario.has_warehouse,
                "seeds with the view": int(scenario.has_view),
                "seeds with an audit log": int(bool(scenario.audited)),
                "seeds with pruning": int(scenario.is_pruned),
                **{f"commands: {name}": count for name, count in self.performed.items()},
            }
        )

    @contextmanager
    def _installed(self):
        scenario = self.scenario
        hand_off = self.platform.hand_off if scenario.has_hand_off else None
        # The collector runs finalizers at moments that the seed does not choose.
        gc.disable()
        logging.disable()
        with virtual(self.scheduler, self.chance) as patches:
            try:
                self.services.install(patches)
                patches.replace(load_settings, lambda *_: scenario.settings)
                patches.replace(open_hand_off, lambda _: hand_off)
                for constant, value in scenario.constants.items():
                    patches.tune(constant, value)
                yield patches
            finally:
                self.scheduler.close()
                self.services.database.close()
                warm_applier.cache_clear()
                logging.disable(logging.NOTSET)
                gc.enable()
