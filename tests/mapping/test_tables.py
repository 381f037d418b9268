"""Selection, renames, keys and types, from records to changes."""

from decimal import Decimal

import pytest

from tests.support.decoding import blocks, decode, images, in_table
from tests.support.records import insert, record, update
from trailfold.errors import ChunkError
from trailfold.local.file_writer import avro_op_chunk, json_chunk


def names(tables, /, **settings):
    data = json_chunk({**insert(n, n), "table": table} for n, table in enumerate(tables))
    return [change.table.name for change in decode(data, **settings)]


def after(row, **table):
    return decode(json_chunk(in_table(insert(1, 1, **row))), tables={"S.T": table})[0].after


def test_heartbeats_are_skipped_and_counted_even_without_a_key():
    beats = [f"GGADMIN.GG_HEARTBEAT{suffix}" for suffix in ("", "_SEED", "_HISTORY")]
    data = json_chunk({**insert(1, 1), "table": name, "primary_keys": None} for name in beats)
    assert [
        sum(column)
        for column in zip(*((len(b.changes), b.skipped) for b in blocks(data)), strict=True)
    ] == [0, 3]
    assert names(["P.gg.gg_heartbeat", "S.GG_HEARTBEATS"]) == ["S.GG_HEARTBEATS"]


@pytest.mark.parametrize(
    ("settings", "selected"),
    [
        ({"include": ["s.*"]}, ["P.S.A", "S.A1", "S.a[b"]),
        ({"include": ["P.S.A?"]}, ["S.A1"]),
        ({"include": ["*.*"], "exclude": ["S.A?", "a[b"]}, ["P.S.A", "R.A"]),
        ({"include": ['*."A"', '"s".*']}, ["P.S.A", "R.A"]),
        ({"include": ['"S"."a*"']}, ["S.a[b"]),
        ({"exclude": ["P.*.*"]}, ["S.A1", "S.a[b", "R.A"]),
    ],
)
def test_tables_are_selected_by_wildcards_in_any_case_unless_quoted(settings, selected):
    assert names(["P.S.A", "S.A1", "S.a[b", "R.A"], **settings) == selected


def test_the_closest_entry_renames_a_table():
    tables = {"S.B": {"target": "C.X.Y"}, "*": {"target": "*.*"}, "S.*": {"target": "DW.SRC_*"}}
    assert names(["S.A", "S.B", "P.R.A", "A"], tables=tables) == ["DW.SRC_A", "C.X.Y", "R.A", "A"]


def test_a_column_that_a_general_entry_drops_stays_dropped():
    tables = {"*": {"drop": ["*_ssn"]}, "S.T": {"drop": ['"a"']}}
    data = json_chunk(in_table(record("U", 1, {"ID": 1, "MY_SSN": 0}, {"ID": 1, "a": 1, "A": 2})))
    assert images(data, tables=tables) == [("U", {"ID": 1}, {"ID": 1, "A": 2})]


def test_columns_are_renamed_swapped_and_kept():
    row = {"A": 1, "B": 2, "C": 3}
    assert after(row, rename={"a": "B", "b": "A"}, keep=["ID", "A", "B"]) == {
        "ID": 1,
        "B": 1,
        "A": 2,
    }
    assert after(row, rename={"A": "X", "B": "Y"}, drop=["X"], keep=["ID", "A", "B"]) == {
        "ID": 1,
        "Y": 2,
    }


def test_a_drop_that_names_no_column_is_reported(caplog):
    after({"SSN": 1, "A": 2}, drop=["SNN", "a", "TMP_*"])
    assert caplog.messages == ["`drop` names SNN, and an insert into S.T has no such column"]


def test_a_table_whose_catalog_would_decide_its_target_is_refused_without_one():
    tables = {"P1.S.T": {"target": "A.T"}, "P2.S.T": {"target": "B.T"}}
    with pytest.raises(ChunkError, match="P1 and P2"):
        names(["S.T"], tables=tables)


