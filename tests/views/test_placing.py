"""Where a document lies, how it is mapped, and what it leaves of other programs' work."""

from tests.support.records import delete, insert, update
from tests.support.views import FAMILY

ITEMS = 'table = "S.ITEMS"\n'


def places(view):
    hits = view.hits().items()
    return {i: (hit["_index"].removeprefix(view.name), hit.get("_routing")) for i, hit in hits}


def test_no_copy_stays_behind_when_a_routing_value_changes(view):
    view.declare(ITEMS + 'routing = "SHOP"\nsettings.number_of_shards = 3')
    ids = range(12)
    view.apply(ITEMS=[insert(1 + n, n, SHOP=f"old {n}") for n in ids])
    view.apply(ITEMS=[update(20 + n, n, SHOP=f"new {n}" if n else None) for n in ids])
    assert places(view) == {str(n): ("", f"new {n}" if n else "0") for n in ids}
    view.apply(ITEMS=[delete(40 + n, n) for n in ids])
    assert places(view) == {}


def test_a_columns_value_chooses_the_index_and_is_left_out(view):
    view.declare(ITEMS + 'index_column = "REGION"')
    view.apply(
        ITEMS=[insert(1, 1, REGION="EU"), insert(2, 2, REGION="a/b,*"), insert(3, 3, REGION=None)]
    )
    assert places(view) == {"1": ("-eu", None), "2": ("-a_b__", None), "3": ("", None)}
    assert view.documents()["1"] == {"ID": 1}
    view.apply(ITEMS=[update(4, 1, REGION=None), delete(5, 2), update(6, 3, REGION="eu")])
    assert places(view) == {"1": ("", None), "3": ("-eu", None)}

    view.declare(ITEMS)
    view.site.apply()
    assert places(view) == {"1": ("", None), "3": ("", None)}


def test_a_chosen_index_follows_the_settings_and_is_filled_again_if_deleted(search, view):
    chosen = ITEMS + 'index_column = "REGION"\n'
    view.declare(chosen)
    view.apply(ITEMS=[insert(1, 1, REGION="eu", CODE="a b"), insert(2, 2, REGION="us", CODE="c")])
    search.request("DELETE", f"/{view.name}-eu")
    search.apply()
    assert places(view) == {"1": ("-eu", None), "2": ("-us", None)}

    view.declare(chosen + 'mappings.properties.CODE.type = "keyword"')
    search.request("DELETE", f"/{view.name}")
    [error] = search.try_apply().errors()
    assert f"{view.name}-* does not take" in error
    search.request("DELETE", f"/{view.name}-*")
    search.apply()
    assert view.found({"terms": {"CODE": ["a b", "c"]}}) == ["1", "2"]


def test_anothers_index_that_a_value_names_costs_only_its_documents(search, view):
    theirs = {"mappings": {"properties": {"_trail": {"type": "keyword"}}}}
    search.request("PUT", f"/{view.name}-old", theirs)
    view.declare(ITEMS + 'index_column = "REGION"')
    view.apply(ITEMS=[insert(1, 1, REGION="old"), insert(2, 2, REGION="eu")])
    assert (list(view.documents()), [letter["key"] for letter in search.letters()]) == (
        ["2"],
        ["1"],
    )


def test_a_value_cannot_lead_into_a_tables_index(search, view):
    view.declare(ITEMS + f'index_column = "KIND"\nindex_prefix = "{search.schema.lower()}_"')
    view.apply(ITEMS=[insert(1, 1, KIND="items"), insert(2, 2, KIND="x" * 300)])
    reasons = " ".join(letter["reason"] for letter in search.letters())
    assert "is that of a table" in reasons
    assert "is no name for an index" in reasons
    assert search.documents()["1"] == {"ID": 1, "KIND": "items"}


def test_replace_drops_what_others_wrote(search, view):
    view.declare(ITEMS)
    view.apply(ITEMS=[insert(1, 1, A=1)])
    search.request("POST", f"/{view.name}/_update/1", {"doc": {"stars": 5}})
    view.apply(ITEMS=[update(2, 1, A=2)])
    assert view.documents() == {"1": {"ID": 1, "A": 2}}


