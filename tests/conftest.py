import gc
import logging
import os
import subprocess
import sys
from contextlib import closing, nullcontext
from functools import cache
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import pytest
from cryptography.hazmat.primitives import serialization
from hypothesis import settings
from opensearchpy import OpenSearch

from tests.support.network import Authority
from tests.support.oci_server import running_oci
from tests.support.proxy import running_proxy
from tests.support.site import Site
from tests.support.workers import Workers
from trailfold.local.opensearch import running_opensearch
from trailfold.pipeline.garbage import collect_seldom
from trailfold.search import client

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No SDK may find a real account, or look for a metadata service.
for name in [name for name in os.environ if name.startswith(("AWS_", "FN_", "OCI_", "TRAILFOLD_"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    TRAILFOLD_OCI_ENDPOINT="http://127.0.0.1:9",
    TRAILFOLD_OCI_VAULT_ENDPOINT="http://127.0.0.1:9",
    TRAILFOLD_OCI_FUNCTIONS_ENDPOINT="http://127.0.0.1:9",
    TRAILFOLD_OCI_MONITORING_ENDPOINT="http://127.0.0.1:9",
)


def pytest_collection_finish():
    """Each search for cycles would walk through every library that the tests have imported."""
    gc.freeze()
    collect_seldom()


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """No test cuts the power."""
    with patch("os.fsync", lambda _: None):
        yield


@pytest.fixture(autouse=True)
def _no_waiting_for_late_requests(request, monkeypatch):
    """The simulation has a clock of its own. Elsewhere a test says when a late request lands."""
    if request.path.parent.name != "simulation":
        monkeypatch.setattr(client, "LATE_REQUEST_SECONDS", 0)


@pytest.fixture(scope="session", autouse=True)
def _each_key_checked_once():
    """OCI's SDK loads its key for each client, and the check of its primes takes longest of all."""
    load = cache(serialization.load_pem_private_key)
    with patch.object(serialization, "load_pem_private_key", load):
        yield


@pytest.fixture(scope="session")
def opensearch():
    """A server that is left running spares each run its start."""
    running = os.environ.get("TEST_OPENSEARCH_URL", "")
    assert not running or running.startswith("http://127.0.0.1:")
    with nullcontext(running) if running else running_opensearch() as url:
        # With no memory of deletes on the server, only trailfold's own can keep a row deleted.
        OpenSearch(url).indices.put_template(
            name="forgetful",
            body={
                "index_patterns": ["t*"],
                "settings": {
                    "gc_deletes": "0s",
                    "number_of_replicas": 0,
                    "translog.durability": "async",
                },
            },
        )
        yield url


@pytest.fixture
def trailfold(tmp_path):
    """The command, as a process of its own."""

    def run(*arguments):
        command = [Path(sys.executable).with_name("trailfold"), *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def schema():
    return f"T{uuid4().hex[:8].upper()}"


@pytest.fixture
def _tidy_indexes(schema, opensearch):
    """Each index that is left costs the server at every change to any other."""
    yield
    with closing(OpenSearch(opensearch, timeout=60)) as server:
        server.indices.delete(index=f"{schema.lower()}*")


@pytest.fixture
def search(tmp_path, schema, opensearch, _tidy_indexes):
    return Site(tmp_path, schema, opensearch=opensearch)


@pytest.fixture
def warehouse(tmp_path, schema):
    return Site(tmp_path, schema, warehouse=True)


@pytest.fixture
def both(tmp_path, schema, opensearch, _tidy_indexes):
    return Site(tmp_path, schema, opensearch=opensearch, warehouse=True)


@pytest.fixture(params=["search", "warehouse"])
def site(request):
    """Each target in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(search, opensearch):
    """Stands between `search` and its cluster."""
    with running_proxy(opensearch) as running:
        search.settings.opensearch.url = running.url
        yield running


@pytest.fixture
def workers(search, monkeypatch):
    return Workers(search, monkeypatch)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """Its stores have the password `secret`, and the key in client.jks `another`."""
    authority = Authority(tmp_path_factory.mktemp("certificates"))
    authority.issue("server")
    authority.issue("client")
    authority.issue("elsewhere", "127.0.0.2")
    for kind in ("jks", "pkcs12"):
        authority.keytool(
            f"-importcert -file ca.pem -keystore ca.{kind} -storetype {kind} -storepass secret"
        )
    authority.keytool(
        "-importkeystore -srckeystore client.p12 -srcstorepass secret -srcalias own -destkeystore "
        "client.jks -deststoretype jks -deststorepass secret -destkeypass another"
    )
    return authority


@pytest.fixture(scope="session")
def s3():
    import boto3
    from moto.server import ThreadedMotoServer

    # Its request lines would land among the handlers' own.
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
    yield boto3.client("s3")
    server.stop()


@pytest.fixture
def s3_bucket(s3):
    name = f"bucket-{uuid4().hex[:8]}"
    s3.create_bucket(Bucket=name)
    return name


@pytest.fixture(scope="session")
def object_storage(tmp_path_factory):
    with running_oci(tmp_path_factory.mktemp("oci")) as server:
        os.environ.update(server.environment)
        yield server
