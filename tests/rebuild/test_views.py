"""A view is rebuilt, and a view outlives the rebuild of its tables."""

import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from urllib.error import HTTPError

import pytest

from tests.support.rebuilding import EVERY_REQUEST, SWAP, Run, indexes, polling
from tests.support.records import delete, insert, update
from tests.support.views import SiteView
from tests.views.test_promise_of_views import QUERIES, TABLES, VIEWS, cut
from trailfold.doctor.views import check_view
from trailfold.errors import TableError
from trailfold.local.shop import Shop
from trailfold.pipeline.errands import VIEWS_ERRAND
from trailfold.search.client import Client
from trailfold.search.rebuild.generations import OvertakenError
from trailfold.search.views.shape import declared_views

OWNERS = 'table = "S.OWNERS"\n'
SHARED = OWNERS + 'write = "merge"\nindex_column = "CITY"\nrouting = "NAME"\n'


@pytest.fixture
def view(search):
    return SiteView(search)


def faults(search):
    [view] = declared_views(search.settings)
    findings = check_view(Client(search.settings.opensearch), view, [])
    return [finding.text for finding in findings if finding.is_fault]


def test_a_type_an_analyser_and_the_shards_change_as_the_error_and_the_doctor_advise(search, view):
    view.declare(OWNERS)
    view.apply(OWNERS=[insert(1, 1, NAME="Zoë", AGE=3), insert(2, 2, NAME="Bo")])
    view.declare(
        OWNERS + "settings.number_of_shards = 2\n"
        'settings.analysis.analyzer.plain = { tokenizer = "standard", filter = ["asciifolding"] }\n'
        'mappings.properties = { AGE.type = "short", NAME = { type = "text", analyzer = "plain" } }'
    )
    [error] = search.try_apply(view.chunk(OWNERS=[delete(3, 2)])).errors()
    [finding] = faults(search)
    assert all(f"un `trailfold rebuild {view.name}`" in text for text in (error, finding))
    assert "type for AGE" in finding

    outcome = Run(search, view.name).finish()
    assert {"AGE: double becomes short", "index.number_of_shards: 1 becomes 2"} < {*outcome.changes}
    assert view.found({"match": {"NAME": "Zoe"}}) == view.found(None) == ["1"]
    view.apply(OWNERS=[update(4, 1, AGE=4)])
    assert view.documents() == {"1": {"ID": 1, "NAME": "Zoë", "AGE": 4}}
    assert (faults(search), view.notes(), indexes(search, view.name)) == ([], 0, [outcome.name])


def test_at_the_swap_readers_get_what_workers_wrote_during_the_rebuild(search, view):
    view.declare(OWNERS)
    view.apply(OWNERS=[insert(1, 1, NAME="a"), insert(2, 2, NAME="b")])
    run = Run(search, view.name)
    changes = [delete(3, 1), update(4, 2, NAME="c"), insert(5, 3, NAME="d")]
    run.before("_owners/_search", lambda: run.before("/_bulk", lambda: view.apply(OWNERS=changes)))
    run.swap()
    assert view.documents() == {"2": {"ID": 2, "NAME": "c"}, "3": {"ID": 3, "NAME": "d"}}


def test_a_change_during_the_swap_waits_for_it(search, view):
    view.declare(OWNERS)
    view.apply(OWNERS=[insert(1, 1, NAME="a")])
    run = Run(search, view.name)
    run.before(SWAP, lambda: view.apply(OWNERS=[update(2, 1, NAME="b")])).finish()
    assert view.documents() == {"1": {"ID": 1, "NAME": "b"}}


def test_what_other_programs_write_is_carried_over_or_refused(search, view):
    view.declare(SHARED)
    view.apply(OWNERS=[insert(n, n, NAME="a", CITY="x") for n in (1, 2)])
    index = f"/{view.name}-x"
    search.request("PUT", f"{index}/_mapping", {"properties": {"stars": {"type": "byte"}}})

    def rate(id_, stars):
        body = {"doc": {"stars": stars}, "doc_as_upsert": True}
        search.request("POST", f"{index}/_update/{id_}?routing=a", body)

    def meanwhile():
        rate(2, 2)
        search.request("DELETE", f"{index}/_doc/8?routing=a")
        view.apply(OWNERS=[update(5, 1, CITY="y", NAME="b")])

    def too_late():
        with pytest.raises(HTTPError, match="403"):
            rate(2, 3)

    for id_ in (1, 8, 9):
        rate(id_, id_)
    run = Run(search, view.name)
    run.before("-views/_refresh", meanwhile).before(SWAP, too_late).finish()
    rate(9, 10)
    assert view.documents() == {
        "1": {"ID": 1, "NAME": "b", "stars": 1},
        "2": {"ID": 2, "NAME": "a", "stars": 2},
        "9": {"stars": 10},
    }
    assert search.request("GET", f"/{view.name}-y/_doc/1?routing=b")["found"]
    [about] = search.request("GET", f"{index}/_mapping").values()
    assert about["mappings"]["properties"]["stars"] == {"type": "byte"}


