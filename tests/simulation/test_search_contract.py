"""What the product counts on, asked of a real OpenSearch and of the fake."""

from decimal import Decimal

import pytest

from tests.simulation.fakes.search import FakeSearch
from trailfold.changes.values import decode_json, encode_json
from trailfold.config.search import SearchSettings
from trailfold.search.client import Client, RefusedError
from trailfold.search.nodes import Nodes
from trailfold.search.pages import EVERYTHING, Pager, refresh
from trailfold.search.rebuild.definitions import Definition, from_templates

FIELDS = {
    "N": {"type": "long"},
    "WORD": {"type": "keyword"},
    "TEXT": {"type": "text", "fields": {"keyword": {"type": "keyword"}}},
    "SUM": {"type": "double"},
    "_trail": {"type": "object", "enabled": False},
}


class Server:
    def __init__(self, url, name):
        self.client = Client(SearchSettings(url=url))
        self.request = self.client.request
        self.name = name
        self.create(name)

    def create(self, name, **mappings):
        mappings = {"properties": FIELDS, **mappings}
        self.request(
            "PUT", f"/{name}", {"settings": {"refresh_interval": -1}, "mappings": mappings}
        )

    def act(self, action, id_, source=None, index=None, **guard):
        """Gives the failure's status and kind, if there is one."""
        lines = [{action: {"_id": id_, **guard}}, *([] if source is None else [source])]
        data = b"".join(encode_json(line) + b"\n" for line in lines)
        failure = self.client.bulk(index or self.name, [data]).get(0)
        return failure and failure[:2]

    def fill(self, *sources):
        for number, source in enumerate(sources):
            assert self.act("index", str(number), source) is None
        refresh(self.client, self.name)

    def get(self, id_, index=None):
        return self.client.get(index or self.name, [id_]).get(id_)

    def guard(self, id_):
        stored = self.get(id_)
        return {"if_seq_no": stored["_seq_no"], "if_primary_term": stored["_primary_term"]}

    def hits(self, query=EVERYTHING, **fetch):
        return list(Pager(self.client).hits(self.name, query, fetch))

    def found(self, query=EVERYTHING):
        return [hit["_id"] for hit in self.hits(query)]

    def mapping(self):
        return self.request("GET", f"/{self.name}/_mapping")[self.name]["mappings"]

    def refusal(self, *request):
        with pytest.raises(RefusedError) as raised:
            self.request(*request)
        return raised.value.failure

    def change_aliases(self, *actions):
        self.request("POST", "/_aliases", {"actions": actions})


@pytest.fixture(params=["real", "fake"])
def server(request, schema, monkeypatch):
    if request.param == "real":
        return Server(request.getfixturevalue("opensearch"), schema.lower())
    monkeypatch.setattr(Nodes, "send", FakeSearch().send)
    return Server("http://127.0.0.1:9", schema.lower())


CONFLICT = (409, "version_conflict_engine_exception")


def test_a_guarded_write_loses_to_any_write_in_between(server):
    assert server.act("create", "a", {"N": 1}) is None
    assert server.act("create", "a", {"N": 2}) == CONFLICT
    guard = server.guard("a")
    assert server.act("index", "a", {"N": 3}, **guard | {"if_primary_term": 9}) == CONFLICT
    assert server.act("index", "a", {"N": 4}, **guard) is None
    assert server.act("index", "a", {"N": 5}, **guard) == CONFLICT
    assert server.act("delete", "a", **guard) == CONFLICT
    assert server.get("a")["_source"] == {"N": 4}

    guard = server.guard("a")
    assert server.act("delete", "a", **guard) is None
    assert server.get("a") is None
    assert server.act("index", "a", {"N": 6}, **guard) == CONFLICT
    assert server.act("delete", "a", **guard) == CONFLICT
    assert server.act("delete", "a") is None
    # Nothing remembers the delete.
    assert server.act("create", "a", {"N": 1}) is None
    assert server.guard("a")["if_seq_no"] > guard["if_seq_no"]


def test_a_read_sees_a_write_at_once_and_a_search_only_after_a_refresh(server):
    wide = Decimal("12345678901234567890.123456789")
    server.fill({"N": 0}, {"N": 1})
    server.act("delete", "0")
    server.act("index", "1", {"SUM": wide})
    server.act("index", "2", {"N": 2})
    assert [hit["_source"] for hit in server.hits()] == [{"N": 0}, {"N": 1}]
    assert server.get("1")["_source"] == {"SUM": wide}
    refresh(server.client, server.name)
    assert [hit["_source"] for hit in server.hits()] == [{"SUM": wide}, {"N": 2}]
    assert Pager(server.client).count(server.name) == 2


