"""A view is compared with its rows, and mended."""

import pytest

from tests.support.records import insert, update
from tests.support.views import FAMILY
from trailfold.pipeline.views import command_notes, repair_views
from trailfold.search.client import Client
from trailfold.search.pages import Pager
from trailfold.search.views import verify
from trailfold.search.views.backlog import view_backlog
from trailfold.search.views.notes import Kind, Note
from trailfold.search.views.shape import declared_views


def opened(search):
    return Client(search.settings.opensearch), *declared_views(search.settings)


def differences(search):
    client, view = opened(search)
    compared = []
    found = verify.view_differences(client, view, Pager(client), compared.append)
    return {d.id: (d.kind, *d.fields) for d in found}, sum(compared)


def put(search, path, /, **fields):
    search.request("PUT", path, fields)


def test_edited_lost_and_stray_documents_are_found_and_mended(search, view):
    view.declare('search = ["NAME"]\nsettings.number_of_shards = 3' + FAMILY)
    view.apply(OWNERS=[insert(n, n, NAME="a") for n in range(1, 6)], PETS=[insert(9, 1, OWNER=1)])
    right = view.documents()
    assert differences(search) == ({}, 5)

    sources = {id_: hit["_source"] for id_, hit in view.hits().items()}
    put(search, f"/{view.name}/_doc/1", **sources["1"] | {"pets": [], "more": 1})
    search.request("DELETE", f"/{view.name}/_doc/2")
    for routing in "abcd":
        put(search, f"/{view.name}/_doc/3?routing={routing}", **sources["3"])
    put(search, f"/{view.name}/_doc/8", **sources["4"])
    put(search, f"/{view.name}/_doc/9", NAME="by hand")
    found, compared = differences(search)
    assert compared == 7
    assert found == {
        "1": ("different", "more", "pets"),
        "2": ("missing",),
        "3": ("different", "_routing"),
        "8": ("extra",),
        "9": ("extra",),
    }
    assert not repair_views(search.settings, {view.name: found}).errors()
    assert (view.documents(), differences(search), view.notes()) == (right, ({}, 5), 0)


@pytest.mark.parametrize("write", ["merge", "replace"])
def test_only_merge_leaves_room_for_other_programs(search, view, write):
    view.declare(f'table = "S.OWNERS"\nindex_column = "CITY"\nrouting = "NAME"\nwrite = "{write}"')
    view.apply(OWNERS=[insert(1, 1, NAME="a", CITY="x"), insert(2, 2, NAME="b", CITY="y")])
    sources = {id_: hit["_source"] for id_, hit in view.hits().items()}
    put(search, f"/{view.name}-x/_doc/1?routing=a", **sources["1"], stars=5)
    put(search, f"/{view.name}-x/_doc/2?routing=b", **sources["2"])
    put(search, f"/{view.name}-y/_doc/9", stars=1)
    found, _ = differences(search)
    theirs = {"1": ("different", "stars"), "9": ("extra",)} if write == "replace" else {}
    assert found == {"2": ("different", "_index"), **theirs}

    assert not repair_views(search.settings, {view.name: ["1", "2", "9"]}).errors()
    stars = {id_: own.get("stars") for id_, own in view.documents().items()}
    assert stars == ({"1": 5, "2": None, "9": 1} if write == "merge" else {"1": None, "2": None})
    assert differences(search) == ({}, 2)


def test_a_document_that_is_right_on_a_second_look_is_no_difference(search, view, proxy):
    view.declare(FAMILY)
    view.apply(OWNERS=[insert(1, 1, NAME="a")])

    def change_first(call):
        view.apply(OWNERS=[update(2, 1, NAME="b")])
        search.request("POST", f"/{view.name}/_refresh")
        return call.forward()

    proxy.on(f"/{view.name}/_search", change_first)
    assert differences(search) == ({}, 1)
    assert view.documents()["1"]["NAME"] == "b"


def test_looking_writes_nothing_and_tells_what_is_owed(search, view, proxy):
    view.apply(OWNERS=[insert(1, 1, NAME="a")])
    view.declare(FAMILY)
    proxy.calls.clear()
    assert differences(search) == ({"1": ("missing",)}, 1)
    assert view_backlog(*opened(search)) == (0, None, False)
    assert not [call.path for call in proxy.calls if call.method == "PUT" or "_bulk" in call.path]

    owed = Note(view=view.name, kind=Kind.ROOTS, items=["1", "2"], count=2, since=5)
    command_notes(opened(search)[0]).post([owed, Note(view=view.name, kind=Kind.ALL_ROWS)])
    assert view_backlog(*opened(search)) == (3, 5, True)
