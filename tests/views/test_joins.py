"""What a document holds, and how each kind of change reaches it."""

from decimal import Decimal

import pytest

from tests.support.records import delete, insert, move, of, truncate, update
from tests.support.views import FAMILY
from trailfold.config.table import TableSettings
from trailfold.search.views import assemble

PAIR = """
table = "S.PARENTS"
columns = ["ID"]
children.kids = { table = "S.KIDS", on.LINK = "LINK", columns = ["ID"] }
"""


def kids(view):
    return {d["ID"]: [kid["ID"] for kid in d["kids"]] for d in view.documents().values()}


def test_a_view_of_one_table_takes_one_line(view):
    view.declare('table = "S.ITEMS"')
    wide = Decimal("12345678901234567890.123456789")
    view.apply(ITEMS=[insert(1, 1, NAME="oak desk", PRICE=wide), insert(2, 2, NAME=None, PRICE=1)])
    assert view.documents() == {
        "1": {"ID": 1, "NAME": "oak desk", "PRICE": wide},
        "2": {"ID": 2, "NAME": None, "PRICE": 1},
    }
    assert view.found({"term": {"NAME.keyword": "oak desk"}}) == ["1"]


def test_each_kind_of_change_reaches_each_level(view):
    view.declare(FAMILY)
    view.apply(VISITS=[insert(8, 101, PET=10)])
    view.apply(VISITS=[insert(7, 100, PET=10)], PETS=[insert(3, 10, OWNER=1)])
    assert view.family() == {}
    view.apply(
        OWNERS=[insert(1, 1, NAME="a"), insert(2, 2, NAME="b")], PETS=[insert(4, 9, OWNER=2)]
    )
    assert view.family() == {1: {10: [100, 101]}, 2: {9: []}}

    for changes, family in (
        ({"VISITS": [update(10, 100, PET=9)]}, {1: {10: [101]}, 2: {9: [100]}}),
        ({"PETS": [update(11, 10, OWNER=2)]}, {1: {}, 2: {9: [100], 10: [101]}}),
        ({"PETS": [move(12, 10, 11, OWNER=2)]}, {1: {}, 2: {9: [100], 11: []}}),
        ({"PETS": [update(13, 11, OWNER=None)]}, {1: {}, 2: {9: [100]}}),
        ({"VISITS": [truncate(14)]}, {1: {}, 2: {9: []}}),
        ({"OWNERS": [move(15, 1, 3, NAME="a")], "PETS": [delete(16, 9)]}, {2: {}, 3: {}}),
        ({"OWNERS": [truncate(17)]}, {}),
    ):
        view.apply(**changes)
        assert view.family() == family
    assert view.notes() == 0


def test_columns_are_chosen_renamed_ordered_and_searched_in_any_letter_case(view):
    view.declare("""
        table = "S.orders"
        rename.nm = "name"
        search = ["name", "lines.item", "lines.QTY", "shop.town"]
        lookups.shop = { table = "S.shops", on.id = "shop", columns = [], rename.city = "town" }
        [children.lines]
        table = "S.lines"
        on.order_id = "id"
        columns = ["item", "qty"]
        order_by = ["qty desc", "item"]
        nested = true
    """)
    lines = [("rug", 2), ("desk", None), ("lamp", 10), ("kettle", 2)]
    view.apply(
        ORDERS=[insert(1, 1, NM="Ada", SHOP=5), insert(2, 2, NM="Ada", SHOP=6)],
        SHOPS=[insert(3, 5, CITY="Osaka")],
        LINES=[insert(9 + n, n, ORDER_ID=1, ITEM=i, QTY=q) for n, (i, q) in enumerate(lines)],
    )
    first, second = (view.documents()[id_] for id_ in "12")
    assert [line["item"] for line in first["lines"]] == ["lamp", "kettle", "rug", "desk"]
    assert first["search"] == ["Ada", "lamp", "kettle", "rug", "desk", "10", "2", "Osaka"]
    assert second == {
        "ID": 2,
        "SHOP": 6,
        "name": "Ada",
        "lines": [],
        "shop": None,
        "search": ["Ada"],
    }

    def lines_with(item, quantity):
        both = [{"match": {"lines.item": item}}, {"term": {"lines.qty": quantity}}]
        return view.found({"nested": {"path": "lines", "query": {"bool": {"filter": both}}}})

    assert (lines_with("lamp", 10), lines_with("lamp", 2)) == (["1"], [])


