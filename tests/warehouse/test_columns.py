import time
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow
import pytest
from deltalake import write_deltalake

from tests.support.records import insert, update
from tests.support.site import Site
from trailfold.config.source import PrefixedSource
from trailfold.local.file_writer import avro_op_chunk
from trailfold.pipeline.merge import merge_tick


def test_awkward_paths_and_table_names_stay_inside_the_warehouse(tmp_path):
    site = Site(tmp_path / "my data [1] é", "C##APP", warehouse=True)
    site.deliver([insert(1, 1) | {"table": "C##APP./it's a `t`"}])
    site.assert_holds({"ID": 1}, table="c##app._it's a `t`")
    assert [path.name for path in tmp_path.iterdir()] == ["my data [1] é"]


def test_a_whole_key_widens_for_a_fraction(warehouse):
    warehouse.deliver([insert(1, 1, A=1)], [insert(2, Decimal("1.5"), A=2), update(3, 1, A=3)])
    warehouse.assert_holds({"ID": 1, "A": 3}, {"ID": Decimal("1.5"), "A": 2})


def test_an_avro_column_follows_its_schema_when_it_is_widened(warehouse):
    def chunk(id_, value, avro_type):
        return avro_op_chunk(
            warehouse.named([insert(id_, id_, A=value)]), {"ID": "int", "A": avro_type}
        )

    warehouse.deliver(chunk(2, 2, "int"), chunk(3, 2**40, "long"), chunk(1, 1, "int"))
    warehouse.assert_holds({"ID": 1, "A": 1}, {"ID": 2, "A": 2}, {"ID": 3, "A": 2**40})
    assert warehouse.column_types()["A"] == "long"


def test_a_number_past_38_digits_is_a_dead_letter_whose_remedy_works(warehouse):
    third = "0." + "3" * 40
    chunk = warehouse.upload([insert(2, 2, A=Decimal(third)), insert(3, 3, A=100)])
    warehouse.deliver([insert(1, 1, A=Decimal("1.50"))], chunk)
    warehouse.assert_holds({"ID": 1, "A": Decimal("1.5")}, {"ID": 3, "A": 100})
    assert "too many digits" in warehouse.letters()[0]["reason"]

    warehouse.declare(A="string")
    warehouse.deliver(chunk)
    warehouse.assert_holds({"ID": 1, "A": "1.5"}, {"ID": 2, "A": third}, {"ID": 3, "A": "100"})


def test_the_machines_time_zone_moves_no_timestamp(warehouse, monkeypatch):
    warehouse.declare(AT="timestamp")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        warehouse.deliver([insert(1, 1, AT="2020-01-01 12:00:00")])
    time.tzset()
    warehouse.assert_holds({"ID": 1, "AT": datetime(2020, 1, 1, 12, tzinfo=UTC)})


def test_a_column_of_short_numbers_can_be_declared_a_double_later(warehouse):
    warehouse.deliver([insert(n, n, A=Decimal(n) / 1000 + 123456) for n in range(1, 200)])
    warehouse.declare(A="double")
    warehouse.deliver([insert(200, 200, A=Decimal("123456.2"))])
    warehouse.assert_holds(*({"ID": n, "A": float(f"123456.{n:03}")} for n in range(1, 201)))


def test_a_declared_type_that_cannot_hold_what_was_staged_is_refused(warehouse):
    warehouse.deliver([insert(1, 1, A=Decimal("1.5"))])
    warehouse.declare(A="int")
    [error] = warehouse.try_apply([insert(2, 2, A=2)]).errors()
    assert "A is declared as int" in error


def test_a_column_that_starts_with_an_endless_fraction_takes_every_later_number(warehouse):
    third = "0." + "3" * 38
    warehouse.deliver([insert(1, 1, A=Decimal(third))], [insert(2, 2, A=100)])
    warehouse.assert_holds({"ID": 1, "A": third}, {"ID": 2, "A": "100"})


