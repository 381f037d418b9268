"""The races, deaths and deadlines between a row's write and its documents'."""

import json
from copy import deepcopy

import pytest

from functions import lambda_apply, lambda_merge
from tests.support.aws_events import Context, direct
from tests.support.records import delete, insert, of, update
from tests.support.views import FAMILY
from trailfold.cloud.function import warm_applier
from trailfold.local.file_writer import json_chunk
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.errands import VIEWS_ERRAND
from trailfold.search import pages
from trailfold.search.views import resolve

DOWN = 503, {}, b"{}"

KINDS = """
table = "S.PETS"
columns = ["ID"]
lookups.kind = { table = "S.KINDS", on.ID = "KIND", columns = ["NAME"] }
"""


@pytest.fixture
def family(view):
    view.declare(FAMILY)
    view.apply(
        OWNERS=[insert(1, 1, NAME="a", PHONE="1"), insert(2, 2, NAME="b", PHONE="2")],
        PETS=[insert(3, 10, OWNER=1, WEIGHT=1)],
    )
    return view


@pytest.mark.parametrize("heals", ["the event is repeated", "the lease ends"])
def test_a_child_leaves_its_old_parent_though_the_call_dies_just_after_the_rows_write(
    search, family, proxy, workers, heals
):
    def write_and_die(call):
        # Another worker sees to the note too early, and must leave it there.
        search.apply()
        call.forward()
        proxy.on("/", lambda call: DOWN, 1000)
        return DOWN

    search.settings.opensearch.retry_seconds = 0
    proxy.on("_pets/_bulk", write_and_die)
    chunk = family.chunk(PETS=[update(4, 10, OWNER=2)])
    assert workers.announce(chunk).errors()
    proxy.heal()
    assert search.documents(table=f"{search.schema}.PETS")["10"]["OWNER"] == 2
    assert family.family() == {1: {10: []}, 2: {}}

    if heals == "the lease ends":
        workers.wait(500)
        workers.run(VIEWS_ERRAND)
    else:
        workers.announce(chunk)
    assert family.family() == {1: {}, 2: {10: []}}


@pytest.mark.parametrize(
    ("overtaking", "result"),
    [
        ({"PETS": [delete(6, 11)]}, {1: {10: []}, 2: {}}),
        ({"PETS": [update(6, 11, OWNER=2)]}, {1: {10: []}, 2: {11: []}}),
        ({"OWNERS": [delete(6, 1)]}, {2: {}}),
    ],
)
def test_a_worker_that_is_overtaken_leaves_no_stale_document(
    family, proxy, workers, overtaking, result
):
    def overtake(call):
        assert not workers.announce(family.chunk(**overtaking)).errors()
        return call.forward()

    # By then the first has joined the rows as they were.
    proxy.on(f"/{family.name}/_mget", overtake)
    assert not workers.announce(family.chunk(PETS=[insert(5, 11, OWNER=1)])).errors()
    assert (family.family(), family.notes()) == (result, 0)


def test_rows_that_are_never_refreshed_by_the_server_reach_the_view(search, family):
    search.request("PUT", f"/{search.schema.lower()}_*/_settings", {"refresh_interval": -1})
    family.apply(PETS=[update(4, 10, OWNER=2)])
    assert family.family() == {1: {}, 2: {10: []}}


def test_the_failure_of_a_refresh_ahead_changes_nothing(family, proxy, workers, monkeypatch):
    monkeypatch.setattr("trailfold.pipeline.views._WORTH_A_REFRESH", 1)
    refused = []
    proxy.on("_owners/_refresh", lambda call: refused.append(call) or (403, {}, b"{}"))
    chunk = family.chunk(OWNERS=[insert(4, 3, NAME="c")], PETS=[update(5, 10, OWNER=3)])
    assert not workers.announce(chunk).errors()
    assert refused
    assert family.family() == {1: {}, 2: {}, 3: {10: []}}


def test_a_change_to_a_column_that_no_view_uses_costs_the_views_nothing(
    search, family, proxy, workers
):
    def requests(pos):
        proxy.calls.clear()
        full_image = update(pos, 1, NAME="a", PHONE=str(pos))
        workers.announce(family.chunk(OWNERS=[full_image], PETS=[update(pos + 1, 10, WEIGHT=pos)]))
        return sorted(call.path for call in proxy.calls)

    with_view = requests(10)
    search.settings.views = {}
    # But for the write that notes that the view is no longer told.
    requests(20)
    assert with_view == requests(30)


def test_requests_follow_batches_and_not_rows(view, proxy, workers):
    view.declare(FAMILY)

    def requests(first, count):
        ids = range(first, first + count)
        proxy.calls.clear()
        workers.announce(
            view.chunk(
                OWNERS=[insert(3 * n, n, NAME="a") for n in ids],
                PETS=[insert(3 * n + 1, n, OWNER=n) for n in ids],
                VISITS=[insert(3 * n + 2, n, PET=n) for n in ids],
            )
        )
        return len(proxy.calls)

    requests(1, 1)
    assert requests(100, 900) < 1.5 * requests(2000, 9)
    assert len(view.documents()) == 910


def test_a_look_up_that_reaches_many_documents_finishes_across_calls(view, workers, monkeypatch):
    monkeypatch.setattr(resolve, "PIECE_DOCUMENTS", 200)
    view.declare(KINDS)
    view.apply(KINDS=[insert(1, 1, NAME="cat")], PETS=[insert(n, n, KIND=1) for n in range(2, 702)])
    workers.announce(view.chunk(KINDS=[update(1000, 1, NAME="lynx")]), seconds=0)
    reports = workers.drain(seconds=0)
    assert max(report.documents for report in reports) <= 200
    assert not any(report.errors() for report in reports)
    assert (len(view.found({"match": {"kind.NAME": "lynx"}})), view.notes()) == (700, 0)