def test_queries_find_whole_values_and_hits_hold_what_was_asked_for(server):
    server.fill(
        {"N": 1, "WORD": ["a", "b"]}, {"N": 2, "TEXT": "Oak desk"}, {"N": None, "WORD": "b"}
    )
    one, b = {"terms": {"N": [1, 9]}}, {"terms": {"WORD": ["b"]}}
    desk = {"terms": {"TEXT.keyword": ["Oak desk", "oak"]}}
    for query, ids in [
        (b, "02"),
        (desk, "1"),
        ({"terms": {"UNMAPPED": [1]}}, ""),
        ({"ids": {"values": ["2", "7"]}}, "2"),
        ({"range": {"_seq_no": {"gte": 1}}}, "12"),
        ({"bool": {"filter": [one, b]}}, "0"),
        ({"bool": {"should": [one, desk]}}, "01"),
        ({"bool": {"filter": [], "must_not": {"exists": {"field": "N"}}}}, "2"),
    ]:
        assert server.found(query) == list(ids), query

    assert "_source" not in server.hits(one, _source=False)[0]
    assert server.hits(one, _source=["N"])[0]["_source"] == {"N": 1}
    assert server.hits(one, _source={"excludes": ["N"]})[0]["_source"] == {"WORD": ["a", "b"]}
    hits = server.hits(stored_fields="_none_", docvalue_fields=["N"])
    assert [hit.get("fields") for hit in hits] == [{"N": [1]}, {"N": [2]}, None]
    assert not any({"_id", "_source"} & hit.keys() for hit in hits)


def test_a_scroll_keeps_to_the_moment_of_its_start_and_never_repeats_a_page(server):
    server.fill(*({"N": n} for n in range(3)))
    page = server.request(
        "POST", f"/{server.name}/_search", {"size": 2, "sort": "_doc"}, scroll="1m"
    )
    server.act("delete", "2")
    refresh(server.client, server.name)
    cursor = {"scroll_id": page["_scroll_id"], "scroll": "1m"}
    pages = [page, *(server.request("POST", "/_search/scroll", cursor) for _ in range(2))]
    assert page["hits"]["total"]["value"] == 3
    assert [len(each["hits"]["hits"]) for each in pages] == [2, 1, 0]
    server.request("DELETE", "/_search/scroll", {"scroll_id": page["_scroll_id"]})
    assert server.refusal("POST", "/_search/scroll", cursor).status == 404


def test_a_mapping_grows_and_refuses_another_type_or_a_value_that_does_not_fit(server):
    path, empty = f"/{server.name}/_mapping", {"type": "object", "properties": {}}
    server.request("PUT", path, {"properties": {"bare": empty, "full": empty}})
    server.request("PUT", path, {"properties": {"full": {"properties": {"N": FIELDS["N"]}}}})
    refusal = server.refusal("PUT", path, {"properties": {"N": FIELDS["WORD"], "NEW": FIELDS["N"]}})
    assert refusal.reason == "mapper [N] cannot be changed from type [long] to [keyword]"
    assert server.act("index", "a", {"N": "n/a"}) == (400, "mapper_parsing_exception")
    assert server.act("index", "a", {"full": [{"N": "n/a"}]}) == (400, "mapper_parsing_exception")
    assert server.act("index", "a", {"MORE": 1, "NULL": None, "_trail": {"v": "any"}}) is None
    assert server.mapping()["properties"] == FIELDS | {
        "bare": {"type": "object"},
        "full": {"properties": {"N": FIELDS["N"]}},
        "MORE": {"type": "long"},
    }
    server.request("PUT", path, {"dynamic": "strict"})
    assert server.act("index", "a", {"OTHER": 1}) == (400, "strict_dynamic_mapping_exception")


def test_an_index_is_made_once_and_a_missing_one_is_an_error_unless_ignored(server):
    name, missing = server.name, f"{server.name}_missing"
    assert server.refusal("PUT", f"/{name}", {}).kind == "resource_already_exists_exception"
    assert server.refusal("GET", f"/{missing}/_mapping")[:2] == (404, "index_not_found_exception")
    with pytest.raises(RefusedError, match="index_not_found"):
        server.get("a", missing)
    paths = f"/*{name[1:]},{missing}/_settings/index.uuid"
    [about] = server.request("GET", paths, ignore_unavailable="true").values()
    flat = server.request("GET", f"/{name}/_settings?flat_settings=true")[name]["settings"]
    assert about["settings"]["index"]["uuid"] == flat["index.uuid"]
    assert server.request("GET", f"/{name}/_settings/index.mapping.total_fields.limit") == {}

    server.request("DELETE", f"/{name}")
    assert server.act("create", "a", {"N": 1}) is None
    assert server.mapping() == {"properties": {"N": {"type": "long"}}}


def test_a_write_block_refuses_each_write_and_no_read(server):
    server.fill({"N": 0})
    server.request("PUT", f"/{server.name}/_block/write")
    assert server.act("delete", "0") == (403, "cluster_block_exception")
    assert server.act("create", "1", {"N": 1}) == (403, "cluster_block_exception")
    assert server.get("0")
    server.request("PUT", f"/{server.name}/_settings", {"index.blocks.write": None})
    assert server.act("delete", "0") is None