@pytest.mark.parametrize(
    ("kind", "one", "same", "near"),
    [
        (None, 12345678901234567, 12345678901234567, 12345678901234568),
        (None, Decimal("1.50"), Decimal("1.5"), Decimal("1.500000000000000001")),
        (None, "Oak Desk", "Oak Desk", "oak desk"),
        (None, "x" * 9000, "x" * 9000, "x" * 9001),
        (None, '*" OR', '*" OR', ""),
        (None, "2024-01-01 10:00:00", "2024-01-01:10:00:00.000", "2024-01-01 10:00:00.000001"),
        (
            "timestamp",
            "2024-01-01 10:00:00",
            "2024-01-01T11:00:00+01:00",
            "2024-01-01 10:00:00.0001",
        ),
        ("binary", "AAEC", "AAEC", "AAED"),
        ("double", 0.0, -0.0, 1e-300),
        ("string", Decimal("1.5"), Decimal("1.50"), "1.50"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_rows_join_exactly_where_their_values_are_equal(search, view, kind, one, same, near):
    if kind:
        search.settings.tables[f"{search.schema}.*"] = TableSettings(types={"LINK": kind})
    view.declare(PAIR)
    view.apply(PARENTS=[insert(1, 1, LINK=one), insert(2, 2, LINK=near), insert(3, 3, LINK=None)])
    view.apply(KIDS=[insert(4, 10, LINK=same), insert(5, 20, LINK=near), insert(6, 30, LINK=None)])
    assert (kids(view), search.letters()) == ({1: [10], 2: [20], 3: []}, [])


@pytest.mark.parametrize(
    ("kind", "rising"),
    [
        (None, ["-1", 9, "10", 100]),
        (
            "timestamp",
            ["2024-10-27 02:30:00+02:00", "2024-10-27 02:10:00+01:00", "2024-10-27 02:00:00"],
        ),
    ],
)
def test_children_are_ordered_by_value_and_not_by_spelling(search, view, kind, rising):
    search.settings.tables[f"{search.schema}.*"] = TableSettings(types={"AT": kind} if kind else {})
    view.declare(PAIR.replace(" }", ', order_by = ["AT desc"] }'))
    rows = [insert(2 + n, n, LINK=1, AT=value) for n, value in enumerate(rising)]
    view.apply(PARENTS=[insert(1, 1, LINK=1)], KIDS=rows)
    assert kids(view) == {1: sorted(range(len(rising)), reverse=True)}


def test_a_join_of_text_to_fractions_is_refused_and_to_integers_is_not(search, view):
    view.declare(PAIR)
    view.apply(PARENTS=[insert(1, 1, LINK=7)], KIDS=[insert(2, 10, LINK="7")])
    assert kids(view) == {1: [10]}
    view.declare(PAIR.replace("LINK", "PRICE"))
    chunk = view.chunk(PARENTS=[update(3, 1, PRICE=2.5)], KIDS=[update(4, 10, PRICE="2.50")])
    [error] = search.try_apply(chunk).errors()
    assert "kids joins on PRICE, where one side is text" in error


def test_a_column_whose_name_is_escaped_can_be_searched(view):
    view.declare("""table = "S.ITEMS"\nsearch = ["_id", '"a.b"']""")
    view.apply(ITEMS=[insert(1, 1, **{"_id": "x", "a.b": "y"})])
    assert view.documents()["1"]["search"] == ["x", "y"]


def test_a_shared_look_up_that_is_too_large_is_not_read_for_each_document(
    search, view, proxy, monkeypatch
):
    monkeypatch.setattr(assemble, "MAX_ROWS", 20)
    view.declare(PAIR)
    view.apply(
        **{
            t: [insert(n + 1, n, LINK=1) for n in range(c)]
            for t, c in (("PARENTS", 9), ("KIDS", 21))
        }
    )
    assert (len(search.letters()), len(proxy.sent("_kids/_search"))) == (9, 1)


def test_a_table_joins_itself_and_is_found_under_its_catalog(search, view):
    view.declare("""
        table = "S.STAFF"
        columns = ["NAME"]
        lookups.boss = { table = "S.STAFF", on.ID = "BOSS", columns = ["NAME"] }
    """)
    table = f"TPDB.{search.schema}.STAFF"
    search.apply(of(table, insert(1, 1, NAME="Ada", BOSS=None), insert(2, 2, NAME="Bo", BOSS=1)))
    search.apply(of(table, update(3, 1, NAME="Ida")))
    assert view.documents() == {
        "1": {"NAME": "Ida", "boss": None},
        "2": {"NAME": "Bo", "boss": {"NAME": "Ida"}},
    }


def test_a_view_goes_by_the_sources_names(search, view):
    renamed = TableSettings(target=f"{search.schema}.CHILDREN", rename={"LINK": "PARENT"})
    search.settings.tables[f"{search.schema}.KIDS"] = renamed
    view.declare(PAIR)
    view.apply(PARENTS=[insert(1, 1, LINK=7)], KIDS=[insert(2, 10, LINK=7)])
    assert kids(view) == {1: [10]}


def test_thousands_of_children_on_several_shards_are_all_there_or_refused_by_name(
    search, view, monkeypatch
):
    search.request("PUT", f"/{search.schema.lower()}_kids", {"settings": {"number_of_shards": 3}})
    view.declare(PAIR)
    many = list(range(12_000))
    view.apply(
        PARENTS=[insert(1, 1, LINK=1), insert(2, 2, LINK=2)],
        KIDS=[insert(10 + n, n, LINK=1) for n in many],
    )
    assert kids(view) == {1: many, 2: []}

    monkeypatch.setattr(assemble, "MAX_ROWS", len(many))
    view.apply(KIDS=[insert(20_000, -1, LINK=1), insert(20_001, -2, LINK=2)])
    [letter] = search.letters()
    assert (letter["target"], letter["table"], letter["key"]) == ("view", view.name, "1")
    assert f"over 12,000 rows or 32 MiB of {search.schema}.KIDS" in letter["reason"]
    assert kids(view) == {1: many, 2: [-2]}


def test_a_look_up_that_finds_two_rows_is_a_dead_letter_until_it_finds_one(search, view):
    view.declare(PAIR.replace("children.kids", "lookups.kid"))
    view.apply(
        PARENTS=[insert(1, 1, LINK=1), insert(2, 2, LINK=2)],
        KIDS=[insert(3, 10, LINK=1), insert(4, 11, LINK=1)],
    )
    [letter] = search.letters()
    assert "the look-up kid finds more than one row" in letter["reason"]
    assert list(view.documents()) == ["2"]
    view.apply(KIDS=[delete(5, 10)])
    assert (view.documents()["1"], search.letters()) == ({"ID": 1, "kid": {"ID": 11}}, [])


def test_a_join_on_a_field_that_cannot_be_matched_is_refused_and_the_rows_still_land(search, view):
    mappings = {"properties": {"LINK": {"type": "text"}}}
    search.request("PUT", f"/{search.schema.lower()}_kids", {"mappings": mappings})
    view.declare(PAIR)
    chunk = view.chunk(PARENTS=[insert(1, 1, LINK="a b")], KIDS=[insert(2, 10, LINK="a b")])
    [error] = search.try_apply(chunk).errors()
    assert "it joins on LINK, which" in error
    assert list(search.documents(table=f"{search.schema}.KIDS")) == ["10"]
