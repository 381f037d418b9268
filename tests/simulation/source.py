"""The shop's log as chunks, and what the targets must hold in the end."""

import csv
import io
from itertools import pairwise

from trailfold.local.file_writer import avro_op_chunk, json_chunk, shop_types
from trailfold.local.shop import TABLES, Shop

AUDIT_TABLE = "SHOP.HISTORY"
UNSTORABLE = "n/a"
DECLARED = {"SHOP.CARTS": ("QUANTITY", "bigint"), "SHOP.ORDERS": ("TOTAL", "decimal(12,2)")}
"""The columns that may get an unstorable value. With no declared type they would become text."""

_SYNC_MARKER = b"the same marker."


class Source:
    def __init__(self, scenario, chance):
        self.tables = {name: TABLES[name] for name in scenario.tables}
        self.shop = Shop(chance.getrandbits(32), scenario.ids, self.tables)
        exported = chance.randint(5, scenario.changes - 5) if scenario.has_load else 0
        if exported:
            self.shop.trade(exported, 0)
            self.exported_at = self.shop.log[-1]["pos"]
            self.exports = {name: self._export(name) for name in self.tables}
        self.shop.trade(scenario.changes - exported, scenario.truncates)
        self._audited = scenario.audited
        self.planted = set()
        """The table and the key of each row that was given an unstorable value."""

        log = list(self.shop.log)
        spoilable = [n for n, record in enumerate(log) if _declared_column(record)]
        for number in chance.sample(spoilable, min(scenario.bad_values, len(spoilable))):
            log[number] = self._spoilt(log[number])
        edges = [0, *sorted(chance.sample(range(1, len(log)), scenario.pieces - 1)), len(log)]
        self.uploads = []
        """In the log's order. The chunks of one piece come together."""
        for number, (start, end) in enumerate(pairwise(edges)):
            if end <= exported and chance.randrange(2):
                continue
            # As after a restart, when GoldenGate goes back to its checkpoint.
            if chance.randrange(4) == 0:
                start = max(0, start - chance.randint(1, 10))
            records = [*log[start:end], *self._for_audit(self.shop.log[start:end])]
            records.sort(key=lambda record: record["pos"])
            is_avro = chance.randrange(4) == 0 and log[start:end] == self.shop.log[start:end]
            self.uploads.append(self._chunks(number, records, is_avro))

    def audit_entries(self):
        """A key change is a delete and an insert."""
        entries = []
        for record in self._for_audit(self.shop.log):
            before, after, op = record.get("before"), record.get("after"), record["op_type"]
            images = {"D": before, "I": after} if before and after else {op: before or after or {}}
            for op, image in images.items():
                entries.append({"optype": op, "position": record["pos"], **image})
        return entries

    def _export(self, name):
        writer = csv.DictWriter(text := io.StringIO(), self.tables[name].columns)
        writer.writeheader()
        writer.writerows(self.shop.rows(name))
        return text.getvalue().encode()

    def _for_audit(self, records):
        return [{**r, "table": AUDIT_TABLE} for r in records if r["table"] == self._audited]

    def _spoilt(self, record):
        table, after = record["table"], record["after"]
        self.planted.add((table, tuple(after[column] for column in self.tables[table].key)))
        return {**record, "after": {**after, _declared_column(record): UNSTORABLE}}

    def _chunks(self, number, records, is_avro):
        if not is_avro:
            return {f"SHOP_{number:04}.json": json_chunk(records)}
        return {
            f"{table}_{number:04}.avro": _avro_chunk(
                [record for record in records if record["table"] == table],
                shop_types(self._audited if table == AUDIT_TABLE else table),
            )
            for table in sorted({record["table"] for record in records})
        }


def _avro_chunk(records, types):
    """The writer picks the marker that ends each block at random, and the etag would follow it."""
    data = avro_op_chunk(records, types)
    return data.replace(data[-len(_SYNC_MARKER) :], _SYNC_MARKER)


def _declared_column(record):
    column, _ = DECLARED.get(record["table"], (None, None))
    return column if column in (record.get("after") or ()) else None