def test_an_alias_takes_an_index_s_place_in_one_step_or_not_at_all(server):
    name, second, third = server.name, f"{server.name}_2", f"{server.name}_3"
    server.create(second)
    server.create(third)
    add = {"add": {"index": second, "alias": name}}
    assert server.refusal("POST", "/_aliases", {"actions": [add]}).status == 400
    wrong = [add, {"remove_index": {"index": name}}, {"add": {"index": f"{name}_4", "alias": name}}]
    assert server.refusal("POST", "/_aliases", {"actions": wrong}).status == 404
    assert server.mapping()

    server.change_aliases(*wrong[:2])
    assert server.refusal("POST", "/_aliases", {"actions": wrong[:2]}).status == 400
    assert server.request("GET", f"/{name}/_alias") == {second: {"aliases": {name: {}}}}
    assert server.act("create", "a", {"N": 1}) is None
    assert server.get("a")["_index"] == second
    assert server.refusal("PUT", f"/{name}", {}).kind == "invalid_index_name_exception"
    assert server.refusal("DELETE", f"/{name}").status == 400

    server.change_aliases({"remove": add["add"]}, {"add": {"index": third, "alias": name}})
    assert list(server.request("GET", f"/{name}/_mapping")) == [third]
    assert server.get("a") is None


def test_a_hidden_index_is_found_by_its_open_aliases_and_a_retired_name_takes_no_write(server):
    name, new, retired = server.name, f"{server.name}_new", f"{server.name}_retired"
    options = {"is_hidden": True, "is_write_index": False}
    server.request("PUT", f"/{new}", {"settings": {"hidden": True}, "aliases": {retired: options}})

    def found(pattern, **params):
        return sorted(server.request("GET", f"/{pattern}/_settings/index.uuid", **params))

    assert found(f"{name}*") == [name]
    assert found(f"{name}*", expand_wildcards="all") == [name, new]
    assert found(f"{retired}*", expand_wildcards="all") == [new]
    assert server.act("create", "a", {"N": 1}, retired) == (400, "illegal_argument_exception")
    assert server.act("delete", "a", None, retired) == (400, "illegal_argument_exception")
    assert server.get("a", retired) is None

    server.fill({"N": 0}, {"N": 1})
    page = server.request("POST", f"/{name}/_search", {"size": 1, "sort": "_doc"}, scroll="1m")
    needs_the_index = {"remove": {"index": name, "alias": "none", "must_exist": False}}
    server.change_aliases({"add": {"index": new, "alias": f"{name}_too"}}, needs_the_index)
    server.change_aliases({"remove_index": {"index": name}}, {"add": {"index": new, "alias": name}})
    assert server.refusal("POST", "/_search/scroll", {"scroll_id": page["_scroll_id"]})[0] == 404
    removal = {"remove": {"index": new, "aliases": [f"{name}_too"]}}
    assert server.refusal("POST", "/_aliases", {"actions": [removal, needs_the_index]})[0] == 400
    server.change_aliases(removal)
    assert server.refusal("POST", "/_aliases", {"actions": [removal]}).status == 404
    assert found(f"{name}*") == [new]
    about = server.request("GET", f"/{name}", flat_settings="true")[new]
    assert about["aliases"] == {name: {}, retired: options}
    assert (about["settings"]["index.hidden"], about["mappings"]) == ("true", {})


def test_closing_and_opening_raises_the_primary_term_and_goes_by_an_alias_too(server):
    name, alias = server.name, f"{server.name}_alias"

    def terms(index):
        path, wanted = f"/_cluster/state/metadata/{index}", "metadata.indices.*.primary_terms"
        found = server.request("GET", path, filter_path=wanted)
        return found and found["metadata"]["indices"][name]["primary_terms"]["0"]

    assert (terms(name), terms(alias)) == (1, {})
    assert server.refusal("POST", f"/{alias}/_close").status == 404
    server.change_aliases({"add": {"index": name, "alias": alias}})
    server.request("POST", f"/{alias}/_close")
    assert server.act("create", "a", {"N": 1}) == (400, "index_closed_exception")
    assert server.refusal("POST", f"/{name}/_refresh").kind == "index_closed_exception"
    with pytest.raises(RefusedError, match="index_closed"):
        server.get("a")
    for _ in range(2):
        server.request("POST", f"/{name}/_open")
    assert server.act("create", "a", {"N": 1}) is None
    assert server.guard("a")["if_primary_term"] == terms(alias) > 1


def test_no_template_matches_a_new_name(server):
    assert from_templates(server.client, f"other_{server.name}") == Definition()


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/_cluster/health", None),
        ("POST", "/a/_delete_by_query", {}),
        ("POST", "/a/_search?routing=1", {}),
        ("POST", "/a/_search", {"aggs": {}}),
        ("POST", "/a/_search", {"query": {"prefix": {"WORD": "a"}}}),
        ("POST", "/a/_bulk", {"update": {"_id": "1"}}),
    ],
)
def test_the_fake_fails_loudly_on_what_it_lacks(method, path, body):
    fake = FakeSearch()
    assert decode_json(fake.send("PUT", "/a", b"").body)["acknowledged"]
    with pytest.raises(NotImplementedError):
        fake.send(method, path, encode_json(body) if body else b"")
