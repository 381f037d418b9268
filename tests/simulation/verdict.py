"""Holds the targets against SQLite. It reads the fakes directly, with none of trailfold's code."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from math import inf

from tests.simulation.fakes.search import decode
from tests.simulation.rebuilding import left_behind
from tests.simulation.services import CHUNKS, STATE
from tests.simulation.source import AUDIT_TABLE
from trailfold.local.shop_view import VIEW, VIEW_QUERY

WRONG_ROWS = "wrong rows"

_ADDED = ("_trail", "search")


def unfinished(world):
    """What the state bucket and the side index say is still owed."""
    objects, indexes = world.services.objects, world.services.search.indexes
    receipts = [location for location, *_ in objects.page(f"{STATE}/receipts/")]
    yield from (f"{location} is in doubt" for location in receipts if _is_owed(location, objects))
    receipts = [location for location in receipts if "_intent_" not in location]
    for location, *_ in objects.page(f"{CHUNKS}/"):
        name = location.rpartition("/")[2]
        if not _cover_all([receipt for receipt in receipts if f"_{name}_" in receipt]):
            yield f"{location} has no receipt"
    for location, *_ in objects.page(f"{STATE}/pending/"):
        yield f"{location} awaits a merge"
    yield from left_behind(world.services.search)
    side = indexes.get(".trailfold-views")
    for document in side.documents.values() if side else ():
        if "kind" in document.source or document.source["refill_at"]:
            yield f"the view is owed {document.text.decode()}"


def _is_owed(location, objects):
    """An intent, until its chunk has had a receipt since it was due. A call that dies after that
    receipt leaves it behind."""
    folder, _, name = location.rpartition("/")
    if "_intent_" not in name:
        return False
    due = int(name.split("_")[2])
    return all(written < due or "_intent_" in at for at, _, written in objects.page(f"{folder}/"))


def _cover_all(receipts):
    """A call can die before it has replaced the receipts of a chunk's spans by one."""
    reached = 0
    spans = (re.search(r"/(\d+)-(\d+|end)_", receipt).groups() for receipt in receipts)
    for start, end in sorted((int(a), inf if b == "end" else int(b)) for a, b in spans):
        reached = max(reached, end) if start <= reached else reached
    return reached == inf


def differences(world):
    scenario, source, services = world.scenario, world.source, world.services
    letters = [decode(stored.data) for _, stored, _ in services.objects.page(f"{STATE}/dead-")]
    world.letters = len(letters)
    yield from (f"needless letter: {each}" for each in letters if not _is_due(each, world))

    wanted = {name: source.shop.rows(name) for name in source.tables}
    if scenario.audited:
        wanted[AUDIT_TABLE] = source.audit_entries()
    readers = {"opensearch": _in_search} if scenario.has_search else {}
    readers |= {"warehouse": _in_warehouse} if scenario.has_warehouse else {}
    for target, read in readers.items():
        for table, rows in wanted.items():
            key = _key(table, source)
            own = [each for each in letters if (each["target"], each["table"]) == (target, table)]
            excused = {_key_of(letter["row"]["values"], key) for letter in own}
            found, due = (
                _bag(row for row in side if _key_of(row, key) not in excused)
                for side in (read(services, table), rows)
            )
            if found != due:
                yield _wrong(f"{table} in {target}", found, due)
    if scenario.has_view:
        yield from _view_differences(world, letters)


def _view_differences(world, letters):
    source, services = world.source, world.services
    # A row that is held back is missing from its document too.
    if any(letter["target"] == "opensearch" for letter in letters):
        wanted = _join({name: _in_search(services, name) for name in source.tables}, source.tables)
    else:
        wanted = source.shop.documents(VIEW_QUERY)
    excused = {letter["key"] for letter in letters if letter["target"] == "view"}
    found, due = (
        Counter(json.dumps(pair, sort_keys=True) for pair in side.items() if pair[0] not in excused)
        for side in (_documents(services, VIEW), wanted)
    )
    if found != due:
        yield _wrong("the view", found, due)


def _is_due(letter, world):
    table = letter["table"]
    if letter["target"] in ("opensearch", "view") and "413" in letter["reason"]:
        return (_index(table), letter["key"]) in world.services.too_large
    values = letter["row"] and letter["row"]["values"]
    return values and (table, _key_of(values, _key(table, world.source))) in world.source.planted


def _wrong(where, found, due):
    return f"{WRONG_ROWS}: {where} has {sorted(found - due)} and lacks {sorted(due - found)}"


def _key(table, source):
    return ("position", "optype") if table == AUDIT_TABLE else source.tables[table].key


def _key_of(row, key):
    values = {column.lower(): value for column, value in row.items()}
    return tuple(values.get(column.lower()) for column in key)


def _bag(rows):
    """A missing column and NULL read alike, and so do 1.5 and 1.50. But 1, "1" and true do not."""

    def spelt(value):
        return repr(value) if isinstance(value, str | bool) else f"{value:.20f}".rstrip("0")

    return Counter(
        " ".join(sorted(f"{c.lower()}={spelt(v)}" for c, v in row.items() if _counts(c, v)))
        for row in rows
    )


def _counts(column, value):
    return value is not None and column != "change_id"


def _index(table):
    return table.lower().replace(".", "_")


def _documents(services, name):
    indexes = [i for i in services.search.indexes.values() if name in (i.name, *i.aliases)]
    return {
        id_: {field: value for field, value in document.source.items() if field not in _ADDED}
        for index in indexes
        for id_, document in index.documents.items()
    }


def _in_search(services, table):
    return list(_documents(services, _index(table)).values())


def _in_warehouse(services, table):
    name = f"`{table.lower()}`"
    return services.database.rows(name) if name in services.database.types else []


def _join(rows, tables):
    with closing(sqlite3.connect(":memory:")) as database:
        for name, table in tables.items():
            columns = [column for column, kind in table.columns.items() if kind != "money"]
            database.execute(f'CREATE TABLE "{name}" ({", ".join(columns)})')
            database.executemany(
                f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(columns))})',
                ([row.get(column) for column in columns] for row in rows[name]),
            )
        return {str(id_): json.loads(text) for id_, text in database.execute(VIEW_QUERY)}