@pytest.mark.parametrize(
    ("change", "table", "named"),
    [
        (update(1, 1, A=2), {"key": ["*"]}, "what the row was before"),
        (record("U", 1, {"ID": 1}), {}, "no after image"),
        (record("I", 1, after={"new": {"ID": 1, "SSN": 2}}), {"drop": ["SSN"]}, "lacks the key"),
    ],
)
def test_a_change_whose_row_cannot_be_known_is_refused(change, table, named):
    with pytest.raises(ChunkError, match=named):
        decode(json_chunk(in_table(change)), tables={"S.T": table})


@pytest.mark.parametrize("key", [[], ["ID"], ["nr"]])
def test_a_renamed_key_goes_by_either_name(key):
    table = {"rename": {"ID": "NR"}, "key": key, "types": {"ID": "bigint"}}
    [change] = decode(json_chunk(in_table(insert(1, "01"))), tables={"S.T": table})
    assert (change.table.key, change.after) == (("NR",), {"NR": 1})


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"rename": {"A": "ID"}}, "ID and A would both be called ID"),
        ({"drop": ["ID"]}, "ID is in the key of S.T, and is dropped"),
        ({"keep": ["A"], "key": ["ID"]}, "drop none of its columns"),
        ({"id": "{ID}-{A}"}, "not made of exactly its key"),
    ],
)
def test_a_mapping_that_would_merge_rows_or_columns_is_refused(table, named):
    with pytest.raises(ChunkError, match=named):
        after({"A": 1}, **table)


def test_only_a_declared_type_turns_text_into_a_value():
    row = {"N": "1.50", "F": "true", "AT": "2024-01-01:10:00:00.500", "ZIP": "007", "BAD": "x"}
    types = {"N": "decimal(5,2)", "F": "boolean", "AT": "timestamp", "BAD": "int"}
    assert after(row, types=types) == {
        **row,
        "ID": 1,
        "N": Decimal("1.50"),
        "F": True,
        "AT": "2024-01-01 10:00:00.5",
    }


def test_the_time_zone_is_for_timestamps_that_have_none():
    kinds = {"LOCAL": "local-timestamp-micros", "INSTANT": "timestamp-micros"}
    types = {c: {"type": "long", "logicalType": kind} for c, kind in kinds.items()}
    types |= {"ID": "long", "TEXT": "string", "OWN": "string"}
    row = {
        "LOCAL": 0,
        "INSTANT": 0,
        "TEXT": "2024-01-01 00:00:00",
        "OWN": "2024-01-01 00:00:00 US/PACIFIC",
    }
    [change] = decode(
        avro_op_chunk(in_table(insert(1, 1, **row)), types),
        time_zone="asia/tokyo",
        tables={"S.T": {"types": {"OWN": "timestamp"}}},
    )
    assert change.commit_time == "2024-01-01 00:00:00 Asia/Tokyo"
    assert change.after == {
        "ID": 1,
        "LOCAL": "1970-01-01 00:00:00 Asia/Tokyo",
        "INSTANT": "1970-01-01 00:00:00",
        "TEXT": "2024-01-01 00:00:00",
        "OWN": "2024-01-01 00:00:00 US/Pacific",
    }


def test_a_source_starts_at_its_start_position_and_inherits_the_rest():
    data = json_chunk(in_table(*(update(n, n) | {"op_type": "upd"} for n in (9, 10, 11))))
    settings = {
        "format": {"op_types": {"update": "upd"}},
        "sources": [
            {"prefix": "s3://bucket/new", "start_position": "0010", "epoch": 2},
            {"prefix": "s3://bucket/LOAD_", "epoch": 0},
        ],
        "start_position": 11,
    }
    assert [c.after["ID"] for c in decode(data, "new/chunk", **settings)] == [10, 11]
    assert len(decode(data, "newer/chunk", **settings)) == 1
    assert len(decode(data, "LOAD_1", **settings)) == 3
