import time
from uuid import uuid4

import pytest
from pysail.spark import SparkConnectServer
from pyspark.sql.connect.session import SparkSession

from tests.simulation.fakes.site import Simulated
from tests.support import warehouses
from tests.support.aidp_server import running_aidp
from tests.support.google_cloud import running_google
from tests.support.spark import running_spark
from trailfold.config.warehouse import SparkSettings
from trailfold.pipeline import merge_commands
from trailfold.warehouse.engines import opening


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with running_spark(tmp_path_factory.mktemp("spark")) as running:
        yield running


@pytest.fixture(scope="session")
def google(tmp_path_factory):
    with running_google(tmp_path_factory.mktemp("google")) as running:
        yield running


@pytest.fixture
def embedded(tmp_path, schema):
    return warehouses.Embedded(tmp_path, schema)


@pytest.fixture
def remote(tmp_path, schema, monkeypatch):
    server = SparkConnectServer(ip="127.0.0.1", port=0)
    server.start()
    # Sail's catalog lasts as long as a session, so all clients share one that stays open.
    url = f"sc://127.0.0.1:{server.listening_address[1]}/;session_id={uuid4()}"
    monkeypatch.setattr(SparkSession, "stop", lambda spark: spark.client.close())
    spark, site = SparkSession(url), warehouses.Warehouse(tmp_path, schema)
    site.settings.warehouse.spark = SparkSettings(url=url)
    site.query = lambda sql: spark.sql(sql).toArrow().to_pylist()
    site.query(f"CREATE SCHEMA {schema.lower()} LOCATION '{tmp_path}/lake'")
    yield site
    spark.stop()
    server.stop()


@pytest.fixture
def jdbc(tmp_path, schema, cluster):
    return warehouses.Jdbc(tmp_path, schema, cluster)


@pytest.fixture
def jobs(tmp_path, schema, cluster, monkeypatch):
    monkeypatch.setattr(merge_commands, "_LONGEST_PAUSE_SECONDS", 0.1)
    with running_aidp(cluster) as service:
        yield warehouses.Jobs(tmp_path, schema, cluster, service)


@pytest.fixture
def bigquery(tmp_path, schema, google):
    yield warehouses.BigQuery(tmp_path, schema, google)
    google.intercept = None


@pytest.fixture
def simulated(tmp_path, schema, monkeypatch):
    site = Simulated(tmp_path, schema)
    monkeypatch.setattr(opening, "_engine", site.open_engine)
    return site


@pytest.fixture(params=["embedded", "jdbc", "jobs", "bigquery"])
def lake(request):
    """Each engine in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["embedded", "jdbc", "bigquery"])
def dialect(request):
    """One engine for each kind of SQL."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def skip_ahead(monkeypatch):
    def skip(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return skip
