"""The guarantee at length: both targets must end as the source while workers and the node die.

No event is ever retried, so only receipts and the sweep can make good a call that is lost.
"""

import json
import random
import sys
import time
from argparse import ArgumentParser
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from deltalake import DeltaTable
from opensearchpy import JSONSerializer, OpenSearch, helpers
from pyarrow import parquet

from benchmarks.mortal import Doom, Ended, Job, Worker
from trailfold.changes.values import Image
from trailfold.config.functions import SweepSettings
from trailfold.config.search import SearchSettings
from trailfold.config.settings import Settings
from trailfold.config.warehouse import WarehouseSettings
from trailfold.local.file_writer import shop_chunks
from trailfold.local.opensearch import Node, running_node
from trailfold.local.shop import TABLES, Shop
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import Errand
from trailfold.pipeline.garbage import collect_seldom
from trailfold.pipeline.merge import merge_tick
from trailfold.pipeline.state import open_state
from trailfold.pipeline.sweep import Sweep
from trailfold.storage.folder import FolderStorage
from trailfold.storage.layout import DEAD_LETTERS

_WORKERS = 4
_NODE_KILLS = 3
_CUTS = 200
_FEWEST_CHANGES = 10_000
_DROPPED, _REPEATED, _DOOMED = 0.1, 0.3, 0.3
_TICK_SECONDS = 3
# Longer than the sweep waits for an errand that was lost.
_SETTLE_SECONDS = 1800