def test_errands_take_turns_and_so_do_not_multiply_the_work(view, proxy, workers):
    def come_meanwhile(call):
        assert workers.run(VIEWS_ERRAND).documents == 0
        return call.forward()

    view.declare(KINDS)
    view.apply(KINDS=[insert(1, 1, NAME="cat")], PETS=[insert(n, n, KIND=1) for n in range(2, 52)])
    workers.announce(view.chunk(KINDS=[update(100, 1, NAME="lynx")]), seconds=0)
    proxy.on("_pets/_search", come_meanwhile)
    # The second call is for any newer notes that the one that was turned away came for.
    assert [report.documents for report in workers.drain()] == [50, 0]


def test_a_scan_gets_further_in_each_call_though_many_shards_share_a_number(
    view, workers, monkeypatch
):
    monkeypatch.setattr(pages, "FIRST_READ", 2)
    view.declare('table = "S.ITEMS"\nsettings.number_of_shards = 3')
    view.apply(ITEMS=[insert(n, n, A=0) for n in range(1, 10)])
    view.declare('table = "S.ITEMS"\ncolumns = []')
    for _ in range(20):
        if not workers.run(VIEWS_ERRAND, seconds=0).views_left:
            break
    assert (list(view.documents().values()), view.notes()) == ([{}] * 9, 0)


def test_a_new_view_survives_a_warm_function_that_lacks_it_and_dies(search, view, proxy, workers):
    def fill_then_write_and_die(call):
        workers.run(VIEWS_ERRAND)
        call.forward()
        proxy.on("/", lambda call: DOWN, 1000)
        return DOWN

    view.apply(
        OWNERS=[insert(1, 1, NAME="a"), insert(2, 2, NAME="b")], PETS=[insert(3, 10, OWNER=1)]
    )
    search.settings.opensearch.retry_seconds = 0
    warm = Applier(deepcopy(search.settings))
    view.declare(FAMILY)
    proxy.on("_pets/_bulk", fill_then_write_and_die)
    assert warm.apply([view.chunk(PETS=[update(4, 10, OWNER=2)])]).errors()
    proxy.heal()
    workers.wait(2000)
    assert [workers.run(VIEWS_ERRAND).documents for _ in range(2)] == [2, 0]
    assert view.family() == {1: {}, 2: {10: []}}


def test_functions_that_differ_leave_the_filling_to_the_tick(search, family, workers):
    family.declare(FAMILY.replace('"NAME"', '"PHONE"'))
    assert workers.announce(family.chunk(PETS=[update(4, 10, OWNER=2)])).documents == 0
    workers.run(VIEWS_ERRAND)
    assert family.documents()["2"] == {"ID": 2, "PHONE": "2", "pets": [{"ID": 10, "visits": []}]}


def test_a_repeated_delete_removes_a_document_that_a_late_request_brought_back(search, family):
    stored = family.hits()["1"]["_source"]
    search.apply(gone := family.chunk(OWNERS=[delete(4, 1)]))
    search.request("PUT", f"/{family.name}/_doc/1", stored)
    search.apply(gone)
    assert family.family() == {2: {}}


def test_a_load_is_joined_by_a_scan_that_also_removes_what_is_gone(family, monkeypatch):
    monkeypatch.setattr(resolve, "_FEW_ITEMS", 1)
    family.apply(OWNERS=[delete(4, 1)], PETS=[insert(n, n, OWNER=n % 5) for n in range(20, 25)])
    assert (family.family(), family.notes()) == ({2: {22: []}}, 0)


def test_a_view_is_filled_from_the_rows_whenever_it_may_have_missed_some(search, view):
    view.apply(
        OWNERS=[insert(1, 1, NAME="a"), insert(2, 2, NAME="b")], PETS=[insert(3, 10, OWNER=1)]
    )
    view.declare(FAMILY)
    search.apply()
    assert view.family() == {1: {10: []}, 2: {}}

    search.settings.views = {}
    view.apply(OWNERS=[delete(4, 2)], PETS=[insert(5, 11, OWNER=1)])
    view.declare(FAMILY)
    search.apply()
    assert view.family() == {1: {10: [], 11: []}}

    search.request("DELETE", f"/{search.schema.lower()}_pets")
    search.apply()
    assert view.family() == {1: {}}

    view.declare('table = "S.OWNERS"\ncolumns = ["NAME"]')
    search.apply()
    assert view.documents() == {"1": {"NAME": "a"}}
    assert search.apply().documents == 0


def test_the_handlers_keep_a_view_and_the_timer_fills_a_new_one(
    search, view, s3, s3_bucket, monkeypatch, capsys
):
    def upload(*records):
        s3.put_object(Bucket=s3_bucket, Key="1", Body=json_chunk(of(search.table, *records)))
        warm_applier.cache_clear()
        return lambda_apply.handler(direct(s3_bucket, "1"), Context())

    monkeypatch.setenv("TRAILFOLD_STATE", f"s3://{s3_bucket}/state")
    monkeypatch.setenv("TRAILFOLD_OPENSEARCH_URL", search.url)
    upload(insert(1, 1))
    monkeypatch.setenv("TRAILFOLD_CONFIG_TEXT", f'views.{view.name}.table = "{search.table}"')
    lambda_merge.handler({}, Context())
    assert list(view.documents()) == ["1"]
    assert upload(insert(2, 2))["documents"] == 1
    assert sorted(view.documents()) == ["1", "2"]
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["ViewDocuments"] == 1