def test_merge_keeps_what_others_wrote_also_when_the_document_moves(search, view):
    merging = ITEMS + 'write = "merge"\nindex_column = "REGION"\n'
    view.declare(merging)
    for id_ in ("1", "theirs"):
        search.request("PUT", f"/{view.name}/_doc/{id_}", {"A": 0, "stars": 5})
    view.apply(ITEMS=[insert(1, 1, A=1, B=1, REGION=None)])
    search.request("POST", f"/{view.name}/_update/1", {"doc": {"tags": ["new"]}})
    view.apply(ITEMS=[update(2, 1, A=None, REGION="eu")])
    others = {"stars": 5, "tags": ["new"]}
    assert view.documents()["1"] == {"ID": 1, "A": None, "B": 1, **others}
    assert places(view)["1"] == ("-eu", None)

    view.declare(merging + 'columns = ["ID"]')
    search.apply()
    assert view.documents()["1"] == {"ID": 1, **others}
    view.apply(ITEMS=[delete(3, 1)])
    assert view.documents() == {"theirs": {"A": 0, "stars": 5}}


def test_merge_keeps_what_others_wrote_from_a_worker_that_saw_no_root_yet(
    search, view, proxy, workers
):
    def overtake(call):
        assert not workers.announce(view.chunk(OWNERS=[insert(2, 1, NAME="a")])).errors()
        return call.forward()

    view.declare(f'write = "merge"\n{FAMILY}')
    view.apply(OWNERS=[insert(1, 2, NAME="b")])
    search.request("PUT", f"/{view.name}/_doc/1", {"stars": 5})
    proxy.on(f"/{view.name}/_mget", overtake)
    assert not workers.announce(view.chunk(PETS=[insert(3, 10, OWNER=1)])).errors()
    assert (view.family()[1], view.documents()["1"]["stars"]) == ({10: []}, 5)


def test_a_field_is_mapped_as_its_column_at_every_level(search, view):
    search.declare(AT="timestamp")
    view.declare(ITEMS + 'lookups.self = { table = "S.ITEMS", on.ID = "ID" }')
    view.apply(ITEMS=[insert(1, 1, PRICE=10, AT="2024-01-01 10:00:00", NAME="a")])
    view.apply(ITEMS=[update(2, 1, PRICE=10.5)])
    fields = search.request("GET", f"/{view.name}/_mapping")[view.name]["mappings"]["properties"]
    inner = fields.pop("self")["properties"]
    assert fields == search.fields() == inner | {"_trail": fields["_trail"]}
    assert search.letters() == []


def test_the_users_mappings_and_analysers_win(search, view):
    view.declare("""
        table = "S.ITEMS"
        search = ["NAME"]
        children.parts = { table = "S.PARTS", on.ITEM = "ID" }
        mappings.properties.search = { type = "text", analyzer = "plain" }
        mappings.properties."parts.COUNT".type = "integer"
        settings.analysis.analyzer.plain.tokenizer = "standard"
        settings.analysis.analyzer.plain.filter = ["lowercase", "asciifolding"]
    """)
    view.apply(
        ITEMS=[insert(1, 1, NAME="Émile"), insert(2, 2, NAME="Emile")],
        PARTS=[insert(3, 1, ITEM=1, COUNT=2), insert(4, 2, ITEM=2, COUNT=2.5)],
    )
    assert view.found({"match": {"search": "emile"}}) == ["1"]
    [letter] = search.letters()
    assert "parts.COUNT has a fraction" in letter["reason"]


def test_a_mapping_that_the_index_cannot_take_is_refused_until_the_index_is_deleted(search, view):
    view.declare(ITEMS)
    view.apply(ITEMS=[insert(1, 1, CODE="a b")])
    view.declare(ITEMS + 'mappings.properties.CODE.type = "keyword"')
    [error] = search.try_apply().errors()
    assert "CODE" in error
    assert f"run `trailfold rebuild {view.name}`" in error
    search.request("DELETE", f"/{view.name}")
    search.apply()
    assert view.found({"term": {"CODE": "a b"}}) == ["1"]
