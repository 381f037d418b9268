"""Spark Connect to a server with a catalog. That is Sail, as Spark 3.5 comes without one."""

import socket

import pytest
from pyspark.errors.exceptions.connect import SparkConnectGrpcException, SQLQueryContext
from pyspark.sql.connect.proto import FetchErrorDetailsResponse
from pyspark.sql.connect.session import SparkSession

from tests.support.records import delete, insert, update
from trailfold.errors import SettingsError


def test_late_and_repeated_chunks_reach_a_catalogs_table_that_carries_its_seal(remote):
    first = [insert(1, 1, A=1), insert(2, 2, A=2), insert(3, 3, A=3)]
    remote.deliver([update(4, 1, A=4), delete(5, 2)], first, [update(6, 3, A=6)], first)
    remote.assert_holds({"ID": 1, "A": 4}, {"ID": 3, "A": 6})
    remote.settings.state += "-other"
    remote.apply(first)
    assert "another state bucket" in remote.try_merge().errors[0]


def test_the_client_prints_no_value_that_spark_quotes(remote, monkeypatch, capfd):
    def refuse(*_):
        """Unlike Sail, Apache Spark says where in the statement an error lies."""
        place = SQLQueryContext(FetchErrorDetailsResponse.QueryContext())
        raise SparkConnectGrpcException("[CAST_INVALID_INPUT] 'hunter2' is bad", contexts=[place])

    remote.apply([insert(1, 1)])
    monkeypatch.setattr(SparkSession, "sql", refuse)
    [error] = remote.try_merge().errors
    assert "CAST_INVALID_INPUT" in error
    assert "hunter2" not in error + capfd.readouterr().err


def test_a_server_that_is_not_there_is_reported_at_once_without_its_token(remote):
    remote.apply([insert(1, 1)])
    with socket.create_server(("127.0.0.1", 0)) as closed:
        remote.settings.warehouse.spark.url = (
            f"sc://127.0.0.1:{closed.getsockname()[1]}/;token=hunter2"
        )
    [error] = remote.try_merge().errors
    assert "cannot reach Spark" in error
    assert "hunter2" not in error
    remote.settings.warehouse.spark.url = "127.0.0.1"
    with pytest.raises(SettingsError, match="sc://HOST:PORT"):
        remote.merge()