class Ordeal:
    """Plays the platform, and kills. The seed fixes the input, and the scheduler the rest."""

    def __init__(self, settings: Settings, node: Node, workers: list[Worker], seed: int) -> None:
        self.counts: Counter[str] = Counter()
        self._settings = settings
        self._node = node
        self._workers = workers
        self._chance = random.Random(seed)
        self._queue: deque[Job] = deque()
        self._next_tick = 0.0
        self._is_deadly = True

    def deliver(self, chunks: dict[str, bytes], bucket: FolderStorage) -> None:
        chance, uploaded = self._chance, set()
        events = [*chunks, *(name for name in chunks if chance.random() < _REPEATED)]
        chance.shuffle(events)
        self.counts["repeated events"] = len(events) - len(chunks)
        for number, name in enumerate(events):
            if name not in uploaded:
                uploaded.add(name)
                bucket.write(name, chunks[name])
            if chance.random() < _DROPPED:
                self.counts["dropped events"] += 1
                continue
            [entry] = bucket.entries(name)
            self._queue.append(Errand.of([Chunk(bucket, name, etag=entry.etag)]))
            while self._queue:
                self._step(node_kills=number * (_NODE_KILLS + 1) // len(events))

    def settle(self) -> bool:
        """Whether the sweep comes to find nothing lacking."""
        self._is_deadly = False
        ends = time.monotonic() + _SETTLE_SECONDS
        while time.monotonic() < ends:
            while self._queue or any(worker.job for worker in self._workers):
                self._step(_NODE_KILLS)
            if self._sweep():
                return True
            time.sleep(1)
        return False

    def _step(self, node_kills: int) -> None:
        """`node_kills` is how many are due by now."""
        if self.counts["node kills"] < node_kills and any(w.is_writing() for w in self._workers):
            self._node.kill()
            self.counts["node kills"] += 1
            print("Killed the node under load. Starting it again...", flush=True)
            self._node.start()
            self._queue.append("merge")
        for worker in self._workers:
            self._tend(worker)
        if time.monotonic() >= self._next_tick:
            self._sweep()
        time.sleep(0.005)

    def _tend(self, worker: Worker) -> None:
        for message in worker.messages():
            if not isinstance(message, Ended):
                self._queue.append(message)
            elif message.errors:
                self.counts["failed calls"] += 1
                print(f"A call failed: {message.errors[0]}", flush=True)
        if worker.is_due_to_die():
            worker.kill()
            self.counts["worker kills"] += 1
            self.counts["worker kills with a bulk request open"] += worker.is_writing()
            self._queue.extend(worker.replace())
        if worker.job is None and self._queue:
            chance = self._chance
            doom = Doom(chance.randint(1, 8), chance.uniform(0, 0.05))
            is_doomed = self._is_deadly and chance.random() < _DOOMED
            worker.give(self._queue.popleft(), doom if is_doomed else Doom())

    def _sweep(self) -> bool:
        """Whether every chunk has its receipt."""
        report = Sweep(Applier(self._settings), Deadline(), self._queue.append).run()
        self._next_tick = time.monotonic() + _TICK_SECONDS
        self.counts["chunks sent by the sweep"] += report.sent
        return not (report.waiting or report.failing or report.errors)


class _EveryDigit(JSONSerializer):
    def loads(self, text: str) -> Any:
        return json.loads(text, parse_float=Decimal)


def _source(changes: int, seed: int) -> Shop:
    shop = Shop(seed, ids=changes // 10)
    # None comes late, so that many rows are left to compare.
    shop.trade(changes // 2, truncates=3)
    shop.trade(changes - len(shop.log), truncates=0)
    return shop


def _documents(url: str, table: str) -> Iterable[Image]:
    client = OpenSearch(url, timeout=120, serializer=_EveryDigit())
    client.indices.refresh(index=(index := table.lower().replace(".", "_")))
    for hit in helpers.scan(client, index=index, size=5000):
        yield {column: value for column, value in hit["_source"].items() if column != "_trail"}


def _table_rows(warehouse: Path, table: str) -> Iterable[Image]:
    # Plain files, since delta-rs's own reader can crash the interpreter at exit.
    folder = warehouse.joinpath(*table.lower().split("."))
    nulls = dict.fromkeys(TABLES[table].columns)
    for uri in DeltaTable(folder).file_uris():
        for row in parquet.ParquetFile(folder / uri.rpartition("/")[2]).read().to_pylist():
            yield nulls | row


def _differences(target: str, found: Iterable[Image], wanted: list[Image]) -> list[str]:
    surplus = Counter(frozenset(row.items()) for row in found)
    surplus.subtract(frozenset(row.items()) for row in wanted)
    extra, missing = (+surplus).total(), (-surplus).total()
    return [f"{target} has {extra:,} wrong rows and lacks {missing:,}"] if extra or missing else []


def _compare(shop: Shop, settings: Settings, url: str, counts: Counter[str]) -> list[str]:
    faults, warehouse = [], Path(str(settings.warehouse.path))
    for table in TABLES:
        rows = shop.rows(table)
        counts["rows compared in each target"] += len(rows)
        faults += _differences(f"the index of {table}", _documents(url, table), rows)
        faults += _differences(f"the Delta table of {table}", _table_rows(warehouse, table), rows)
    counts["dead letters"] = letters = sum(1 for _ in open_state(settings).entries(DEAD_LETTERS))
    return faults + ["there are dead letters"] * bool(letters)


def endure(changes: int, seed: int, *, withholds: bool) -> list[str]:
    """Gives what is wrong at the end."""
    shop = _source(changes, seed)
    chunks = shop_chunks(shop.log, _CUTS, seed)
    counts = Counter({"changes": len(shop.log), "chunks": len(chunks)})
    shop.log.clear()
    if withholds:
        chunks.popitem()
    with ExitStack() as stack:
        root = stack.enter_context(TemporaryDirectory(prefix="trailfold-"))
        node = stack.enter_context(running_node("-Xms2g -Xmx2g"))
        settings = Settings(
            state=f"{root}/state",
            opensearch=SearchSettings(url=node.url),
            warehouse=WarehouseSettings(path=f"{root}/warehouse"),
            sweep=SweepSettings(paths=(f"{root}/bucket",), grace_seconds=10, retry_seconds=2),
        )
        workers = [Worker(settings) for _ in range(_WORKERS)]
        for worker in workers:
            stack.callback(worker.kill)
        ordeal = Ordeal(settings, node, workers, seed)
        ordeal.deliver(chunks, FolderStorage(Path(root, "bucket")))
        faults = [] if ordeal.settle() else ["some chunks never got their receipts"]
        faults += merge_tick(settings).errors
        counts.update(ordeal.counts)
        faults += _compare(shop, settings, node.url, counts)
    if counts["node kills"] < _NODE_KILLS or not counts["worker kills"]:
        faults.append("too little was killed to show anything")
    for name, count in counts.items():
        print(f"{count:>12,}  {name}")
    return faults


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--withhold", action="store_true", help="lose the last chunk, and so fail")
    arguments = parser.parse_args()
    if arguments.changes < _FEWEST_CHANGES:
        parser.error(f"--changes must be at least {_FEWEST_CHANGES}")
    collect_seldom()
    began = time.monotonic()
    faults = endure(arguments.changes, arguments.seed, withholds=arguments.withhold)
    print(f"{time.monotonic() - began:>12,.0f}  seconds")
    print("\n".join(f"FAILED: {fault}." for fault in faults) or "Both targets equal the source.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
