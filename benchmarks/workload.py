"""The order workload: each order is inserted and gets three partial updates, and 5% are deleted."""

import random
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from trailfold.local.file_writer import avro_op_chunk, json_chunk

TABLE = "BENCH.ORDERS"
INDEX = "bench_orders"
CHUNK_CHANGES = 25_000

# Each step makes about four changes, which puts an order's changes about 3,000 apart.
_STEPS_APART = 740
_DELETE_ONE_IN = 20
_START = datetime(2025, 1, 1)
_WORDS = [
    "leave",
    "at",
    "front",
    "door",
    "call",
    "before",
    "delivery",
    "fragile",
    "gift",
    "wrap",
    "side",
    "gate",
    "ring",
    "twice",
]
_CITIES = ["Lisbon", "Nairobi", "New York", "Osaka", "Porto Alegre", "Perth", "Leeds", "Pune"]
AVRO_TYPES: dict[str, object] = {
    **dict.fromkeys(["ORDER_ID", "CUSTOMER_ID", "QUANTITY"], "long"),
    "AMOUNT": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
    **dict.fromkeys(["STATUS", "CURRENCY", "SKU", "CITY", "NOTE", "TRACKING"], "string"),
    **dict.fromkeys(["CREATED_AT", "UPDATED_AT"], "string"),
}
FORMATS: dict[str, Callable[[list[dict[str, Any]]], bytes]] = {
    "json": json_chunk,
    "avro": lambda records: avro_op_chunk(records, AVRO_TYPES),
}


def write_chunks(
    folder: Path, orders: int, format_: str = "json", chunk_changes: int = CHUNK_CHANGES
) -> int:
    """Gives the number of changes."""
    folder.mkdir(parents=True)
    log, written = records(orders), 0
    while chunk := list(islice(log, chunk_changes)):
        (folder / f"{TABLE}_{written:09}.{format_}").write_bytes(FORMATS[format_](chunk))
        written += len(chunk)
    return written


def final_rows(orders: int) -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for record in records(orders):
        if record["op_type"] == "D":
            del rows[str(record["before"]["ORDER_ID"])]
        else:
            rows.setdefault(str(record["after"]["ORDER_ID"]), {}).update(record["after"])
    return rows


def records(orders: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(1)
    pos = 0
    for step in range(orders + 4 * _STEPS_APART):
        now = (_START + timedelta(microseconds=step * 251_003)).isoformat(" ", "microseconds")
        for stage in range(5):
            order = step - stage * _STEPS_APART
            if 0 <= order < orders and (stage < 4 or order % _DELETE_ONE_IN == 0):
                pos += 311
                image = {"ORDER_ID": 1_000_000 + order, **_columns(stage, now, chance)}
                yield {
                    "table": TABLE,
                    "op_type": "IUUUD"[stage],
                    "op_ts": now,
                    "current_ts": now.replace(" ", "T"),
                    "pos": f"{7:010}{pos:010}",
                    "primary_keys": ["ORDER_ID"],
                    "before" if stage == 4 else "after": image,
                }


def _columns(stage: int, now: str, chance: random.Random) -> dict[str, object]:
    if stage == 0:
        return {
            "CUSTOMER_ID": chance.randrange(50_000),
            "STATUS": "NEW",
            "AMOUNT": Decimal(chance.randrange(100, 200_000)).scaleb(-2),
            "CURRENCY": chance.choice(["EUR", "USD", "JPY"]),
            "QUANTITY": chance.randint(1, 9),
            "SKU": f"SKU-{chance.randrange(20_000):05}",
            "CITY": chance.choice(_CITIES),
            "NOTE": " ".join(chance.sample(_WORDS, 5)),
            "TRACKING": None,
            "CREATED_AT": now,
            "UPDATED_AT": now,
        }
    if stage == 2:
        return {
            "STATUS": "SHIPPED",
            "TRACKING": f"1Z{chance.getrandbits(48):012X}",
            "UPDATED_AT": now,
        }
    return {} if stage == 4 else {"STATUS": "PAID" if stage == 1 else "DONE", "UPDATED_AT": now}
