"""With no command run, an index that others filled is written only if no row would double."""

import json
import re
from decimal import Decimal

import pytest

from tests.support.records import insert, record, truncate, update
from tests.support.replicat import fill
from trailfold.doctor.checks import examine

SECRET = "hunter2"


def refusal(site, *records):
    before = site.documents(), site.request("GET", f"/{site.index}/_mapping")
    [error] = site.try_apply(list(records)).errors()
    assert (site.documents(), site.request("GET", f"/{site.index}/_mapping")) == before
    assert SECRET not in error
    assert site.letters() == []
    return error


def change(**image):
    return record("U", 1, after=image | {"N": 1}, primary_keys=list(image))


TIMES = ["2020-01-01:00:00:00.500", "2020-01-02:00:00:00.000"]


@pytest.mark.parametrize(
    ("documents", "key", "form"),
    [
        ({"1|1": {"A": 1, "B": 1}, "2|1": {"A": 1, "B": 2}}, {"A": 1, "B": 2}, "{B}|{A}"),
        ({"x_1": {"A": "x", "B": 1}, "y_z_2": {"A": "y_z", "B": 2}}, {"A": "x", "B": 1}, "{A}_{B}"),
        ({"1.25": {"A": "1.25"}, "1.50": {"A": "1.50"}}, {"A": Decimal("1.50")}, "{A:.2}"),
        ({"order-1": {"A": 1}, "order-2": {"A": 2}}, {"A": 1}, "order-{A}"),
        ({t: {"A": t} for t in TIMES}, {"A": "2020-01-01 00:00:00.5"}, "{A::.3}"),
    ],
)
def test_ids_of_another_form_are_refused_with_the_setting_that_matches(
    search, documents, key, form
):
    fill(search, documents)
    [suggested] = re.findall(r'`id = "(.*)"`', refusal(search, change(**key)))
    assert suggested == form
    search.configure(id=suggested)
    search.apply([change(**key)])
    assert search.documents().keys() == documents.keys()
    assert len(search.found({"term": {"N": 1}})) == 1


@pytest.mark.parametrize(
    ("documents", "mappings", "cause"),
    [
        ([{"ID": n} for n in range(5)], {}, "No `id` setting was found"),
        ({f"{SECRET}-1": {"ID": 1}}, {}, "No `id` setting was found"),
        ({f"{SECRET}-{n}": {"ID": n, "T": SECRET} for n in (1, 3)}, {}, "No `id` setting"),
        ({SECRET: {"CODE": SECRET}}, {}, "lack the key (ID)"),
        ({"1": {"ID": 1, "_routing": SECRET}}, {}, "custom routing"),
        ({"1": {"ID": 1, "_routing": "1"}}, {"_routing": {"required": True}}, "custom routing"),
        ({"1": {"id": 1, "a": 1}}, {}, '`rename = { "A" = "a", "ID" = "id" }`'),
        ({"1": {"ID": 1, "a": 1}}, {"dynamic": False}, '`rename = { "A" = "a" }`'),
        ({"1": {"ID": 1}}, {"properties": {"_trail": {"type": "text"}}}, "uses the field _trail"),
        ({"1": {"ID": 1, "_trail": {"by": SECRET}}}, {}, "uses the field _trail"),
        ({"1": {"ID": 1, "_trail": SECRET}}, {"dynamic": False}, "uses the field _trail"),
    ],
)
def test_what_would_double_or_lose_rows_is_refused(search, documents, mappings, cause):
    fill(search, documents, mappings=mappings)
    assert cause in refusal(search, update(1, 1, A=2))


def reindex(site, source, target, **definition):
    site.request("PUT", f"/{target}", definition)
    site.request("POST", f"/{source}/_refresh")
    site.request("POST", "/_reindex", {"source": {"index": source}, "dest": {"index": target}})
    site.request("DELETE", f"/{source}")


