"""Any order, any repetition, many at once, dying anywhere: each view equals a join in SQLite."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from threading import Lock

import pytest

from trailfold.local.shop import Shop, ShopTable
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import VIEWS_ERRAND
from trailfold.pipeline.worker import work_on
from trailfold.search.nodes import Nodes

TABLES = {
    "OWNERS": ShopTable(("ID",), {"ID": "integer", "NAME": "name", "CITY": "city", "AT": "time"}),
    "PETS": ShopTable(
        ("ID",), {"ID": "integer", "OWNER": "integer", "KIND": "integer", "NAME": "name"}
    ),
    "KINDS": ShopTable(("ID",), {"ID": "integer", "NAME": "name"}),
    "VISITS": ShopTable(
        ("PET", "ITEM"), {"PET": "integer", "ITEM": "item", "CITY": "city", "AT": "time"}
    ),
    "PRICES": ShopTable(("ITEM", "CITY"), {"ITEM": "item", "CITY": "city", "CENTS": "integer"}),
}

VIEWS = {
    "owners": """
table = "S.OWNERS"
columns = ["ID", "NAME"]
[children.pets]
table = "S.PETS"
on.OWNER = "ID"
columns = ["ID", "NAME"]
order_by = ["NAME desc"]
nested = true
lookups.kind = { table = "S.KINDS", on.ID = "KIND", columns = [], rename.NAME = "label" }
[children.pets.children.visits]
table = "S.VISITS"
on.PET = "ID"
columns = ["ITEM", "AT"]
lookups.price = { table = "S.PRICES", on = { ITEM = "ITEM", CITY = "CITY" }, columns = ["CENTS"] }
""",
    "scattered": """
table = "S.OWNERS"
columns = ["ID", "NAME", "CITY"]
index_column = "CITY"
routing = "NAME"
settings.number_of_shards = 2
children.namesakes = { table = "S.PETS", on.NAME = "NAME", columns = ["ID"] }
""",
}

QUERIES = {
    "owners": """
    SELECT ID, json_object('ID', ID, 'NAME', NAME, 'pets', (
        SELECT json_group_array(json_object(
            'ID', pet.ID, 'NAME', pet.NAME,
            'kind', json((SELECT json_object('label', NAME) FROM KINDS WHERE ID = pet.KIND)),
            'visits', (
                SELECT json_group_array(json_object('ITEM', ITEM, 'AT', AT, 'price', json((
                    SELECT json_object('CENTS', CENTS) FROM PRICES
                    WHERE ITEM = visit.ITEM AND CITY = visit.CITY
                )))) FROM (SELECT * FROM VISITS WHERE PET = pet.ID ORDER BY ITEM) AS visit
            )
        )) FROM (SELECT * FROM PETS WHERE OWNER = owner.ID ORDER BY NAME DESC NULLS LAST, ID) AS pet
    )) FROM OWNERS AS owner
    """,
    "scattered": """
    SELECT ID, json_object('ID', ID, 'NAME', NAME, 'namesakes', (
        SELECT json_group_array(json_object('ID', ID))
        FROM (SELECT * FROM PETS WHERE NAME = owner.NAME ORDER BY ID)
    )) FROM OWNERS AS owner
    """,
}


class Killed(BaseException):
    """Passes every handler, and the call's later requests fail too."""


class Reaper:
    """Kills a call at one of its requests, before or after the server has run it."""

    def __init__(self, monkeypatch):
        self.kills = 0
        self._fates = {}
        self._lock = Lock()
        send = Nodes.send

        def send_unless_dead(nodes, *request):
            # A scan closes its scroll when it is collected, in whichever thread.
            if request[0] == "DELETE":
                return send(nodes, *request)
            with self._lock:
                left, lands = self._fates.get(nodes, (float("inf"), False))
                self._fates[nodes] = left - 1, lands
                self.kills += left == 0
            if left == 0 and lands:
                send(nodes, *request)
            if left <= 0:
                raise Killed
            return send(nodes, *request)

        monkeypatch.setattr(Nodes, "send", send_unless_dead)

    def doom(self, applier, requests, lands):
        self._fates[applier.views.client._nodes] = requests, lands


def cut(log, chance):
    edges = [0, *sorted(chance.sample(range(1, len(log)), 30)), len(log)]
    return [log[start:end] for start, end in pairwise(edges)]


@pytest.mark.parametrize(
    ("seed", "ids", "name"), [(1, 6, "owners"), (2, 25, "owners"), (3, 12, "scattered")]
)
def test_shuffled_repeated_concurrent_and_killed_calls_leave_the_view_equal_to_sqlite(
    search, view, workers, monkeypatch, seed, ids, name
):
    view.declare(VIEWS[name])
    shop = Shop(seed, ids, TABLES)
    shop.trade(400, truncates=2)
    shop.trade(200, truncates=0)
    log = [{**change, "table": f"{search.schema}.{change['table']}"} for change in shop.log]

    chance = random.Random(seed)
    first, second = (cut(log, chance) for _ in range(2))
    chunks = [search.upload(records) for records in first + chance.sample(second, len(second) // 4)]
    chunks += chance.sample(chunks, len(chunks) // 4)
    chance.shuffle(chunks)
    reaper = Reaper(monkeypatch)

    def deliver(chunk, fate):
        applier = Applier(search.settings)
        reaper.doom(applier, *fate)
        with suppress(Killed):
            assert not work_on([chunk], applier, Deadline(300), workers.queue.append).errors()
            return
        assert not workers.announce(chunk).errors()

    fates = [(chance.randrange(200), chance.random() < 0.5) for _ in chunks]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(deliver, chunks, fates))
    workers.wait(500)
    assert not workers.run(VIEWS_ERRAND).errors()

    expected = shop.documents(QUERIES[name])
    assert view.documents() == expected
    assert reaper.kills > 3
    assert sum(len(own) for d in expected.values() for own in d.values() if type(own) is list) > 2
    assert (view.notes(), search.letters()) == (0, [])
    if name == "scattered":
        places = {id_: (hit["_index"], hit["_routing"]) for id_, hit in view.hits().items()}
        assert places == {
            str(row["ID"]): (
                f"{view.name}-{city.lower().replace(' ', '_')}"
                if (city := row["CITY"])
                else view.name,
                row["NAME"] or str(row["ID"]),
            )
            for row in shop.rows("OWNERS")
        }
