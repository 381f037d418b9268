"""The whole pipeline on one machine, against a source whose right answer is known."""

import random
import tomllib
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from trailfold.changes.types import EXACT_NUMBERS, Kind
from trailfold.changes.values import Image, Value
from trailfold.config.load import validated
from trailfold.config.search import SearchSettings
from trailfold.config.settings import Settings
from trailfold.config.warehouse import WarehouseSettings
from trailfold.local.file_writer import shop_chunks
from trailfold.local.opensearch import VERSION, running_opensearch
from trailfold.local.sail import SailEngine
from trailfold.local.shop import TABLES, Shop
from trailfold.local.shop_view import VIEW, VIEW_QUERY, VIEW_SETTINGS
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.job import Terms
from trailfold.pipeline.merge import merge_tick
from trailfold.pipeline.state import open_state
from trailfold.pipeline.worker import work_on_views
from trailfold.search.client import Client
from trailfold.search.names import TRAIL_FIELD, index_name
from trailfold.storage.folder import FolderStorage
from trailfold.warehouse.engines.base import Engine, Setting
from trailfold.warehouse.reading import read_table
from trailfold.warehouse.sql.dialect import SqlType

_SEED = 4
_CHANGES = 12_000
_WORKERS = 4
_TICKS = 3
_CALL_SECONDS = 300
_SHOWN_ROWS = 5
_MAX_HITS = 10_000


def run_demo() -> bool:
    """Whether both targets and the view ended equal to the source."""
    shop = Shop(_SEED, ids=1500)
    shop.trade(_CHANGES, truncates=2)
    ops = Counter(record["op_type"] for record in shop.log)
    print(
        f"A generated shop made {ops['I']:,} inserts, {ops['U']:,} updates, {ops['D']:,} deletes "
        f"and {ops['T']} truncates."
    )
    print(f"Starting OpenSearch {VERSION} (the first run downloads it)...", flush=True)
    with running_opensearch() as url, TemporaryDirectory(prefix="trailfold-") as scratch:
        warehouse = Path(scratch, "warehouse")
        settings = Settings(
            state=f"{scratch}/state",
            opensearch=SearchSettings(url=url),
            warehouse=WarehouseSettings(path=str(warehouse)),
            views=validated(tomllib.loads(VIEW_SETTINGS), "the demo").views,
        )
        errors = _deliver(shop, FolderStorage(Path(scratch, "bucket")), settings)
        for error in errors:
            print(error)

        client = Client(settings.opensearch)
        client.request("POST", "/shop_*/_refresh")
        query = {"match": {"ITEM": "kettle"}}, {"range": {"TOTAL": {"gte": 1900}}}
        hits = _search(client, "SHOP.ORDERS", {"bool": {"must": query}})
        _show("Search shop_orders for a kettle that cost 1,900 or more", hits, "SHOP.ORDERS")

        setting = Setting(settings.warehouse, open_state(settings), None)
        with closing(SailEngine(setting, warehouse)) as engine:
            tables = {name: _table(engine, name) for name in TABLES}
        _show("The Delta table shop.customers", tables["SHOP.CUSTOMERS"], "SHOP.CUSTOMERS")

        indexes = {name: _search(client, name, {"match_all": {}}) for name in TABLES}
        client.request("POST", f"/{VIEW}/_refresh")
        _show_customers(client)
        print()
        verdicts = [
            _verdict("OpenSearch", indexes, shop),
            _view_verdict(client, shop),
            _verdict("Delta", tables, shop),
        ]
    print("Stopped OpenSearch and removed the demo's files.")
    return all(verdicts) and not errors


