"""What one seed chooses: the source, the settings, and which faults are how likely.

Each seed leaves some faults and features out, so that the others go deep.
"""

import tomllib
from functools import cache

from tests.simulation.faults import spread
from tests.simulation.services import CHUNKS, DOUBT_SECONDS, STATE
from tests.simulation.source import AUDIT_TABLE, DECLARED
from trailfold.config.load import validated
from trailfold.local.shop import TABLES
from trailfold.local.shop_view import VIEW_SETTINGS

_HIGHEST_RATES = {
    "crash": 0.015,
    "lost reply": 0.02,
    "late request": 0.02,
    "pause": 0.05,
    "stall": 0.01,
    "outage": 0.003,
    "status": 0.04,
    "bulk item": 0.1,
}


class Scenario:
    def __init__(self, chance):
        def one_in(count):
            return chance.randrange(count) == 0

        self.has_search, self.has_warehouse = chance.choice(
            [(1, 1), (1, 0), (1, 0), (0, 1), (0, 1)]
        )
        self.has_view = self.has_search and one_in(3)
        count = len(TABLES) if self.has_view else chance.choice([1, 1, 1, 2, 3])
        self.tables = sorted(chance.sample(sorted(TABLES), count))
        self.audited = chance.choice(self.tables) if one_in(5) else None
        self.ids = chance.choice([3, 5, 8, 12])
        self.changes = chance.randint(20, 60)
        self.truncates = chance.choice([0, 0, 0, 1, 2])
        self.bad_values = chance.randint(1, 3) if one_in(5) else 0
        self.pieces = chance.randint(3, 7)

        self.upload_seconds = spread(chance, 0.3, 10 if self.has_search else 60)
        self.ticks = chance.randint(4, 14) if self.has_warehouse else chance.randint(1, 3)
        self.is_hurried = one_in(4)
        self.call_seconds = spread(chance, 0.3, 3) if self.is_hurried else chance.choice([60, 300])
        self.tick_seconds = chance.choice([5, 60, 300])
        self.has_hand_off = not one_in(5)
        self.actions = [name for name in ("apply", "replay_some", "pause") if one_in(10)]
        self.actions += ["repair"] * one_in(6) + ["settle_letters"] * self.bad_values
        self.is_pruned = self.has_warehouse and one_in(4)
        self.has_load = not (self.audited or self.bad_values or self.is_pruned) and one_in(5)
        self.actions += ["load_all"] * self.has_load
        self.rebuilds = chance.choice([1, 1, 2, 3]) if self.has_search and one_in(5) else 0
        if self.rebuilds:
            # So that an index has rows by the time that it is copied, and more are to come.
            self.upload_seconds = spread(chance, 5, 60)

        # Each call that fails is made again, which would mend what a race has left wrong.
        harshness = chance.choice([0.03, 0.03, 0.25, 1])
        self.event_fault_rate = 0.3 * harshness
        self.repeat_rate = chance.choice([0, 0.1, 0.4])
        self.rates = {
            kind: chance.uniform(0.2, 1) * rate * harshness
            for kind, rate in _HIGHEST_RATES.items()
            if not one_in(3)
        }
        self.rates["slow write"] = chance.choice([0.1, 0.5, 0.5])
        # Small chunks meet the paths that large ones take only if the product's sizes shrink too.
        self.constants = {"RUN_BYTES": 600} if self.is_hurried or one_in(5) else {}
        if one_in(4):
            self.constants |= {"_SLICE_ROWS": 2, "FIRST_READ": 2, "PIECE_DOCUMENTS": 2}
        if self.is_pruned:
            self.constants["_PRUNE_EVERY_SECONDS"] = chance.choice([0, 5, 3600])
        self.settings = validated(self._document(chance, one_in), "the simulation")

    def _document(self, chance, one_in):
        document = {
            "state": STATE,
            "tables": {},
            "functions": {"part_bytes": 1500} if one_in(6) else {},
            "sweep": {
                "paths": [CHUNKS],
                "calls": chance.choice([1, 4]),
                "max_listed": chance.choice([4, 5000, 5000]),
                "grace_seconds": chance.choice([0, 60]),
                "retry_seconds": chance.choice([5, 300]),
            },
        }
        if one_in(6):
            document["functions"]["late_seconds"] = 600
        if one_in(6):
            document["batch_changes"] = 5
        if self.has_search:
            document["opensearch"] = {"url": "http://127.0.0.1:9"}
            if one_in(5):
                document["opensearch"]["max_request_rows"] = 2
        if self.has_warehouse:
            document["warehouse"] = {
                "lease_seconds": chance.choice([10, 900]),
                "doubt_seconds": DOUBT_SECONDS,
                "keep_days": chance.choice([0, 1 / 86_400, 0.01]) if self.is_pruned else 14,
                "spark": {"url": "sc://127.0.0.1:9"},
                **({"max_batch_bytes": 2000} if one_in(4) else {}),
            }
        if self.has_view:
            document |= _view()
        if self.audited:
            document["tables"][AUDIT_TABLE] = {"mode": "audit", "audit_columns": _AUDIT_COLUMNS}
        for table, (column, kind) in DECLARED.items() if self.bad_values else ():
            document["tables"][table] = {"types": {column: kind}}
        for table in self.tables if self.has_load else ():
            document["tables"][table] = {"key": TABLES[table].key}
        return document

    def __str__(self):
        return ", ".join(f"{k}={v}" for k, v in vars(self).items() if k != "settings")


_AUDIT_COLUMNS = "${optype},${position}"


@cache
def _view():
    return tomllib.loads(VIEW_SETTINGS)
