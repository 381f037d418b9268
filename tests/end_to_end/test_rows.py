"""What each target must hold, on real OpenSearch and real Delta tables."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.support.records import delete, insert, move, record, truncate, update
from trailfold.local.file_writer import avro_op_chunk, avro_row_chunk
from trailfold.pipeline import rounds

WIDE = Decimal("12345678901234567890.12345")
ARRIVALS = {
    "a late NULL does not clear a newer value, nor a late value a newer NULL": (
        [[update(9, 1, A=9, B=None)], [update(7, 1, A=None, B=7)]],
        [{"ID": 1, "A": 9}],
    ),
    "an update of an absent row inserts it": ([[update(5, 1, A=1)]], [{"ID": 1, "A": 1}]),
    "an insert replaces the whole row": (
        [[insert(1, 1, A=1, B=1)], [insert(5, 1, A=5)], [update(2, 1, B=2)]],
        [{"ID": 1, "A": 5}],
    ),
    "a late delete removes only older columns": (
        [[insert(1, 1, A=1, B=1)], [update(9, 1, A=9)], [delete(5, 1)]],
        [{"ID": 1, "A": 9}],
    ),
    "a key change comes before its insert": (
        [[move(5, 1, 2, A=1)], [insert(1, 1, A=0)]],
        [{"ID": 2, "A": 1}],
    ),
    "a truncate removes older rows, present or late": (
        [[insert(1, 1), insert(7, 7)], [truncate(5)], [insert(2, 2), insert(6, 6)], [truncate(5)]],
        [{"ID": 6}, {"ID": 7}],
    ),
    "a truncate comes first of all": ([[truncate(5)], [insert(1, 1), insert(6, 6)]], [{"ID": 6}]),
    "a truncate leaves nothing": ([[insert(1, 1)], [truncate(2)]], []),
    "a truncate in the middle of a chunk": (
        [[insert(1, 1, A=1)], [insert(2, 2, A=2), truncate(3), update(4, 2, B=4)]],
        [{"ID": 2, "B": 4}],
    ),
    "chunks overlap": (
        [[update(2, 1, A=2), update(9, 2, A=9)], [update(3, 1, A=3)], [update(5, 2, A=5, B=5)]],
        [{"ID": 1, "A": 3}, {"ID": 2, "A": 9, "B": 5}],
    ),
    "a chunk has a gap where a delete was": (
        [[delete(3, 1)], [insert(1, 1), delete(5, 2)]],
        [],
    ),
    "positions pass 64 bits": (
        [[update(2**64 + 1, 1, A=2)], [update(2**64, 1, A=1)], [update(99, 1, A=0)]],
        [{"ID": 1, "A": 2}],
    ),
    "a column grows wider than any value so far": (
        [[insert(1, 1, A=Decimal("1.5"))], [insert(2, 2, A=10**30 + 1)]],
        [{"ID": 1, "A": Decimal("1.5")}, {"ID": 2, "A": 10**30 + 1}],
    ),
    "wide keys differ in their last digit": (
        [[insert(1, 10**30, A=1), insert(2, 10**30 + 1, A=2)], [update(3, 10**30 + 1, A=3)]],
        [{"ID": 10**30, "A": 1}, {"ID": 10**30 + 1, "A": 3}],
    ),
    "one time with an offset has two spellings": (
        [[insert(1, "2020-01-01:10:00:00.5 +02:00")], [delete(2, "2020-01-01 10:00:00.50 +02:00")]],
        [],
    ),
    "text stays text": (
        [[insert(1, "'; DROP --", A='\x00\\ "${x}"\n😀')]],
        [{"ID": "'; DROP --", "A": '\x00\\ "${x}"\n😀'}],
    ),
}


@pytest.mark.parametrize("case", ARRIVALS)
def test_both_targets_hold_the_sources_rows_when(both, case):
    chunks, rows = ARRIVALS[case]
    both.deliver(*chunks)
    both.assert_holds(*rows)
    assert both.letters() == []


def test_a_chunk_larger_than_a_round_ends_the_same(both, monkeypatch):
    monkeypatch.setattr(rounds, "ROUND_CHANGES", 1)
    padding = "x" * 100_000
    log = [insert(n, n % 7, A=n, B=padding) for n in range(1, 21)] + [delete(21, 0)]
    assert both.apply(log).changes == 21
    assert both.merge().merged[both.table.lower()] > 3
    both.assert_holds(*({"ID": n % 7, "A": n, "B": padding} for n in range(15, 21)))


def test_every_avro_type_reaches_both_targets(both):
    types = {
        "ID": "int",
        "BIG": "long",
        "REAL": "double",
        "MONEY": {"type": "bytes", "logicalType": "decimal", "precision": 25, "scale": 5},
        "AT": {"type": "long", "logicalType": "timestamp-micros"},
        "DAY": {"type": "int", "logicalType": "date"},
        "FLAG": "boolean",
        "BLOB": "bytes",
        "TEXT": "string",
    }
    at = datetime(1, 1, 1, 0, 0, 0, 1, UTC)
    plain = {"BIG": -(2**63), "MONEY": WIDE, "FLAG": False, "TEXT": "é"}
    row = {**plain, "REAL": 0.1, "AT": at, "DAY": date(9999, 12, 31), "BLOB": b"\x00\xff"}

    both.deliver(avro_op_chunk(both.named([insert(1, 1, **row)]), types), [update(2, 1, TEXT="é")])

    assert both.table_rows() == [{"ID": 1, **row}]
    assert list(both.column_types().values()) == (
        [
            "integer",
            "long",
            "double",
            "decimal(25,5)",
            "timestamp",
            "date",
            "boolean",
            "binary",
            "string",
        ]
    )
    assert both.documents() == {
        "1": {
            **plain,
            "ID": 1,
            "REAL": Decimal("0.1"),
            "AT": "0001-01-01 00:00:00.000001",
            "DAY": "9999-12-31",
            "BLOB": "AP8=",
        }
    }
    assert both.found({"range": {"AT": {"lt": "0001-01-02"}}}) == ["1"]


def test_the_row_layouts_key_change_is_a_delete_and_an_insert_at_one_position(both):
    types = {"ID": "long", "A": "string"}
    chunks = [[insert(5, 2, A="a")], [delete(5, 1)], [insert(1, 1, A="a"), delete(5, 2)]]
    both.deliver(*(avro_row_chunk(both.named(chunk), types) for chunk in chunks))
    both.assert_holds({"ID": 2, "A": "a"})


def test_one_bad_row_is_a_dead_letter_and_the_rest_land(site):
    site.deliver([insert(1, 1, A=1)])
    chunk = site.upload([insert(2, 2, A=2), insert(3, 3, A="three", B="b"), update(4, 3, B="c")])
    site.deliver(chunk, chunk)

    site.assert_holds({"ID": 1, "A": 1}, {"ID": 2, "A": 2})
    [letter] = site.letters()
    assert (letter["chunk"], int(letter["position"]), letter["key"]) == (chunk.location, 3, "3")
    assert "A is not a number" in letter["reason"]
    assert letter["row"]["values"] == {"ID": 3, "A": "three", "B": "c"}


def test_a_dead_letter_names_every_chunk_that_it_holds_back_and_is_not_replaced(site):
    site.deliver([insert(1, 1, A=1)])
    bad, good = site.upload([update(2, 1, A="x")]), site.upload([update(3, 1, B="new")])
    site.apply(bad, good)
    site.apply(bad)
    held_back = sorted((letter["chunk"], letter["other_chunks"]) for letter in site.letters())
    assert held_back == [(bad.location, []), (bad.location, [good.location])]


def test_a_key_that_is_declared_a_number_is_one_key_also_as_text(both):
    both.declare(ID="decimal(10,2)")
    both.deliver([insert(1, Decimal("1.50")), insert(2, 2)], [delete(3, "1.50")])
    both.assert_holds({"ID": 2})


@pytest.mark.parametrize("declared", ["date", "timestamp"])
def test_a_key_that_is_declared_a_time_is_one_key_in_any_spelling(both, declared):
    both.declare(ID=declared)
    both.deliver([insert(1, "2024-01-02")], [delete(2, "2024-01-02:02:00:00 +02:00")])
    both.assert_holds()
    assert both.letters() == []


def test_a_key_that_is_only_in_the_before_image_is_mapped_as_one(search):
    search.apply([record("U", 1, {"ID": Decimal("1234567.25")}, {"NO.": "x"})])
    assert search.fields()["ID"]["type"] == "double"


def test_a_key_change_of_a_row_from_before_the_first_insert_is_checked_too(warehouse):
    warehouse.apply([move(5, 1, 2)])
    warehouse.apply([insert(6, 7, A=1)])
    assert ["without A" in letter["reason"] for letter in warehouse.letters()] == [True]


def test_a_bad_value_that_a_truncate_removed_is_no_dead_letter(site):
    site.deliver([insert(1, 1, A=1)], [insert(2, 2, A="x"), truncate(3), update(4, 2, B="b")])
    site.assert_holds({"ID": 2, "B": "b"})
    assert site.letters() == []


def test_a_column_added_after_a_key_change_is_not_held_against_it(warehouse):
    warehouse.apply([insert(1, 1, A=1), move(2, 1, 2, A=1)])
    warehouse.apply([insert(3, 3, A=1, B=1)])
    assert warehouse.letters() == []


def test_a_table_whose_key_changes_is_refused_before_rows_double(site):
    site.deliver([insert(1, 1, A=5)])
    [error] = site.try_apply([update(2, 1, A=6) | {"primary_keys": ["A"]}]).errors()
    assert "was (ID) and is now (A)" in error


def test_a_broken_chunk_fails_alone(both):
    broken = both.upload(b'{"table": "S.T", "op')
    report = both.try_apply([insert(1, 1)], broken, [insert(2, 2)])
    assert list(report.failures) == [broken.location]
    both.merge()
    both.assert_holds({"ID": 1}, {"ID": 2})


def test_one_targets_outage_holds_up_no_other_and_makes_no_dead_letters(both):
    both.settings.opensearch.url = "http://user:hunter2@127.0.0.1:9"
    both.settings.opensearch.retry_seconds = 0.1
    chunk = both.upload([insert(1, 1)])
    [error] = both.try_apply(chunk).errors()
    assert "http://127.0.0.1:9" in error
    assert "hunter2" not in error
    both.merge()
    assert (both.table_rows(), both.letters()) == ([{"ID": 1}], [])

    both.settings.opensearch.url = both.url
    both.deliver(chunk)
    both.assert_holds({"ID": 1})
