"""Reading a table back."""

from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from tests.support.records import insert
from trailfold.errors import TableError
from trailfold.pipeline.state import open_state
from trailfold.warehouse.buckets import open_external_stage
from trailfold.warehouse.engines import bigquery as bigquery_engine
from trailfold.warehouse.engines import export, jdbc
from trailfold.warehouse.engines.opening import open_engine
from trailfold.warehouse.reading import read_table

TEXT = 'a "line"\n\\ é☃'


@contextmanager
def engine_of(site):
    with open_engine(site.settings, open_state(site.settings)) as engine:
        yield engine


@pytest.fixture(params=["embedded", "remote", "jdbc", "jobs", "bigquery"])
def any_engine(request, monkeypatch):
    for module in (bigquery_engine, export, jdbc):
        monkeypatch.setattr(module, "PAGE_ROWS", 2)
    site = request.getfixturevalue(request.param)
    if request.param == "jobs":
        site.aidp.connection_url = None
    return site


def test_every_row_comes_back_as_lossless_text_over_several_pages(any_engine):
    site = any_engine
    site.declare(ID="int", N="decimal(38,18)", Y="binary", AT="timestamp")
    values = {"N": "-0.000000012", "Y": "AP8A" * 30, "T": TEXT}
    site.apply([insert(1, 1, **values, AT="2020-01-01 12:00:00.123456")])
    site.apply([insert(n, n, T="") for n in range(2, 6)])
    site.merge()
    with engine_of(site) as engine:
        assert read_table(engine, f"{site.schema}.ABSENT") is None
        types, rows, _ = read_table(engine, site.table)
        rows = [{c.upper(): text for c, text in row.items()} for row in rows]
        name = engine.dialect.table_name(site.table)
        with pytest.raises(TableError, match="the engine failed"):
            list(engine.select(name, ["no_such_column"], engine.dialect.table(name)))

    assert [column.upper() for column in types] == ["ID", "N", "Y", "T", "AT"]
    first, *others = sorted(rows, key=lambda row: row["ID"])
    assert datetime.fromisoformat(first.pop("AT")) == datetime(2020, 1, 1, 12, 0, 0, 123456, UTC)
    assert first == {"ID": "1", **values}
    assert others == [{"ID": n, "N": None, "Y": None, "T": "", "AT": None} for n in "2345"]
    assert {
        path.parent.name for path in site.root.glob("stage/*/plans/*/*/**/[!.]*") if path.is_file()
    } <= {"seen"}


def test_a_column_of_an_unknown_type_is_named_and_left_out(embedded):
    embedded.make_table({"id": "int", "tags": "array<int>"}, "1, array(1)")
    with engine_of(embedded) as engine:
        types, rows, _ = read_table(engine, embedded.table)
        assert (types["tags"], list(rows)) == (None, [{"id": "1"}])


def test_job_runs_read_by_jdbc_if_they_can_and_else_leave_no_page_behind(jobs, monkeypatch):
    monkeypatch.setattr(export, "PAGE_ROWS", 1)
    jobs.make_table({"id": "int"}, "1), (2), (3")
    with engine_of(jobs) as engine:
        assert len(list(read_table(engine, jobs.table).rows)) == 3
        assert jobs.service.runs == []

        jobs.aidp.connection_url = None
        name = engine.dialect.table_name(jobs.table)
        assert not list(engine.select(name, ["'x'"], f"{engine.dialect.table(name)} WHERE false"))
        rows = engine.select(name, ["'x'"], engine.dialect.table(name))
        assert next(rows) == ["x"]
        assert len(list(jobs.root.glob("stage/**/rows/*/part-*"))) == 3
        rows.close()
    assert not list(jobs.root.glob("stage/**/rows/*/[!.]*"))


def test_cloud_storage_deletes_an_object_and_then_does_not_mind_its_absence(bigquery):
    bucket = open_external_stage(bigquery.settings).bucket(bigquery.table)
    for name in ("a/one é", "a/two"):
        bucket.write(name, b"x")
    for _ in range(2):
        bucket.delete("a/one é")
    assert [entry.name for entry in bucket.entries("a/")] == ["a/two"]