@pytest.mark.parametrize("updates", [[], [update(2, 1, A=2)]])
def test_a_copy_that_mapped_trail_by_itself_takes_any_position_and_no_more_fields(search, updates):
    search.apply([insert(1, 1, A=1), *updates])
    reindex(search, search.index, copy := f"{search.index}-copy")
    search.request("PUT", f"/{copy}/_alias/{search.index}")
    before = search.fields()["_trail"]["properties"]
    search.apply([update(10**40, 1, B=1), update(10**41, 1, C=1)])
    search.apply([update(3, 1, A=3, B=0)])
    search.assert_holds({"ID": 1, "A": 3, "B": 1, "C": 1})
    assert search.fields()["_trail"]["properties"] == before


def test_a_copy_that_took_positions_for_numbers_is_refused_with_a_remedy_that_works(search):
    search.apply([insert(1, 1, A=1)])
    copy, second = f"{search.index}-1", f"{search.index}-2"
    reindex(search, search.index, copy, mappings={"numeric_detection": True})
    search.request("PUT", f"/{copy}/_alias/{search.index}")
    [mappings] = re.findall(r"`(\{.*\})`", refusal(search, update(10**40, 1, A=2)))
    reindex(search, copy, second, mappings=json.loads(mappings))
    search.request("PUT", f"/{second}/_alias/{search.index}")
    search.apply([update(10**40, 1, A=2)])
    search.assert_holds({"ID": 1, "A": 2})


def test_a_needless_id_setting_is_named_also_by_the_doctor(search):
    fill(search, {"1": {"ID": 1}})
    search.configure(id="#{ID}")
    assert "Remove the table's `id`" in refusal(search, update(1, 1))
    findings = examine(lambda: search.settings, [str(search.root / "bucket")])
    assert ["Remove the table's `id`" in f.text for f in findings if f.is_fault] == [True]


def test_a_time_key_that_the_source_zone_would_move_is_refused(search):
    time = "2020-01-01 12:00:00"
    fill(search, {time: {"A": time}})
    search.declare(A="timestamp")
    search.settings.time_zone = "Europe/Paris"
    assert "rows would double" in refusal(search, change(A=time))
    search.declare(A="string")
    search.apply([change(A=time)])
    assert search.documents() == {time: {"A": time, "N": 1}}


def test_a_strict_mapping_gets_trail_and_names_the_column_that_it_lacks(search):
    fields = {"ID": {"type": "long"}, "A": {"type": "long"}}
    fill(search, {"1": {"ID": 1}}, mappings={"dynamic": "strict", "properties": fields})
    assert "strict and lacks B" in refusal(search, update(1, 1, A=1, B=1))
    search.configure(drop=("B",))
    search.apply([update(1, 1, A=1, B=1)])
    search.assert_holds({"ID": 1, "A": 1})


def test_a_truncate_that_comes_first_does_not_spare_the_index_its_check(search):
    search.request("PUT", f"/{search.index}")
    search.apply([truncate(1)])
    search.request("POST", f"/{search.index}/_doc", {"ID": 1})
    assert "rows would double" in refusal(search, insert(2, 1))


def test_an_alias_with_a_filter_or_of_several_indexes_is_refused(search):
    alias = {search.index: {"filter": {"term": {"ID": 1}}}}
    fill(search, {"1": {"ID": 1}, "2": {"ID": 2}}, f"{search.index}-1", aliases=alias)
    assert "alias with a filter" in refusal(search, truncate(1))
    search.request("PUT", f"/{search.index}-2", {"aliases": {search.index: {}}})
    assert "alias of 2 indexes" in refusal(search, truncate(1))


def test_a_data_stream_is_refused(search):
    template = {"index_patterns": [search.index], "data_stream": {}}
    search.request("PUT", f"/_index_template/{search.index}", template)
    try:
        search.request("PUT", f"/_data_stream/{search.index}")
        assert "is a data stream" in refusal(search, insert(1, 1))
    finally:
        search.request("DELETE", f"/_data_stream/{search.index}")
        search.request("DELETE", f"/_index_template/{search.index}")
