"""The one way from a process to a service, and all that can go wrong on it."""

from collections import Counter
from math import exp, log

STATUSES = (409, 413, 429, 503)

LONGEST_STALL_SECONDS = 1500
# With the time that a call may overrun, this stays below the two minutes that a view's lease adds.
LONGEST_DELAY_SECONDS = 30


class RefusedError(Exception):
    """Nothing was done."""

    def __init__(self, status):
        self.status = status


class LostError(Exception):
    """The request was carried out, or will be."""


def spread(chance, low, high):
    """As likely in one order of magnitude as in another."""
    return exp(chance.uniform(log(low), log(high)))


class Faults:
    def __init__(self, scheduler, chance, rates, *, spares_the_stalled):
        """`rates` gives each kind's share of the requests."""
        self._scheduler = scheduler
        self._chance = chance
        self._rates = rates
        self._kinds = [kind for kind in rates if kind not in ("bulk item", "slow write")]
        self._weights = [rates[kind] for kind in self._kinds]
        self._total = sum(self._weights)
        self._spares_the_stalled = spares_the_stalled
        self._down_until = {}
        self.are_on = True
        self.counts = Counter()
        self.requests = 0
        self.trace = []
        self.surprises = []
        """Exceptions that neither the product nor a fake should raise."""

    def note(self, *what):
        self.trace.append((self._scheduler.now, self._scheduler.process.name, *what))

    def count(self, service, kind):
        self.counts[kind, service] += 1
        self.note("FAULT", kind)

    def may_strike(self):
        return self.are_on and not self._scheduler.process.is_spared

    def happens(self, service, kind, rate):
        if has_happened := self.may_strike() and self._chance.random() < rate:
            self.count(service, kind)
        return has_happened

    def item_status(self, statuses):
        """For one item of a bulk request: the status that it fails with, if it does."""
        if self.may_strike() and self._chance.random() < self._rates.get("bulk item", 0):
            self.count("search", f"{(status := self._chance.choice(statuses))} for an item")
            return status
        return None

    def hold_up(self, service):
        """Before a write of rows, so that others get between it and the read that it rests on."""
        if self.happens(service, "slow write", self._rates.get("slow write", 0)):
            self._scheduler.sleep(spread(self._chance, 0.3, LONGEST_DELAY_SECONDS / 2))

    def through(self, service, what, effect, *, late_by=LONGEST_DELAY_SECONDS, exposure=1):
        """Gives the effect's result. A request that is given up on may run `late_by` seconds on."""
        scheduler, chance = self._scheduler, self._chance
        scheduler.sleep(0.002 + 0.05 * chance.random() ** 3)
        self.requests += 1
        if not self.may_strike():
            return self._run(service, what, effect)
        if self._down_until.get(service, 0) > scheduler.now:
            self.note(service, *what, "meets the outage")
            raise RefusedError(503)
        if chance.random() >= self._total * exposure:
            return self._run(service, what, effect)

        [kind] = chance.choices(self._kinds, self._weights)
        self.note(service, *what, "is next")
        if kind == "status":
            self.count(service, str(status := chance.choice(STATUSES)))
            raise RefusedError(status)
        if kind == "outage":
            self.count(service, kind)
            self._down_until[service] = scheduler.now + spread(chance, 1, 60)
            raise RefusedError(503)
        if kind == "late request" and late_by:
            self.count(service, kind)
            delay = spread(chance, late_by / 1000, late_by)
            scheduler.later(delay, lambda: self._run_late(service, what, effect))
            if chance.randrange(3) == 0:
                self._befall(service, "crash", "during")
            raise LostError
        if kind in ("lost reply", "late request"):
            self._run(service, what, effect)
            self.count(service, "lost reply")
            raise LostError
        if chance.randrange(2):
            self._befall(service, kind, "before")
            return self._run(service, what, effect)
        result = self._run(service, what, effect)
        self._befall(service, kind, "after")
        return result

    def _befall(self, service, kind, when):
        scheduler = self._scheduler
        self.count(service, f"{kind} {when}")
        if kind == "crash":
            scheduler.kill(scheduler.process)
        elif kind == "pause":
            scheduler.sleep(spread(self._chance, 0.2, LONGEST_DELAY_SECONDS))
        else:
            scheduler.process.is_frozen = True
            scheduler.process.is_spared = self._spares_the_stalled
            scheduler.sleep(spread(self._chance, 100, LONGEST_STALL_SECONDS))

    def _run(self, service, what, effect):
        self.note(service, *what)
        try:
            return effect()
        except NotImplementedError as error:
            # The product may never look at the thread in which this is raised.
            self.surprises.append(f"{service}: {error!r}")
            raise

    def _run_late(self, service, what, effect):
        try:
            self._run(service, (*what, "at last"), effect)
        except Exception as error:
            self.note("nobody hears of", type(error).__name__)