def test_an_insert_clears_the_columns_of_someone_elses_table_that_it_lacks(warehouse):
    rows = {"ID": [1, 2], "A": [0.5, 0.5], "B": ["old", "old"]}
    write_deltalake(warehouse.table_folder(), pyarrow.table(rows))
    warehouse.deliver([insert(1, 1, A=Decimal("2.1")), update(2, 2, A=3)])
    warehouse.assert_holds({"ID": 1, "A": 2.1}, {"ID": 2, "A": 3.0, "B": "old"})


def test_someone_elses_table_keeps_its_types_and_waits_rather_than_round(warehouse):
    integers = pyarrow.array([1, 2], pyarrow.int32())
    write_deltalake(warehouse.table_folder(), pyarrow.table({"id": integers, "a": integers}))
    warehouse.deliver([update(1, 1, A=10)])
    warehouse.assert_holds({"id": 1, "a": 10}, {"id": 2, "a": 2})

    other = insert(3, 1) | {"table": f"{warehouse.schema}.OTHER"}
    warehouse.apply([update(2, 2, A=Decimal("2.5")), other])
    report = merge_tick(warehouse.settings)
    assert "column a is int" in report.errors[0]
    assert list(report.merged) == [f"{warehouse.schema.lower()}.other"]
    warehouse.assert_holds({"id": 1, "a": 10}, {"id": 2, "a": 2})


@pytest.mark.parametrize(
    ("kind", "good", "stored", "bad"),
    [
        ("smallint", 32767, 32767, 32768),
        ("float", Decimal("0.5"), 0.5, Decimal("0.123456789")),
        ("float", Decimal("5.099999904632568"), 5.099999904632568, 2**24 + 1),
    ],
)
def test_someone_elses_narrow_column_takes_only_what_it_holds(embedded, kind, good, stored, bad):
    embedded.make_table({"id": "int", "a": kind}, "1, NULL")
    embedded.deliver([update(1, 1, A=good)])
    embedded.apply([update(2, 1, A=bad)])
    assert f"column a is {kind}" in embedded.try_merge().errors[0]
    embedded.assert_holds({"ID": 1, "A": stored})


def test_someone_elses_table_without_the_key_is_held(embedded):
    embedded.make_table({"code": "int"}, "1")
    embedded.apply([update(1, 1, CODE=1)])
    assert "lacks the key column ID" in embedded.try_merge().errors[0]


def test_a_time_with_no_zone_is_not_guessed_when_the_sources_differ(embedded):
    embedded.settings.sources = [PrefixedSource(prefix="/elsewhere", time_zone="Asia/Tokyo")]
    embedded.make_table({"id": "int", "at": "timestamp"}, "1, NULL")
    embedded.deliver([update(1, 1, AT="2020-01-01 00:00:00Z")])
    embedded.apply([update(2, 1, AT="2020-01-01 00:00:00")])
    assert "column at is timestamp" in embedded.try_merge().errors[0]


def test_a_change_of_type_that_cannot_be_followed_holds_the_table_with_its_fix(warehouse):
    def chunk(id_, value, avro_type):
        return avro_op_chunk(
            warehouse.named([insert(id_, id_, A=value)]), {"ID": "int", "A": avro_type}
        )

    warehouse.deliver(chunk(1, True, "boolean"))
    [error] = warehouse.try_apply(retyped := warehouse.upload(chunk(2, 5, "int"))).errors()
    assert "A was boolean, and a chunk has it as int. Declare it as a string" in error
    warehouse.declare(A="string")
    warehouse.deliver(retyped, chunk(3, False, "boolean"))
    warehouse.assert_holds({"ID": 1, "A": "true"}, {"ID": 2, "A": "5"}, {"ID": 3, "A": "false"})


def test_two_spellings_of_a_key_in_one_file_make_one_row(warehouse):
    warehouse.deliver([insert(1, Decimal("1.5"), A=1), update(2, "1.50", A=2)])
    warehouse.assert_holds({"ID": Decimal("1.5"), "A": 2})


def test_someone_elses_table_gets_a_new_column_once_a_value_tells_its_type(embedded):
    embedded.make_table({"id": "int"}, "1")
    embedded.deliver([update(1, 1, N=None, A="a")], [update(2, 1, N=5)])
    embedded.assert_holds({"ID": 1, "N": 5, "A": "a"})