def _deliver(shop: Shop, bucket: FolderStorage, settings: Settings) -> list[str]:
    chunks = shop_chunks(shop.log, cuts=23, seed=_SEED)
    chance = random.Random(_SEED)
    events = [*chunks, *chance.sample(list(chunks), len(chunks) // 3)]
    chance.shuffle(events)
    print(
        f"Dropping {len(chunks)} JSON and Avro chunks, shuffled, {len(events) - len(chunks)} twice:"
    )
    applier = Applier(settings)

    def on_upload(name: str) -> list[str]:
        bucket.write(name, chunks[name])
        terms = Terms(deadline=Deadline(_CALL_SECONDS))
        return applier.apply([Chunk(bucket, name)], terms).errors()

    errors = []
    for tick in range(_TICKS):
        uploads = events[tick::_TICKS]
        with ThreadPoolExecutor(_WORKERS) as pool:
            errors += [error for failed in pool.map(on_upload, uploads) for error in failed]
        errors += work_on_views(applier, Deadline(_CALL_SECONDS), None).errors()
        report = merge_tick(settings)
        errors += report.errors
        print(
            f"  apply ran {len(uploads)} times, {_WORKERS} at once; "
            f"merge changed {len(report.merged)} tables",
            flush=True,
        )
    return errors


def _search(client: Client, table: str, query: object) -> list[Image]:
    body = {"query": query, "size": _MAX_HITS}
    hits = client.request("POST", f"/{index_name(table)}/_search", body)["hits"]["hits"]
    return [{c: v for c, v in hit["_source"].items() if c != TRAIL_FIELD} for hit in hits]


def _table(engine: Engine, table: str) -> list[Image]:
    if (found := read_table(engine, table)) is None:
        return []
    return [{c: _value(text, found.types[c]) for c, text in row.items()} for row in found.rows]


def _value(text: str | None, sql_type: SqlType | None) -> Value:
    if text is None or sql_type is None:
        return None
    if sql_type.type.kind is Kind.BOOLEAN:
        return text == "true"
    return Decimal(text) if sql_type.type.kind in EXACT_NUMBERS else text


def _show(title: str, rows: list[Image], table: str) -> None:
    columns = list(TABLES[table].columns)
    first = sorted(rows, key=lambda row: row["ID"])[:_SHOWN_ROWS]
    lines = [columns, *(["NULL" if r[c] is None else str(r[c]) for c in columns] for r in first)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    print(f"\n{title} ({len(first)} of {len(rows):,} rows):")
    for line in lines:
        print("  " + "  ".join(map(str.ljust, line, widths)).rstrip())


def _verdict(target: str, found: dict[str, list[Image]], shop: Shop) -> bool:
    differing = [name for name in TABLES if _bag(found[name]) != _bag(shop.rows(name))]
    if differing:
        print(f"{target} DIFFERS from the source in {', '.join(differing)}.")
    else:
        rows = sum(map(len, found.values()))
        print(f"{target} equals the source: {rows:,} rows in {len(TABLES)} tables.")
    return not differing


def _show_customers(client: Client) -> None:
    words = "farah lamp rug"
    found = _search(client, VIEW, {"match": {"search": {"query": words, "operator": "and"}}})
    first = sorted(found, key=lambda document: document["ID"])[:_SHOWN_ROWS]
    print(f'\nSearch the view {VIEW} for "{words}" ({len(first)} of {len(found):,} documents):')
    for document in first:
        items = (f"{o['ITEM']} ({o['ID']})" for o in document["orders"] if o["ITEM"])
        cart = ", ".join(f"{line['ITEM']}" for line in document["cart"]) or "nothing"
        print(
            f"  {document['NAME']} ({document['ID']}) ordered {', '.join(items) or 'nothing'}, "
            f"and has {cart} in the cart"
        )


def _view_verdict(client: Client, shop: Shop) -> bool:
    found = {
        str(document["ID"]): {name: value for name, value in document.items() if name != "search"}
        for document in _search(client, VIEW, {"match_all": {}})
    }
    if found != shop.documents(VIEW_QUERY):
        print("The view DIFFERS from a SQL join of the source.")
        return False
    print(f"The view equals the source, joined in SQL: {len(found):,} documents.")
    return True


def _bag(rows: Iterable[Image]) -> Counter[frozenset[tuple[str, object]]]:
    return Counter(frozenset(row.items()) for row in rows)