def test_a_worker_that_stalls_through_the_swap_does_not_take_its_document_for_a_stray(
    search, view, proxy
):
    view.declare(SHARED)
    view.apply(OWNERS=[insert(1, 1, NAME="a", AGE=2)])
    search.request("POST", f"/{view.name}/_update/1?routing=a", {"doc": {"stars": 5}})
    # It has opened the view's index, and is about to look for copies.
    proxy.on(f"{view.name}/_refresh", lambda c: (Run(search, view.name).finish(), c.forward())[1])
    view.apply(OWNERS=[update(2, 1, AGE=3)])
    assert view.documents() == {"1": {"ID": 1, "NAME": "a", "AGE": 3, "stars": 5}}


def test_a_document_that_does_not_fit_stops_the_rebuild(search, view):
    view.declare(OWNERS)
    view.apply(OWNERS=[insert(1, 1, AGE=Decimal("1.5"))])
    view.declare(OWNERS + 'mappings.properties.AGE.type = "short"')
    with pytest.raises(TableError, match="stays as it was"):
        Run(search, view.name).finish()
    assert "the value of AGE has a fraction" in search.letters()[0]["reason"]
    assert indexes(search, view.name) == [view.name]


def test_an_abandoned_swap_lets_everyone_write_again(search, view, workers):
    view.declare(OWNERS + 'write = "merge"')
    view.apply(OWNERS=[insert(1, 1, NAME="a")])
    Run(search, view.name).dies("/_block/write")
    view.apply(OWNERS=[update(2, 1, NAME="b")])
    workers.wait(700)
    assert "--abandon" in workers.run(VIEWS_ERRAND).errors()[0]
    assert Run(search, view.name).abandon() == 1
    assert not workers.run(VIEWS_ERRAND).errors()
    assert view.documents() == {"1": {"ID": 1, "NAME": "b"}}
    assert indexes(search, view.name) == [view.name]


def test_of_two_rebuilds_of_a_view_the_later_one_wins(search, view):
    view.declare(OWNERS + 'write = "merge"')
    view.apply(OWNERS=[insert(1, 1)])
    run = Run(search, view.name).before("/_block/write", lambda: Run(search, view.name).finish())
    with pytest.raises(OvertakenError):
        run.finish()
    view.apply(OWNERS=[insert(2, 2)])
    assert (sorted(view.documents()), len(indexes(search, view.name))) == (["1", "2"], 1)


def test_a_view_follows_a_table_that_is_rebuilt_without_a_column(search, view):
    view.declare('table = "ITEMS_' + search.schema + '"')
    search.table = f"{search.schema}.ITEMS_{search.schema}"
    search.apply([insert(1, 1, SECRET="x")])
    search.configure(drop=("SECRET",))
    Run(search).finish()
    search.apply([insert(2, 2)])
    assert view.documents() == {"1": {"ID": 1}, "2": {"ID": 2}}


@pytest.mark.parametrize("when", range(1, 130) if EVERY_REQUEST else [SWAP])
def test_after_a_crash_the_next_run_ends_it(search, view, workers, when):
    view.declare(SHARED)
    view.apply(OWNERS=[insert(n, n, NAME="a", CITY="x") for n in (1, 2)])
    search.request("POST", f"/{view.name}-x/_update/1?routing=a", {"doc": {"stars": 5}})
    Run(search, view.name).dies(when)
    view.apply(OWNERS=[update(3, 1, NAME="b"), delete(4, 2)])
    Run(search, view.name).finish()
    assert view.documents() == {"1": {"ID": 1, "NAME": "b", "stars": 5}}
    assert len(indexes(search, view.name)) == 2


@pytest.mark.parametrize(
    ("seed", "name"),
    [(seed, name) for seed in range(4) for name in VIEWS] if EVERY_REQUEST else [(2, "owners")],
)
def test_with_shuffled_traffic_through_rebuilds_the_view_equals_sqlite(
    search, view, workers, seed, name
):
    view.declare(VIEWS[name])
    shop = Shop(seed, 12, TABLES)
    shop.trade(500, truncates=2)
    log = [{**change, "table": f"{search.schema}.{change['table']}"} for change in shop.log]
    chance = random.Random(seed)
    chunks = [search.upload(records) for records in cut(log, chance)]
    chance.shuffle(chunks)
    search.apply(*chunks[:8])
    view.apply(OWNERS=[insert(10**19, 99, NAME="steady", CITY=None)])
    view.hits()

    with (
        polling(search, view.name, {"ids": {"values": ["99"]}}) as seen,
        ThreadPoolExecutor(2) as pool,
    ):
        reports = pool.map(workers.announce, chunks[8:])
        Run(search, f"{search.schema}.PETS").swap()
        Run(search, view.name).finish()
        assert [error for report in reports for error in report.errors()] == []
    assert set(seen) == {1}
    view.apply(OWNERS=[delete(10**19 + 1, 99)])
    assert view.documents() == shop.documents(QUERIES[name])
