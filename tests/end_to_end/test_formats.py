"""One stream in every format, and each kind of awkward key and value in every format."""

import random
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise

import pytest

from tests.support.records import delete, insert, record, update
from tests.support.site import assert_same
from tests.support.writers import FORMATS, with_full_updates
from trailfold.config.load import validated
from trailfold.local.file_writer import shop_types
from trailfold.local.shop import TABLES, Shop
from trailfold.pipeline.chunk import Chunk

DECLARED = {"integer": "bigint", "flag": "boolean", "money": "decimal(12,2)", "time": "timestamp"}


def configure(site, tables):
    """Each format has a folder, and is a source."""
    sources = [
        {"prefix": site.bucket.location(name), **kind.settings} for name, kind in FORMATS.items()
    ]
    read = validated({"sources": sources, "tables": tables}, "the test")
    site.settings.sources, site.settings.tables = read.sources, read.tables


def upload(site, format_, records, types, number=0):
    name = f"{format_}/{records[0]['table']}_{number}"
    site.bucket.write(name, FORMATS[format_].write(records, types, number))
    return Chunk(site.bucket, name)


@pytest.fixture(scope="module")
def shop():
    shop = Shop(seed=7, ids=40)
    shop.trade(1200, truncates=2)
    return shop


@pytest.mark.parametrize("format_", [*FORMATS, "all at once"])
def test_one_stream_leaves_the_same_targets_in_every_format(both, shop, format_):
    chance = random.Random(1)
    configure(
        both,
        {
            name: {
                "target": f"{both.schema}.*",
                "key": table.key,
                "columns": list(table.columns),
                "types": {c: DECLARED[k] for c, k in table.columns.items() if k in DECLARED},
            }
            for name, table in TABLES.items()
        },
    )
    logs = {False: shop.log, True: list(with_full_updates(shop.log))}
    chunks = []
    for number, (start, end) in enumerate(pairwise([0, 100, 450, 460, 900, len(shop.log)])):
        for name in TABLES:
            # A trail has positions of its own, so it cannot share a table with the others.
            chosen = format_ if format_ in FORMATS else chance.choice(list(FORMATS)[:-1])
            log = logs[FORMATS[chosen].needs_full_updates][start:end]
            if records := [r for r in log if r["table"] == name]:
                chunks.append(upload(both, chosen, records, shop_types(name), number))
    chance.shuffle(chunks)
    both.apply(*chunks[:7])
    both.merge()
    both.apply(*chunks[5:])
    both.merge()

    assert both.letters() == []
    for name, table in TABLES.items():
        target, rows = name.replace("SHOP", both.schema), shop.rows(name)
        ids = ("_".join(str(row[c]).replace("_", "~_") for c in table.key) for row in rows)
        assert both.documents(table=target) == dict(zip(ids, rows, strict=True))
        times = [column for column, kind in table.columns.items() if kind == "time"]
        for row in rows:
            row.update({c: row[c] and datetime.fromisoformat(row[c] + "Z") for c in times})
        assert_same(both.table_rows(target), rows)


WIDE = Decimal("1234567890123456789012.345")
TYPES = {
    "ID": "long",
    "CODE": "string",
    "DAY": "string",
    "SHARE": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 3},
    "AMT$": "string",
    "amt$": "string",
}
KEYED = {"primary_keys": ["ID", "CODE", "DAY"]}


@pytest.mark.parametrize("format_", FORMATS)
def test_awkward_keys_numbers_times_and_names_hold_in_every_format(both, format_):
    def row(id_, code, day, share=None):
        return {
            "ID": id_,
            "CODE": code,
            "DAY": day,
            "SHARE": share,
            "AMT$": "2024-01-01",
            "amt$": "x",
        }

    early, late = "0001-01-01 00:00:00", "9999-12-31 23:59:19.67"
    rows = [
        row(1, "23", early, Decimal(0)),
        row(12, "3", early, Decimal("0.5")),
        row(1, "a_b", late, WIDE),
        row(1, None, late),
        row(1, "~null", late),
        row(1, "k" * 600, late),
        row(10**16 + 1, "n", early),
        row(10**16 + 2, "n", early),
    ]
    changed = {**rows[2], "AMT$": "not a date"}
    respelt = {**changed, "DAY": "9999-12-31:23:59:19.670000000"}
    log = [
        *(record("I", n, after=values, **KEYED) for n, values in enumerate(rows, start=1)),
        record("U", 20, after=respelt, **KEYED),
    ]
    types = {"ID": "bigint", "SHARE": "decimal(38,3)", "DAY": "timestamp"}
    configure(
        both, {both.table: {"key": KEYED["primary_keys"], "columns": list(TYPES), "types": types}}
    )
    both.deliver(upload(both, format_, both.named(log), TYPES))

    rows[2] = changed
    assert both.letters() == []
    assert_same(both.documents().values(), rows)
    assert len(both.found({"term": {"ID": 10**16 + 2}})) == 1
    assert len(both.found({"term": {"SHARE": 0.5}})) == 1
    assert len(both.found({"range": {"DAY": {"gte": "9999-12-31T23:59:19.600"}}})) == 4
    for values in rows:
        values["amt$_2"] = values.pop("amt$")
        values["DAY"] = datetime.fromisoformat(values["DAY"]).replace(tzinfo=UTC)
    assert_same(both.table_rows(), rows)


@pytest.mark.parametrize("format_", FORMATS)
def test_a_dropped_column_is_stored_nowhere(both, format_):
    types = {"ID": "long", "SSN": "string", "N": "string"}
    table = {"key": ["ID"], "columns": list(types), "drop": ["ssn"], "types": {"*": "int"}}
    configure(both, {both.table: table})
    log = [insert(1, 1, SSN="private", N="1"), insert(2, 2, SSN="private", N="bad")]
    log += [update(3, 1, SSN="private", N="3"), insert(4, 4, SSN="private", N="4"), delete(5, 4)]
    both.deliver(upload(both, format_, both.named(log), types))

    both.assert_holds({"ID": 1, "N": 3})
    assert [letter["row"]["values"] for letter in both.letters()] == [{"ID": 2, "N": "bad"}] * 2
    assert "SSN" not in both.fields()
    assert [staged for staged in both.staged() if "private" in staged.values()] == []
