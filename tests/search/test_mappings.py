from decimal import Decimal

from tests.support.records import delete, insert


def test_a_delete_creates_the_index_under_the_tables_name(search):
    search.apply([delete(1, 1) | {"table": f"{search.schema}.C##APP.Items"}])
    assert search.request("GET", f"/{search.schema.lower()}_c__app_items/_count")["count"] == 0


def test_text_is_searched_and_exact_values_are_filtered_and_aggregated(search):
    long = "word " * 200
    search.apply([insert(1, 1, A="Red Fox"), insert(2, 2, A="Red Fox"), insert(3, 3, A=long)])
    assert search.found({"match": {"A": "fox"}}) == ["1", "2"]
    assert search.found({"term": {"A.keyword": long}}) == ["3"]
    body = {"aggs": {"a": {"terms": {"field": "A.keyword", "size": 1}}}}
    [top] = search.request("POST", f"/{search.index}/_search", body)["aggregations"]["a"]["buckets"]
    assert top == {"key": "Red Fox", "doc_count": 2}


def test_numbers_too_wide_for_a_double_get_an_exact_subfield(search):
    search.deliver([insert(1, 1, A=1)], [insert(2, 2, A=10**20), insert(3, 3, A=10**20 + 1)])
    assert search.found({"term": {"A.keyword": str(10**20 + 1)}}) == ["3"]


def create(search, **mappings):
    search.request("PUT", f"/{search.index}", {"mappings": mappings})


def test_goldengates_times_reach_a_plain_date_field(search):
    create(search, properties={"AT": {"type": "date"}})
    search.apply([insert(1, 1, AT="1994-09-30:15:33:00.123456789")])
    search.assert_holds({"ID": 1, "AT": "1994-09-30T15:33:00.123456789"})


def test_a_users_template_and_its_dynamic_rules_apply(search):
    rules = [
        {"codes": {"match": "*_CODE", "mapping": {"type": "keyword"}}},
        {"whole": {"match_mapping_type": "long", "unmatch": "ID", "mapping": {"type": "short"}}},
    ]
    mappings = {"dynamic_templates": rules, "properties": {"A": {"type": "keyword"}}}
    template = {"settings": {"number_of_shards": 2}, "mappings": mappings}
    body = {"index_patterns": [search.index], "template": template}
    search.request("PUT", f"/_index_template/{search.index}", body)

    search.apply([insert(1, 1, A="a", ZIP_CODE="z", N=1, B="b"), insert(2, 2, N=Decimal("1.5"))])

    types = {name: field["type"] for name, field in search.fields().items()}
    assert types == {
        "A": "keyword",
        "ZIP_CODE": "keyword",
        "N": "short",
        "ID": "long",
        "B": "text",
        "_trail": "object",
    }
    assert [letter["key"] for letter in search.letters()] == ["2"]


def test_a_strict_mapping_gains_no_columns(search):
    create(search, dynamic="strict", properties={"ID": {"type": "long"}})
    search.apply([insert(1, 1), insert(2, 2, A="a")])
    search.assert_holds({"ID": 1})
    assert "strict" in search.letters()[0]["reason"]


def test_an_index_that_drops_part_of_the_source_is_refused(search):
    create(search, _source={"excludes": ["A"]})
    [error] = search.try_apply([insert(1, 1)]).errors()
    assert "_source" in error


def test_a_mapping_that_the_index_refuses_fails_the_chunk_and_makes_no_letters(search):
    search.request("PUT", f"/{search.index}", {"settings": {"mapping.total_fields.limit": 3}})
    [error] = search.try_apply([insert(1, 1, A="a", B="b")]).errors()
    assert "Limit of total fields" in error
    assert search.letters() == []


def test_a_table_too_wide_for_the_default_field_limit_lands(search):
    columns = {f"C{number}": "text" for number in range(600)}
    search.apply([insert(1, 1, **columns)])
    search.assert_holds({"ID": 1, **columns})


def test_declared_types_decide_the_mapping(search):
    search.declare(ID="string", a="bigint", B="binary")
    search.apply([insert(1, 1, A=1, B="AP8=")])
    assert [search.fields()[name]["type"] for name in ("ID", "A", "B")] == [
        "text",
        "long",
        "binary",
    ]
