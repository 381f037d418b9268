"""A table that another program filled: what `trailfold takeover` finds, and what a merge does."""

from decimal import Decimal

from tests.support.records import delete, insert, of, update
from trailfold.doctor.takeover import examine_takeover


def findings(site, *records):
    site.settings.start_position = 1
    found = examine_takeover(site.settings, [site.upload(list(records))])
    return [f for f in found if f.subject.startswith("the table")]


def test_each_fault_of_a_table_is_named_without_its_values(dialect):
    hostile = "it's ${env:HOME} \\"
    cases = {
        "DOUBLED": ("int", "1, 1), (1, 2), (2, 3", update(1, 1, A=1), "2 of its 3 rows share"),
        "NARROW": ("int", "1, 1", update(2, 1, A=Decimal("31337.5")), "do not fit a ("),
        "PADDED": ("string", "'K31337  ', 1", update(3, "K31337", A=1), "with other padding"),
        "SOUND": ("string", "'k', 1), ('K', 2", update(4, "k", A=1), "each of its 2 rows"),
    }
    if dialect.is_slow:
        # These two take each kind of query.
        del cases["DOUBLED"], cases["PADDED"]
    records = of(f"{dialect.schema}.SOUND", update(1, hostile, A=1))
    for name, (kind, rows, change, _) in cases.items():
        dialect.make_table({"id": kind, "a": "int"}, rows, f"{dialect.schema}.{name}")
        records += of(f"{dialect.schema}.{name}", change)
    *faults, lacking, sound = findings(dialect, *records)

    assert [f.verdict for f in (*faults, lacking, sound)] == [*["FAIL"] * len(faults), "note", "ok"]
    for finding, case in zip([*faults, sound], cases.values(), strict=True):
        assert case[-1] in finding.text
        assert "31337" not in finding.text
    assert "lacks 1 of 2 sampled keys" in lacking.text


def test_a_missing_table_key_column_or_other_column_is_named(embedded):
    assert "no such table" in findings(embedded, insert(1, 1))[0].text
    embedded.make_table({"code": "int"}, "1")
    assert "lacks the key column ID" in findings(embedded, insert(1, 1))[0].text
    embedded.configure(rename={"ID": "code"})
    added, unchecked, sound = findings(embedded, insert(1, 1, A=1))
    assert "lacks A, which will be added" in added.text
    assert "spelling is not checked" in unchecked.text
    assert sound.verdict == "ok"


def test_a_time_key_that_was_written_in_another_zone_is_not_found(embedded):
    embedded.make_table({"id": "timestamp"}, "'2020-01-01 12:00:00Z'")
    change = update(1, "2020-01-01:12:00:00")
    assert [finding.verdict for finding in findings(embedded, change)] == ["ok"]
    embedded.settings.time_zone = "Asia/Tokyo"
    assert "check `time_zone`" in findings(embedded, change)[0].text


def test_a_number_finds_its_row_however_a_text_column_spells_it(dialect):
    spelt = ["1.50", ".5", "-.25", "007", "100", "0.00", "10"]
    dialect.make_table({"id": "string", "a": "int"}, "), (".join(f"'{key}', 0" for key in spelt))
    updates = [update(n, Decimal(key), A=n) for n, key in enumerate(spelt[:-1], 1)]
    dialect.deliver([*updates, delete(8, 10), insert(9, 1, A=9)])
    kept = [{"ID": key, "A": n} for n, key in enumerate(spelt[:-1], 1)]
    dialect.assert_holds(*kept, {"ID": "1", "A": 9})


def test_the_first_merge_refuses_a_key_that_the_table_spells_otherwise(embedded):
    padded, zoned = f"{embedded.schema}.PADDED", f"{embedded.schema}.ZONED"
    embedded.make_table({"id": "string", "a": "int"}, "'k  ', 0", padded)
    embedded.make_table({"id": "string", "a": "int"}, "'2020-01-01T00:00:00Z', 0", zoned)
    embedded.make_table({"id": "string", "a": "int"}, "'k', 0), ('K', 0")
    embedded.apply(of(padded, update(5, "k", A=1)) + of(zoned, update(1, "2020-01-01 00:00:00")))
    embedded.apply([update(1, "k", A=1), insert(2, "k ", A=2)])
    assert ["rows would double" in error for error in embedded.try_merge().errors] == [True] * 2
    embedded.assert_holds({"ID": "k", "A": 1}, {"ID": "K", "A": 0}, {"ID": "k ", "A": 2})
    embedded.assert_holds({"ID": "k  ", "A": 0}, table=padded)

    embedded.apply(of(padded, insert(4, "k", A=4)))
    assert list(embedded.try_merge().merged) == [padded.lower()]
