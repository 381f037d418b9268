"""What every engine must do. Tables merge side by side, so a test gives each case a table."""

import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

from tests.support.history import history
from tests.support.records import delete, insert, of, update
from trailfold.config.table import TableSettings
from trailfold.pipeline.merge import merge_tick
from trailfold.pipeline.merge_commands import dry_run
from trailfold.warehouse.engines import bigquery
from trailfold.warehouse.engines.base import SparkEngine
from trailfold.warehouse.engines.jobs import JobEngine
from trailfold.warehouse.plan import Sql


@pytest.fixture(params=["embedded", "jdbc", "jobs", "bigquery", "simulated"])
def lake(request):
    """Each engine in turn, and the simulation's."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["embedded", "jdbc", "bigquery", "simulated"])
def dialect(request):
    return request.getfixturevalue(request.param)


def test_shuffled_late_and_repeated_chunks_end_as_the_source_and_once_each_in_the_log(lake):
    chance = random.Random(7)
    log, rows = history(chance, 120)
    audit = f"{lake.schema}.LOG"
    lake.settings.tables[audit] = TableSettings(mode="audit", audit_columns="${optype},${position}")
    chunks = [log[start : start + 14] for start in range(0, len(log), 10)]
    chunks += chance.sample(chunks, 4)
    chance.shuffle(chunks)
    for tick in range(4):
        for chunk in chunks[tick::4]:
            lake.apply(chunk + of(audit, *chunk))
        lake.merge()

    lake.assert_holds(*rows)
    is_move = [bool(r["before"] and r["after"]) for r in log]
    entries = [
        (op, r["pos"])
        for r, moved in zip(log, is_move, strict=True)
        for op in ("DI" if moved else r["op_type"])
    ]
    assert sorted((row["OPTYPE"], row["POSITION"]) for row in lake.rows(audit)) == sorted(entries)


def test_a_table_of_keys_alone_has_nothing_to_update(dialect):
    dialect.deliver([insert(1, 1), insert(2, 2)])
    dialect.deliver([delete(3, 1), delete(4, 2), insert(5, 2), insert(6, 3)])
    dialect.assert_holds({"ID": 2}, {"ID": 3})


class Killed(BaseException):
    pass


def mortal(run):
    """A table's name says how many steps of its plan are taken."""

    def until_the_crash(self, plan):
        survived = int(plan.table[-1][len("crash") :])
        return run(self, replace(plan, steps=[*plan.steps[:survived], Sql("CRASH")]))

    return until_the_crash


def fatal(act):
    def unless_it_is_the_crash(*arguments):
        if Sql("CRASH") in arguments:
            raise Killed
        return act(*arguments)

    return unless_it_is_the_crash


def test_a_crash_at_each_step_of_a_plan_is_made_good(lake, monkeypatch, skip_ahead):
    """The plan changes a type, adds a column, and replays for a late chunk."""

    def stage(number):
        table = f"{lake.schema}.CRASH{number}"
        lake.apply(of(table, insert(1, 1, A=None), insert(2, 2, A=None), update(9, 1, A=None)))
        return table

    def late(table):
        return of(table, update(4, 1, A=4, B=4), delete(5, 2), insert(20, 3, A=3, B=3))

    stage("")
    lake.merge()
    lake.apply(late(f"{lake.schema}.CRASH"))
    steps = len(next(dry_run(lake.settings))[1].steps)
    assert steps >= 5
    tables = [stage(number) for number in range(steps + 1)]
    lake.merge()

    for table in tables:
        lake.apply(late(table))
    with monkeypatch.context() as patch:
        for engine in (SparkEngine, JobEngine, bigquery.BigQueryEngine):
            patch.setattr(engine, "run", mortal(engine.run))
        patch.setattr(SparkEngine, "take", fatal(SparkEngine.take))
        patch.setattr(bigquery, "_configuration", fatal(bigquery._configuration))
        with suppress(Killed):
            merge_tick(lake.settings)
    lake.recover(skip_ahead)

    for table in tables:
        lake.apply(of(table, update(15, 3, A=0), update(21, 3, B=21)))
    assert len(lake.merge().merged) == len(tables)
    for table in tables:
        lake.assert_holds({"ID": 1, "B": 4}, {"ID": 3, "A": 3, "B": 21}, table=table)


def test_one_tables_failure_holds_only_that_table_until_it_is_fixed(lake):
    lake.rules.create_table = False
    other = f"{lake.schema}.OTHER"
    lake.make_table({"id": "int", "a": "string"}, "1, 'old'", other)
    lake.apply([insert(1, 1, A="a"), *of(other, insert(2, 2, A="b"))])
    report = lake.try_merge()
    assert list(report.merged) == [other.lower()]
    [error] = report.errors
    assert error.startswith(f"{lake.table.lower()}: the table does not exist")
    lake.assert_holds({"ID": 1, "A": "old"}, {"ID": 2, "A": "b"}, table=other)

    lake.make_table({"id": "int", "a": "string"}, "1, 'old'")
    lake.merge()
    lake.assert_holds({"ID": 1, "A": "a"})


def test_an_update_waits_for_its_insert_and_fails_loudly_only_after_the_grace(lake, skip_ahead):
    lake.rules.detect_missing_base_row = True
    side = f"{lake.table}_missing_base_rows"
    lake.deliver([insert(1, 1, A=1, B=1), update(5, 1, A=5), update(6, 2, A=6), update(7, 3, A=7)])
    lake.apply([insert(2, 2, A=2, B=2), update(8, 1, B=8)])
    lake.merge()
    assert [(row["ID"], row["UPDATE_POSITION"]) for row in lake.rows(side)] == [("3", "7")]

    skip_ahead(3601)
    [error] = merge_tick(lake.settings).errors
    assert "has not come" in error
    assert side.lower() in error.lower()
    assert lake.try_merge().errors == [error]

    lake.deliver([insert(3, 3, A=3, B=3)])
    assert lake.rows(side) == []
    lake.assert_holds(
        {"ID": 1, "A": 5, "B": 8}, {"ID": 2, "A": 6, "B": 2}, {"ID": 3, "A": 7, "B": 3}
    )
