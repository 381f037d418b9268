from decimal import Decimal
from struct import pack

import pytest

from tests.support.decoding import decode, images
from tests.support.places import SHARED
from tests.support.trail_writer import cell, counted, definition, file_header, trail_record
from trailfold.changes.position import pos_of
from trailfold.errors import ChunkError

SAMPLE = SHARED / "samples" / "tr000000000"
needs_sample = pytest.mark.skipif(not SAMPLE.exists(), reason="the public sample is absent")

COLUMNS = {"ID": (132, 3, 0, 4), "A": (64, 0, 0, 10)}
TABLE = definition("S.T", COLUMNS, ["ID"])


def row(id_, text=None):
    return cell(0, pack(">i", id_)) + (cell(1, counted(text)) if text else b"")


@needs_sample
def test_oracles_sample_gives_its_published_changes():
    changes = {int(pos_of(c.position)): c for c in decode(SAMPLE.read_bytes())}
    ops = sorted((c.table.name.removeprefix("QASOURCE."), c.op) for c in changes.values())
    assert ops == [("TCUSTMER", op) for op in "IIIIIU"] + [("TCUSTORD", op) for op in "DDIIIIIUUU"]
    order = changes[2928].after
    assert (order["ORDER_ID"], order["CUST_CODE"], order["PRODUCT_CODE"]) == (144, "WILL", "CAR")
    assert str(order["PRODUCT_PRICE"]) == "17520.00"
    update = changes[4300]
    assert (update.before["PRODUCT_PRICE"], update.after["PRODUCT_PRICE"]) == (15000, 14000)
    assert (changes[5272].op, changes[5272].before["ORDER_ID"]) == ("D", 600)


@needs_sample
def test_oracles_sample_gives_its_end_state_in_both_targets(both, trailfold):
    applied = trailfold("apply", SAMPLE, "--opensearch", both.url, "--warehouse", "warehouse")
    merged = trailfold("merge", "--warehouse", "warehouse")
    assert (applied.returncode, merged.returncode) == (0, 0)
    for read in (both.table_rows, lambda table: both.documents(table=table).values()):
        cities = {row["CUST_CODE"]: row["CITY"] for row in read("QASOURCE.TCUSTMER")}
        prices = {row["ORDER_ID"]: row["PRODUCT_PRICE"] for row in read("QASOURCE.TCUSTORD")}
        assert (len(cities), cities["ANN"]) == (5, "NEW YORK")
        assert prices == {144: 16520, 765: 14000, 333: 25000}


def test_the_op_types_of_published_listings_are_read():
    old_key = pack(">H", len(row(1))) + row(1)
    records = [
        trail_record(15, row(1) + cell(1, None)),
        trail_record(15, row(1, b"kept"), image=b"B"),
        trail_record(115, old_key + row(-2)),
        trail_record(100),
    ]
    assert images(file_header() + TABLE + b"".join(records)) == [
        ("U", {}, {"ID": 1, "A": None}),
        ("U", {"ID": 1, "A": "kept"}, {"ID": -2}),
        ("T", {}, {}),
    ]


def test_a_position_is_the_file_number_and_the_offset_and_a_table_may_be_redefined():
    wider = definition("S.T", {"ID": (132, 3, 0, 4), "B": (134, 3, 2, 8)}, ["ID"])
    start = file_header(12) + TABLE
    data = (
        start
        + trail_record(5, row(1, b"a"))
        + wider
        + trail_record(5, row(2) + cell(1, pack(">q", -5)))
    )
    first, second = decode(data)
    assert pos_of(first.position) == f"{12:010}{len(start):010}"
    assert (second.after["B"], str(second.table.types["B"])) == (Decimal("-0.05"), "decimal(19,2)")


def test_another_character_set_is_read_once_it_is_named():
    data = file_header(charset=40) + TABLE + trail_record(5, row(1, b"\x80"))
    with pytest.raises(ChunkError, match=r"number 40.*format\.encoding"):
        decode(data)
    assert decode(data, format={"encoding": "cp1252"})[0].after["A"] == "€"


def test_an_unknown_type_is_no_obstacle_in_what_is_dropped_or_not_selected():
    odd = definition("S.T", {**COLUMNS, "A": (141, 0, 0, 8)}, ["ID"])
    data = file_header() + odd + trail_record(5, row(1, b"?"))
    assert images(data, tables={"S.T": {"drop": ["A"]}}) == [("I", {}, {"ID": 1})]
    assert images(data, exclude=["S.T"]) == []


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (file_header(version=6), r"version 6 \(release 12.3\)"),
        (file_header(version=4), "version 4"),
        (file_header().replace(b"\x00\x08GG", b"\x08\x00GG"), "little-endian"),
        (file_header(0, named=3), "file number"),
        (file_header() + definition("S.T", COLUMNS, [], version=11), "definition of version 11"),
        (file_header() + definition("S.T", {"A": (141, 0, 0, 8)}, []), "column type 141 .* S.T.A"),
        (file_header() + definition("S.T", {"A": (64, 4, 0, 8)}, []), "sub-type 4"),
        (file_header() + TABLE + trail_record(135, row(1)), "op type 135"),
        (file_header() + TABLE + trail_record(160, b"drop"), r"op type 160 \(DDL\)"),
        (file_header() + TABLE + trail_record(170, kind=3), "metadata of kind 3"),
        (file_header() + TABLE + trail_record(5, row(1), continued=True), "in pieces"),
        (file_header() + TABLE + trail_record(5, pack(">HHHi", 0, 6, 1, 1)), "null flag 0001"),
        (file_header() + TABLE + trail_record(5, row(1), table=2), "no definition"),
        (file_header() + TABLE + trail_record(5, cell(0, b"1")), "a row of S.T"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_verified_is_refused_by_name(data, named):
    with pytest.raises(ChunkError, match=rf"byte \d+: .*{named}"):
        decode(data)
