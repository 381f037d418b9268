"""Requests and workers that come after a rebuild has gone on without them."""

import pytest

from tests.support.rebuilding import SWAP, Run, indexes
from tests.support.records import insert, truncate, update
from tests.support.views import SiteView
from trailfold.pipeline import views
from trailfold.search.client import Client, RefusedError
from trailfold.search.rebuild.generations import DISCARDED_INDEX, OvertakenError
from trailfold.search.views import publish
from trailfold.search.views.notes import Kind, Note, for_rebuild


@pytest.fixture
def view(search):
    view = SiteView(search)
    view.declare('table = "S.OWNERS"\n')
    view.apply(OWNERS=[insert(1, 1, NAME="a")])
    return view


def test_a_close_that_runs_after_the_swap_closes_nothing(search):
    search.apply([insert(1, 1)])
    (run := Run(search)).finish()
    [close] = [line for line in run.requests if line.endswith("/_close")]
    with pytest.raises(RefusedError, match="index_not_found"):
        Client(search.settings.opensearch).request(*close.split())
    search.assert_holds({"ID": 1})


def test_a_truncate_whose_shard_closes_for_the_swap_is_tried_again(search, proxy):
    search.apply([insert(1, 1)])

    def truncate_as_the_shard_closes():
        closed = b'{"_shards": {"total": 1, "successful": 0, "failed": 1}}'
        proxy.on(f"/{search.index}/_refresh", lambda _: (200, {}, closed))
        search.apply([truncate(2), insert(3, 2)])

    Run(search).before(SWAP, truncate_as_the_shard_closes).finish()
    search.assert_holds({"ID": 2})


def test_a_field_that_the_old_index_gains_meanwhile_is_mapped_in_the_new(search):
    search.apply([insert(1, 1)])
    field = {"properties": {"LATE": {"type": "double"}}}
    run = Run(search)
    run.before("/_refresh", lambda: search.request("PUT", f"/{search.index}/_mapping", field))
    name = run.finish().name
    mapping = search.request("GET", f"/{name}/_mapping")[name]["mappings"]
    assert mapping["properties"]["LATE"] == {"type": "double"}


def test_a_run_that_was_abandoned_leaves_no_values_anywhere(search, view):
    run, later = Run(search, view.name), Run(search, view.name)
    # After its index is made, and before that gets the fields.
    run.before("/_close", lambda: run.before("_owners/_search", later.abandon))
    with pytest.raises(OvertakenError):
        run.swap()
    assert not any(line.startswith(f"POST /{DISCARDED_INDEX}/_bulk") for line in run.requests)


def test_an_index_that_a_replaced_run_creates_before_it_dies_goes_with_the_next_run(search, view):
    run = Run(search, view.name)
    run.before(f"PUT /{view.name}.", lambda: Run(search, view.name).finish())
    run.dies(f"PUT /{view.name}.")
    assert len(indexes(search, view.name)) == 2
    assert Run(search, view.name).abandon() == 1
    assert len(indexes(search, view.name)) == 1
    assert view.documents() == {"1": {"ID": 1, "NAME": "a"}}


def test_a_note_for_a_rebuild_that_has_ended_is_removed(search, view):
    notes = views.command_notes(Client(search.settings.opensearch))
    notes.post([Note(view=for_rebuild(view.name), kind=Kind.PIECE, items=["1"])])
    view.apply(OWNERS=[update(2, 1, NAME="b")])
    assert notes.listed([for_rebuild(view.name)], only_own=False) == []


def test_a_worker_that_outlives_its_lease_and_a_swap_mends_what_it_then_writes(
    search, view, monkeypatch
):
    swap = publish.swap

    def after_a_stall(*given, **options):
        monkeypatch.undo()
        view.apply(OWNERS=[update(3, 1, NAME="c")])
        Run(search, view.name).finish()
        return swap(*given, **options)

    monkeypatch.setattr(views, "_COMMAND_LEASE_SECONDS", -1)
    monkeypatch.setattr(publish, "swap", after_a_stall)
    view.apply(OWNERS=[update(2, 1, NAME="b")])
    assert view.documents() == {"1": {"ID": 1, "NAME": "c"}}
