"""Values and names that a target is apt to bend."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.support.records import insert, update
from tests.support.site import assert_same


def test_each_number_is_found_by_its_own_value(both):
    big, half = 12345678901234568, Decimal("0.5")
    both.deliver([insert(1, big, A=0)], [insert(2, big + 1, A=half)])
    both.assert_holds({"ID": big, "A": 0}, {"ID": big + 1, "A": half})
    for id_, value in ((big, 0), (big + 1, 0.5)):
        assert both.found({"term": {"ID": id_}}) == both.found({"term": {"A": value}}) == [str(id_)]
    assert both.found({"range": {"A": {"gt": 0.25}}}) == [str(big + 1)]


def test_a_wide_decimal_keeps_its_digits_when_another_column_changes(both):
    wide = Decimal("12345678901234567890.12345")
    both.deliver([insert(1, 1, A=wide, B=0)], [update(2, 1, B=Decimal("0.5"))])
    both.assert_holds({"ID": 1, "A": wide, "B": Decimal("0.5")})


def test_awkward_column_names_are_all_kept_and_distinct(both):
    # By the source's name, the index's and the table's.
    names = {
        "A": ("A", "A"),
        "a": ("a", "a_2"),
        "A.B": ("A%2EB", "A_B"),
        "A%2EB": ("A%252EB", "A_2EB"),
        "NO.": ("NO%2E", "NO_"),
        "_id": ("%5Fid", "_id"),
        "_trail": ("%5Ftrail", "_trail"),
        "AMT$": ("AMT$", "AMT$"),
        "PCT%": ("PCT%", "PCT_"),
        "two words": ("two words", "two_words"),
        "x` --": ("x` --", "x____"),
        "floor": ("floor", "floor"),
    }
    both.deliver([insert(1, 1)], [update(2, 1, **{c: c for c in names})])
    both.deliver([update(3, 1, **{"A.B": "A.B"})])
    assert_same(both.documents().values(), [{"ID": 1} | {f: c for c, (f, _) in names.items()}])
    assert_same(both.table_rows(), [{"ID": 1} | {name: c for c, (_, name) in names.items()}])


def test_times_in_any_spelling_answer_ranges(both):
    times = [
        "0001-01-01 00:00:00",
        "2020-05-13:15:40:19",
        "2020-05-13 15:40:19.67",
        "2020-05-13 15:40:19.670000000",
        "2020-05-13T15:40:19.670Z",
        "2020-05-13 17:40:19.670000 +02:00",
        "2020-05-13 08:40:19.67 US/Pacific",
        "9999-12-31 23:59:59.999999",
    ]
    both.deliver([insert(n, n, AT=time) for n, time in enumerate(times, start=1)])

    def within(**bounds):
        return "".join(both.found({"range": {"AT": bounds}}))

    assert within(gte="0001-01-01", lte="9999-12-31") == "12345678"
    assert within(gt="2020-05-13T15:40:19.5", lt="2020-05-13 15:40:20") == "34567"

    # A table takes text for times only when it is told to.
    both.table += "_TYPED"
    both.declare(AT="timestamp")
    both.deliver([insert(n, n, AT=time) for n, time in enumerate(times, start=1)])
    second = datetime(2020, 5, 13, 15, 40, 19, tzinfo=UTC)
    instants = [datetime.min, second, *[second.replace(microsecond=670_000)] * 5, datetime.max]
    wanted = [{"ID": n, "AT": at.replace(tzinfo=UTC)} for n, at in enumerate(instants, start=1)]
    assert_same(both.table_rows(), wanted)


def test_text_in_a_column_that_began_with_a_date_lands_as_it_is(both):
    texts = ["2024-01-01", "next week", "", "2024-01-02:10:00:00.50"]
    first, *others = (insert(n, n, A=text) for n, text in enumerate(texts, start=1))
    both.deliver([first], others)
    both.assert_holds(*(change["after"] for change in (first, *others)))
    assert both.found({"multi_match": {"query": "week", "lenient": True}}) == ["2"]
    assert both.found({"term": {"A.keyword": "next week"}}) == ["2"]


def test_a_column_that_is_new_and_null_is_added_and_takes_its_first_values_type(both):
    both.deliver([insert(1, 1, N=1, S="2024-01-01", F=True)], [update(2, 1, A=None, B=None)])
    types = {"ID": "long", "N": "decimal(38,18)", "S": "string", "F": "boolean"}
    assert both.column_types() == types | {"A": "string", "B": "string"}
    assert both.documents()["1"]["A"] is None

    both.deliver([insert(3, 2, A=Decimal("2.5"), B=False, C="c")])
    assert both.column_types() == types | {"A": "decimal(38,18)", "B": "boolean", "C": "string"}
    assert [both.fields()[name]["type"] for name in "AB"] == ["double", "boolean"]
    both.assert_holds(
        {"ID": 1, "N": 1, "S": "2024-01-01", "F": True},
        {"ID": 2, "A": Decimal("2.5"), "B": False, "C": "c"},
    )


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"type": "integer"}, 5, Decimal("5.5")),
        ({"type": "byte"}, 127, 128),
        ({"type": "long", "ignore_malformed": True}, 1, 2**63),
        ({"type": "double"}, Decimal("1.5"), ""),
        ({"type": "boolean"}, True, ""),
        ({"type": "ip"}, "127.0.0.1", "nowhere"),
        ({"type": "keyword"}, "short", "long" * 10_000),
        ({"type": "date", "format": "dd/MM/yyyy"}, "31/01/2020", "31/02/2020"),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_a_value_that_does_not_fit_its_field_is_a_dead_letter(search, field, good, bad):
    search.request("PUT", f"/{search.index}", {"mappings": {"properties": {"A": field}}})
    search.apply([insert(1, 1, A=bad), insert(2, 2, A=good)])
    search.assert_holds({"ID": 2, "A": good})
    assert search.fields()["A"] == field
    assert [letter["row"]["values"]["A"] for letter in search.letters()] == [bad]


@pytest.mark.parametrize(
    ("declared", "good", "stored", "bad"),
    [
        ("int", -(2**31), -(2**31), 2**31),
        ("bigint", Decimal("5.0"), 5, Decimal("5.5")),
        ("decimal(5,2)", "999.99", Decimal("999.99"), Decimal("1.001")),
        ("decimal(38,0)", Decimal("1E+37"), 10**37, Decimal("1E+5000")),
        ("double", Decimal("0.1"), 0.1, 2**53 + 1),
        ("double", "-Infinity", float("-inf"), Decimal("1E+400")),
        ("boolean", "true", True, 1),
        ("binary", "AP8=", b"\x00\xff", "not base64"),
        ("timestamp", "2020-01-01:02:00:00 +02:00", datetime(2020, 1, 1, tzinfo=UTC), "2020-02-30"),
        (
            "timestamp",
            "2020-01-01",
            datetime(2020, 1, 1, tzinfo=UTC),
            "2020-01-01 00:00:00.0000001",
        ),
        (
            "timestamp",
            "2020-01-01 01:00:00 Europe/Paris",
            datetime(2020, 1, 1, tzinfo=UTC),
            "2020-01-01 01:00:00 Europe/Nowhere",
        ),
        ("date", "2020-01-01 00:00:00", datetime(2020, 1, 1).date(), "2020-01-01 00:00:01"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_value_that_does_not_fit_its_column_is_a_dead_letter(
    warehouse, declared, good, stored, bad
):
    warehouse.declare(A=declared)
    warehouse.deliver([insert(1, 1, A=bad), insert(2, 2, A=good)])
    warehouse.assert_holds({"ID": 2, "A": stored})
    assert [letter["key"] for letter in warehouse.letters()] == ["1"]


@pytest.mark.parametrize("other", ["{}.A.B", "{}.a_b"])
def test_two_tables_that_would_share_an_index_are_refused_by_name(search, other):
    search.table, other = f"{search.schema}.A_B", other.format(search.schema)
    search.apply([insert(1, 1)])
    [error] = search.try_apply([insert(2, 2) | {"table": other}]).errors()
    assert f"{other} and {search.table}" in error
    search.assert_holds({"ID": 1})


def test_two_tables_that_would_share_a_delta_table_are_refused_by_name(warehouse):
    warehouse.deliver([insert(1, 1)])
    [error] = warehouse.try_apply([insert(2, 2) | {"table": warehouse.table.lower()}]).errors()
    assert f"{warehouse.table.lower()} and {warehouse.table}" in error
    warehouse.merge()
    warehouse.assert_holds({"ID": 1})
