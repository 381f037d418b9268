"""`load`, and `verify --export`."""

import gzip
from datetime import datetime
from decimal import Decimal

import pyarrow
import pytest
from pyarrow import parquet

from tests.support.records import delete, insert, update
from tests.support.tampering import age_state, put_document
from trailfold.config.table import TableSettings
from trailfold.pipeline import rounds
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.upkeep import keep_up
from trailfold.storage.folder import FolderStorage


@pytest.fixture
def export(tmp_path):
    def write(content, name="export.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def load(command, site, path, position, *arguments):
    done = command(site, "load", site.table, path, "--position", position, *arguments)
    site.merge()
    return done


def test_an_initial_load_goes_under_the_changes_that_came_first(both, command, export):
    both.deliver([update(5, 1, A="live"), delete(6, 2), insert(7, 4, A="live", N=4)])
    done = load(command, both, export("id,a,n\n1,old,1.50\n2,old,2\n3,,3\n"), 0)
    assert (done.status, done.out.splitlines()[0]) == (0, f"Loaded 3 rows into {both.table}.")
    both.assert_holds(
        {"ID": 1, "A": "live", "N": Decimal("1.5")},
        {"ID": 3, "N": 3},
        {"ID": 4, "A": "live", "N": 4},
    )


def test_a_reload_removes_absent_rows_and_keeps_the_very_next_change(both, command, export):
    both.deliver(
        [insert(n, n, A="old", B="old") for n in (1, 2, 3)],
        [update(10, 1, A="at"), update(11, 1, B="next"), insert(12, 5, A="next", B=None)],
    )
    load(command, both, export("ID,A,B\n1,new,new\n4,new,\n"), 10)
    rows = [{"ID": 1, "A": "new", "B": "next"}, {"ID": 4, "A": "new"}, {"ID": 5, "A": "next"}]
    both.assert_holds(*rows)
    both.deliver([insert(7, 7, A="late"), update(8, 4, A="late"), delete(9, 1)])
    both.assert_holds(*rows)


def test_a_second_export_of_one_position_corrects_the_first(both, command, export):
    both.configure(key=("ID",))
    done = load(command, both, export("ID,A,ZIP\n1,bad,007\n2,bad,1\n"), 5)
    assert "types of ID," in done.err
    load(command, both, export("ID,A,ZIP\n1,good,007\n"), 5)
    both.assert_holds({"ID": 1, "A": "good", "ZIP": "007"})
    assert "would change nothing" in load(command, both, export("ID,A,ZIP\n"), 4).err
    assert "pass --empty" in load(command, both, export("ORA-00942: no such table\n"), 6).err
    assert load(command, both, export("ID,A,ZIP\n"), 6, "--empty").status == 0
    both.assert_holds()


def test_readers_miss_no_row_that_stays_and_a_load_that_fails_removes_none(
    search, proxy, command, export, monkeypatch
):
    search.apply([insert(n, n, A="old") for n in range(1, 7)])
    search.settings.opensearch.retry_seconds = 0
    monkeypatch.setattr(rounds, "ROUND_CHANGES", 2)
    path, seen = export("ID,A\n" + "".join(f"{n},new\n" for n in range(1, 6))), []
    proxy.on(f"{search.index}/_bulk", lambda call: call.forward(), times=2)
    proxy.on(f"{search.index}/_bulk", lambda _: (503, {}, b"{}"))
    assert load(command, search, path, 9).status == 1
    assert len(search.documents()) == 6

    def reader(call):
        reply = call.forward()
        seen.append(set(search.documents()))
        return reply

    proxy.on("_bulk", reader, times=100)
    assert load(command, search, path, 9).status == 0
    assert all(ids >= set("12345") for ids in seen)
    search.assert_holds(*({"ID": n, "A": "new"} for n in range(1, 6)))


def test_a_parquet_export_keeps_its_types_and_may_call_a_column_anything(both, command, tmp_path):
    both.configure(key=("ID",))
    columns = {"ID": [1], "pos": ["left"], "N": [Decimal("1.10")], "AT": [datetime(2024, 1, 2, 3)]}
    (folder := tmp_path / "export").mkdir()
    parquet.write_table(pyarrow.table(columns), folder / "part-0.parquet")
    (folder / "_SUCCESS").touch()
    assert load(command, both, folder, 1).status == 0
    assert both.column_types()["N"] == "decimal(3,2)"
    assert both.documents()["1"]["pos"] == "left"
    assert command(both, "verify", "--export", both.table, folder).status == 0


CLEAN = 'ID,A,N\n1,"é, ""x""\ny",1.5\n2,,\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        b'\r\nsep=;\r\n"id";a;N;\r\n1;"\xc3\xa9, ""x""\ny";1.50;\r\n;;;\r\n\r\n2;"";;',
        b'N\tA\tID\n 1.5\t"\xc3\xa9, ""x""\ny"\t1\n\t\t2\n',
    ],
    ids=["clean", "bom", "utf-16", "gzip", "spreadsheet", "tabs"],
)
def test_a_csv_file_reads_alike_however_it_was_saved(search, command, export, content):
    search.apply([insert(1, 1, A='é, "x"\ny', N=Decimal("1.5")), insert(2, 2, A="", N=None)])
    done = command(search, "verify", "--export", search.table, export(content))
    assert (done.status, "2 rows compared, all equal" in done.out) == (0, True), done


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "line 1: a column has no name"),
        ("Report\nID,N,AT\n1,1,\n", "line 2"),
        ("N,AT\n1,\n", "does not name the key column ID"),
        ("ID,N\n1,1\n", "the export lacks AT"),
        ("ID,N,AT\n1,1,\n1.0,2,\n", "2 rows of the export have one value of the key (ID)"),
        ("ID;N;AT\n1;1;\n2;1,5;\n", "line 3: the value of N is not a number"),
        ("ID,N,AT\n1,1,01-JAN-24\n", "line 2: the value of AT is not a date or a time"),
        ("ID,N,AT\n1,1,\n2,2\n", "line 3: it has 2 fields, and the header 3"),
        ('ID,N,AT\n1,1,\n2,"2', "line 3: unexpected end of data"),
        ("ID,N,id\n1,1,1\n", "two of its columns are the same one"),
        (b"ID,N,AT\n1,\xe9,\n", "not UTF-8 text"),
    ],
)
def test_an_unsound_export_is_refused_before_anything_is_written(
    search, command, export, content, complaint
):
    row = {"N": 7, "AT": "2024-01-01 00:00:00"}
    search.apply([insert(1, 1, **row), insert(2, 2, **row)])
    done = load(command, search, export(content), 9)
    assert (done.status, done.err.count("\n")) == (1, 1)
    assert "export.csv" in done.err
    assert complaint in done.err
    search.assert_holds({"ID": 1, **row}, {"ID": 2, **row})


