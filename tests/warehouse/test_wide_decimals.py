"""Numbers that the embedded engine would round, if it saw their bounds in the Delta log."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.support.records import delete, insert, update
from tests.support.site import assert_same
from tests.warehouse.test_reading import engine_of
from trailfold.errors import TableError
from trailfold.local import delta_bounds
from trailfold.local.delta_bounds import drop_inexact_bounds, exact_properties
from trailfold.warehouse.reading import read_table

WIDE = Decimal("1234567890.123456789")
NEXT = Decimal("1234567890.123456788")
DOUBLE = 985.6906946328695
LISTED = "delta.dataSkippingStatsColumns"


def log_of(site):
    return sorted((site.table_folder() / "_delta_log").glob("*.json"))


def read_back(site, column):
    with engine_of(site) as engine:
        return sorted(row[column] for row in read_table(engine, site.table).rows)


def write_as_another(site, ids, **options):
    """One file for each id."""
    for id_ in ids:
        rows = {"ID": [id_], "D": [DOUBLE], "P": [f"p {id_}%"], "A": ["old"]}
        write_deltalake(site.table_folder(), pyarrow.table(rows), mode="append", **options)


def test_a_new_table_keeps_every_digit_through_new_columns_and_types(embedded):
    embedded.declare(ID="int", W="decimal(38,18)", D="double", N="int")
    embedded.deliver([insert(1, 1, W=WIDE, N=1, A="a")], [update(2, 1, D=DOUBLE)])
    assert len(log_of(embedded)) == 4, "two merges, the creation and the new column"
    embedded.declare(ID="int", W="decimal(38,18)", D="double", N="decimal(38,18)")
    embedded.deliver([update(3, 1, N=NEXT)], [update(4, 1, A="b")])

    embedded.assert_holds({"ID": 1, "W": WIDE, "D": DOUBLE, "N": NEXT, "A": "b"})
    assert DeltaTable(embedded.table_folder()).metadata().configuration[LISTED] == "ID,A"


def test_a_table_with_bounds_is_read_untouched_and_its_wide_keys_match(embedded, monkeypatch):
    embedded.declare(ID="decimal(38,18)", D="double")
    with monkeypatch.context() as unguarded:
        unguarded.setattr(delta_bounds, "_would_round", lambda _: False)
        embedded.deliver([insert(1, WIDE, D=1.5, A="a"), insert(2, NEXT, D="NaN", A="a")])
    log = log_of(embedded)
    assert '\\"D\\":1.5' in log[-1].read_text()

    assert read_back(embedded, "ID") == [str(NEXT), str(WIDE)]
    assert log_of(embedded) == log
    embedded.deliver([update(3, WIDE, A="b")])
    assert read_back(embedded, "D") == ["1.5", "NaN"]
    embedded.deliver([delete(4, NEXT)])
    embedded.assert_holds({"ID": WIDE, "D": 1.5, "A": "b"})


@pytest.mark.parametrize("is_struct", [False, True])
def test_another_writers_partitions_checkpoints_and_later_files_stay_exact(embedded, is_struct):
    properties = {
        "delta.checkpoint.writeStatsAsStruct": str(is_struct).lower(),
        "delta.checkpoint.writeStatsAsJson": str(not is_struct).lower(),
    }
    write_as_another(embedded, [1, 2, 3], partition_by=["P"], configuration=properties)
    table = DeltaTable(embedded.table_folder())
    table.delete('"ID" = 3')
    table.create_checkpoint()
    for old in log_of(embedded)[:-1]:
        old.unlink()
    assert read_back(embedded, "D") == [str(DOUBLE)] * 2
    embedded.deliver([update(1, 1, A="new")])
    DeltaTable(embedded.table_folder()).alter.set_table_properties({LISTED: "D"})
    write_as_another(embedded, [4])
    embedded.deliver([update(2, 2, A="new"), update(3, 4, A="new")])

    files = pyarrow.table(DeltaTable(embedded.table_folder()).get_add_actions(flatten=True))
    assert sorted(files["partition.P"].to_pylist()) == ["p 1%", "p 2%", "p 4%"]
    rows = DeltaTable(embedded.table_folder()).to_pyarrow_dataset().to_table(use_threads=False)
    assert_same(
        rows.to_pylist(), [{"ID": n, "D": DOUBLE, "P": f"p {n}%", "A": "new"} for n in (1, 2, 4)]
    )


def test_the_bounds_that_are_kept_do_no_harm(embedded):
    embedded.declare(ID="bigint", M="decimal(15,2)", AT="timestamp")
    rows = [
        {
            "ID": 2**62 + n,
            "M": Decimal("9999999999999.99"),
            "AT": datetime(2024, 1, 1, 0, 0, 0, n, UTC),
            "T": f"{'x' * 100}{n}",
        }
        for n in (1, 2)
    ]
    inserts = [insert(n, r["ID"], **r | {"AT": str(r["AT"])}) for n, r in enumerate(rows, 1)]
    embedded.deliver(inserts, [update(3, 2**62 + 2, A="b")])
    embedded.assert_holds(rows[0], rows[1] | {"A": "b"})


def test_a_commit_that_another_writer_gets_in_first_is_kept(embedded, monkeypatch):
    write_as_another(embedded, [1])
    commit = delta_bounds.commit

    def overtaken(*arguments):
        monkeypatch.setattr(delta_bounds, "commit", commit)
        write_as_another(embedded, [2])
        return commit(*arguments)

    monkeypatch.setattr(delta_bounds, "commit", overtaken)
    drop_inexact_bounds(embedded.table_folder())
    drop_inexact_bounds(embedded.table_folder())

    *_, last = log = log_of(embedded)
    adds = [a["add"] for a in map(json.loads, last.read_text().splitlines()) if "add" in a]
    assert [add["dataChange"] for add in adds] == [False, False]
    assert all(set(json.loads(add["stats"])["minValues"]) == {"ID", "P", "A"} for add in adds)
    assert len(log) == 3
    assert sorted(row["ID"] for row in embedded.table_rows()) == [1, 2]


def test_a_log_that_cannot_be_mended_is_refused(embedded):
    write_as_another(embedded, [1, 2, 3])
    _, second, third = log_of(embedded)
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["novel"]}
    third.write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(TableError, match=r"would round numbers .* feature novel"):
        drop_inexact_bounds(embedded.table_folder())
    second.unlink()
    with pytest.raises(TableError, match="damaged or incomplete"):
        drop_inexact_bounds(embedded.table_folder())


def test_the_property_only_narrows_what_the_owner_chose():
    types = {"a": "long", "b c": "string", "w": "decimal(16,0)", "z": "date"}
    counted = "delta.dataSkippingNumIndexedCols"
    assert exact_properties(types, {}) == {LISTED: "a,z"}
    assert exact_properties(types, {counted: "2"}) == {counted: "2"}
    assert exact_properties(types, {LISTED: "`W`, z"}) == {LISTED: "z"}
    assert exact_properties(types, {LISTED: "w"}) == {counted: "0"}
