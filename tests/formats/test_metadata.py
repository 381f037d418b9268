"""Metadata that is renamed or partial, and table names that only a file's name or schema has."""

import json
from io import BytesIO

import fastavro
import pytest

from tests.support.decoding import decode
from trailfold.changes.position import pos_of
from trailfold.errors import ChunkError

TIME = "2024-01-01 00:00:00.000000"
ANY_KEY = {"*": {"key": ["ID"]}}
STAMP = "2025-09-02_05-54-26.166"


def avro(fields, **naming):
    typed = [
        {"name": n, "type": "long" if isinstance(v, int) else "string"} for n, v in fields.items()
    ]
    file = BytesIO()
    fastavro.writer(file, {"type": "record", "name": "row", **naming, "fields": typed}, [fields])
    return file.getvalue()


@pytest.mark.parametrize("write", [json.dumps, avro])
@pytest.mark.parametrize(
    ("metadata", "template"),
    [
        (
            {"objectname": "S.T", "optype": "U", "timestamp": TIME, "position": "7", "csn": "9"},
            None,
        ),
        (
            {"table": "S.T", "op_type": "UPDATE", "op_ts": TIME, "pos": 7, "primary_keys": "ID"},
            None,
        ),
        (
            {
                "schema": "S",
                "tablename": "T",
                "optype": "U",
                "timestamp": TIME,
                "seqno": 0,
                "rba": 7,
            },
            None,
        ),
        (
            {"t": "S.T", "o": "U", "at": TIME, "p": "7", "site": "x"},
            "${objectname[t]}, ${optype[o]},${timestamp[at]},${position[p]},${static.x[site]}",
        ),
    ],
)
def test_metadata_is_found_under_any_name_and_is_no_column(write, metadata, template):
    [change] = decode(write({**metadata, "ID": 1}), tables=ANY_KEY, format={"metadata": template})
    assert (change.table.name, change.op, int(pos_of(change.position))) == ("S.T", "U", 7)
    assert (change.commit_time, change.after) == (TIME, {"ID": 1})


@pytest.mark.parametrize("write", [json.dumps, avro])
@pytest.mark.parametrize(
    "metadata",
    [
        {"table": "S.T", "op_type": "I", "pos": "7"},
        {"objectname": "S.T", "optype": "I", "position": "7"},
    ],
)
def test_a_column_that_is_called_like_metadata_stays_a_column(write, metadata):
    row = {"ID": 1, "timestamp": "a", "tokens": 2, "schema": "b", "before": "c"}
    row |= {"position": 3} if "pos" in metadata else {"pos": 3}
    assert decode(write(metadata | row), tables=ANY_KEY)[0].after == row


def test_a_word_that_can_be_metadata_or_the_first_column_is_refused_unless_case_tells():
    metadata = {"table": "S.T", "op_type": "I", "pos": "7", "csn": "1", "xid": "2"}
    assert decode(json.dumps(metadata | {"ID": 1}), tables=ANY_KEY)[0].after == {"ID": 1}
    with pytest.raises(ChunkError, match=r"`xid` can be metadata.*format\.metadata"):
        decode(json.dumps(metadata | {"id": 1}), tables=ANY_KEY)


def test_a_column_called_table_does_not_route_its_row():
    data = json.dumps({"optype": "I", "position": "1", "id": 1, "table": "window"})
    [change] = decode(data, f"S.BOOKING_{STAMP}", tables=ANY_KEY)
    assert (change.table.name, change.after["table"]) == ("S.BOOKING", "window")


def test_a_heartbeats_file_is_skipped_whichever_way_its_name_is_read():
    assert decode(json.dumps(PARTIAL), f"GG_ADMIN.GG_HEARTBEAT_{STAMP}.json") == []


def test_op_letters_may_be_overridden_even_with_each_others():
    data = json.dumps({"table": "S.T", "op_type": "D", "pos": 1, "after": {"ID": 1}})
    swapped = {"op_types": {"insert": "D", "delete": "X"}}
    assert decode(data, tables=ANY_KEY, format=swapped)[0].op == "I"
    with pytest.raises(ChunkError, match=r"'X'.*\[format.op_types\]"):
        decode(data.replace('"D"', '"X"'), tables=ANY_KEY)


PARTIAL = {"optype": "I", "position": "1", "ID": 1}


@pytest.mark.parametrize(
    ("name", "settings", "table"),
    [
        (f"in/SHOP.ORDER_LINES_{STAMP}.whatever", {}, "SHOP.ORDER_LINES"),
        (f"PDB.SHOP.T_{STAMP}.json.gz", {}, "PDB.SHOP.T"),
        (f"MY_SHOP.T_{STAMP}.json", {"include": ["MY_SHOP.T"]}, "MY_SHOP.T"),
        (f"T_{STAMP}.json", {"include": ["SHOP.T"]}, "SHOP.T"),
        ("SHOP.T_0001.json", {"include": ["SHOP.T"]}, "SHOP.T"),
        (
            f"R_MY_SHOP.T_1_{STAMP}.txt",
            {
                "format": {
                    "file_name": "${groupName}_${fullyQualifiedTableName}_${currentTimestamp}.txt"
                }
            },
            "MY_SHOP.T_1",
        ),
        (
            "in/SHOP/T_1/part-7",
            {"format": {"file_name": "${schemaName}/${tableName}/part-${uuid}"}},
            "SHOP.T_1",
        ),
    ],
)
def test_the_table_may_be_only_in_the_files_name(name, settings, table):
    assert decode(json.dumps(PARTIAL), name, tables=ANY_KEY, **settings)[0].table.name == table


@pytest.mark.parametrize(
    ("name", "table"), [("chunk", "SHOP.T_1"), (f"REP1_SHOP.T$1_{STAMP}.avro", "SHOP.T$1")]
)
def test_an_avro_schemas_name_says_the_table(name, table):
    data = avro(PARTIAL, name="T_1", namespace="SHOP")
    assert decode(data, name, tables=ANY_KEY)[0].table.name == table


@pytest.mark.parametrize(
    ("name", "named"),
    [
        (f"REP1_SHOP.T_{STAMP}.json", "REP1_SHOP.T or SHOP.T.*format.file_name"),
        (f"REP1_{STAMP}.json", "metaColumnsTemplate"),
        ("orders.backup.json", "metaColumnsTemplate"),
    ],
)
def test_a_name_that_leaves_doubt_is_refused(name, named):
    with pytest.raises(ChunkError, match=named):
        decode(json.dumps(PARTIAL), name, tables={"SHOP.T": {"key": ["ID"]}})