def test_an_export_is_held_against_the_targets_as_of_its_position(both, command, export):
    both.deliver([insert(n, n, A="a") for n in (1, 2, 3)], [update(20, 3, A="later")])
    path = export("ID,A\n2,b\n3,a\n4,a\n")
    check = ("verify", "--export", both.table, path)
    assert command(both, *check).out.count("2 different, 1 extra, 1 missing") == 2
    assert "Say with --position" in command(both, *check, "--repair").err
    done = command(both, *check, "--position", 10, "--repair")
    # Row 4 has no document to tell whether a later change wrote it. The stage does tell.
    assert (done.status, "2 repaired, 2 undecided" in done.out) == (5, True)
    assert "3 repaired, 1 undecided" in done.out
    both.assert_holds({"ID": 2, "A": "b"}, {"ID": 3, "A": "later"}, {"ID": 4, "A": "a"})


def test_an_export_of_some_columns_is_compared_on_those(site, command, export):
    site.deliver([insert(1, 1, A="a", B="b")])
    assert command(site, "verify", "--export", site.table, export("ID,B\n1,b\n")).status == 0
    assert command(site, "verify", "--export", site.table, export("ID,B\n1,a\n")).status == 4


def test_a_position_needs_its_epoch_once_there_are_two(search, command, export):
    search.settings.epoch = 2
    search.apply([insert(5, 1, A="a")])
    search.settings.epoch = 1
    assert "Write it as 2:9" in load(command, search, export("ID,A\n2,b\n"), 9).err
    assert load(command, search, export("ID,A\n2,b\n"), "2:9").status == 0
    search.assert_holds({"ID": 2, "A": "b"})


def test_an_export_older_than_the_stage_is_refused_for_both_targets(both, command, export):
    both.deliver([insert(5, 1, A="a")])
    age_state(both, 15)
    command(both, "prune")
    assert "Take a newer export" in load(command, both, export("ID,A\n2,b\n"), 4).err
    both.assert_holds({"ID": 1, "A": "a"})


@pytest.mark.parametrize(
    ("in_chunks", "exported"),
    [("2024-01-01:00:00:00", "2024-01-01"), ("ab  ", "ab"), ("q80=", "ABCD")],
)
def test_an_export_that_spells_its_keys_otherwise_is_refused(
    site, command, export, in_chunks, exported
):
    site.deliver([insert(1, in_chunks, A="a")])
    assert "spells the key" in load(command, site, export(f"ID,A\n{exported},b\n"), 5).err
    assert load(command, site, export(f"ID,A\n{in_chunks},b\n"), 5).status == 0


def test_one_of_the_tables_that_share_a_target_is_not_loaded_over_the_others(
    search, command, export
):
    search.settings.tables = {
        f"{search.schema}.IT*": TableSettings(target=search.table, key=("ID",))
    }
    assert "--whole-target" in load(command, search, export("ID\n1\n"), 5).err
    assert load(command, search, export("ID\n1\n"), 5, "--whole-target").status == 0
    search.settings.tables = {f"{search.schema}.*": TableSettings(target=f"{search.schema}.*")}
    assert load(command, search, export("ID\n1\n"), 6).status == 0


def test_a_load_does_not_begin_during_a_pause(both, command, export):
    both.deliver([insert(1, 1)])
    command(both, "pause", "--target", "opensearch")
    assert "and then the load" in load(command, both, export("ID\n2\n"), 5).err
    both.assert_holds({"ID": 1})


def test_what_an_export_has_mended_is_not_undone_from_the_chunks(warehouse, command, export):
    warehouse.deliver([insert(1, 1, A="a")])
    mend = ("--export", warehouse.table, export("ID,A\n1,b\n2,b\n"), "--position", 5)
    assert command(warehouse, "verify", *mend, "--repair").status == 0
    age_state(warehouse, 15)
    command(warehouse, "prune")
    assert command(warehouse, "verify", warehouse.root / "bucket", "--repair").status == 5
    warehouse.assert_holds({"ID": 1, "A": "b"}, {"ID": 2, "A": "b"})


def test_only_rows_that_changes_wrote_say_how_a_key_is_spelt(site, command, export):
    site.configure(key=("ID",))
    wrong = export("ID,A\nab,b\ncd,b\nef,b\n", "wrong.csv")
    assert load(command, site, wrong, 0).status == 0
    site.deliver([update(1, "AB", A="live")])
    assert "spells the key" in load(command, site, wrong, 5).err
    assert load(command, site, export("ID,A\nAB,b\nCD,b\nEF,b\n"), 5).status == 0
    site.assert_holds(*({"ID": id_, "A": "b"} for id_ in ("AB", "CD", "EF")))


def test_rows_from_before_trailfold_say_how_a_key_is_spelt(search, command, export):
    search.apply([insert(1, "x")])
    put_document(search, "AB", ID="AB")
    assert "spells the key" in load(command, search, export("ID\nab\n"), 5).err


def test_the_newest_changes_say_how_a_key_is_spelt(site, command, export, monkeypatch):
    monkeypatch.setattr("trailfold.operating.key_spelling._SAMPLE", 1)
    site.apply([insert(1, "ab")])
    site.apply([insert(7, "CD")])
    # A load's row is written later still.
    assert load(command, site, export("ID\nef\n"), 0).status == 0
    assert "spells the key" in load(command, site, export("ID\nab\ncd\n"), 5).err


def test_an_export_mends_nothing_where_the_stage_is_closed(warehouse, command, export):
    """Its values would be lifted, and the next repair from the chunks would undo them."""
    warehouse.deliver([insert(1, 1, A="a")], [insert(9, 2, A="a")])
    age_state(warehouse, 15)
    keep_up(warehouse.settings, FolderStorage(warehouse.root / "state"), Deadline())
    mend = ("verify", "--repair", "--export", warehouse.table, export("ID,A\n1,b\n2,a\n"))
    done = command(warehouse, *mend, "--position", 5)
    assert (done.status, "A newer export decides" in done.out) == (5, True)
    assert command(warehouse, *mend, "--position", 9).status == 0
    assert command(warehouse, "verify", warehouse.root / "bucket", "--repair").status == 5
    warehouse.assert_holds({"ID": 1, "A": "b"}, {"ID": 2, "A": "a"})
