"""The OCI handlers as real fdk processes, with the real SDK, into both targets."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.oci_server import NAMESPACE
from tests.support.records import delete, insert, update
from trailfold.local.file_writer import json_chunk
from trailfold.storage.oci import OciStorage

FUNCTIONS = Path(__file__).parents[2] / "functions"
NAME = "trail/a b+c=1%41.json"


@contextmanager
def fdk_process(module, environment):
    # A socket's path must be short.
    with TemporaryDirectory() as folder:
        path = Path(folder, "fn.sock")
        listener = {"FN_FORMAT": "http-stream", "FN_LISTENER": f"unix:{path}"}
        command = [Path(sys.executable).with_name("fdk"), FUNCTIONS / module, "handler"]
        with subprocess.Popen(command, env=os.environ | environment | listener) as process:
            try:
                while not path.exists():
                    assert process.poll() is None
                    time.sleep(0.05)
                yield lambda body: call(path, body)
            finally:
                process.kill()


def call(path, body):
    with closing(HTTPConnection("function")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(path))
        headers = {"Fn-Call-Id": "call", "Fn-Deadline": "2999-01-01T00:00:00Z"}
        connection.request("POST", "/call", body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()


def event(bucket, name, verb="create"):
    details = {"namespace": NAMESPACE, "bucketName": bucket, "eTag": "etag"}
    return json.dumps(
        {
            "cloudEventsVersion": "0.1",
            "eventType": f"com.oraclecloud.objectstorage.{verb}object",
            "source": "ObjectStorage",
            "data": {"resourceName": name, "additionalDetails": details},
        }
    )


@pytest.fixture
def bucket(object_storage):
    return object_storage.new_bucket()


@pytest.fixture
def functions(both, bucket):
    environment = {
        "TRAILFOLD_STATE": f"oci://{bucket}@{NAMESPACE}/state",
        "TRAILFOLD_OPENSEARCH_URL": both.url,
        "TRAILFOLD_WAREHOUSE_PATH": both.settings.warehouse.path,
    }
    with (
        fdk_process("oci_apply.py", environment) as apply,
        fdk_process("oci_merge.py", environment) as merge,
    ):
        yield apply, merge


def test_an_upload_and_its_overwrite_reach_both_targets(both, bucket, functions):
    apply, merge = functions
    uploads = {
        "create": [update(3, 1, A=3), delete(4, 2)],
        "update": [insert(1, 1, A=1, B=1), insert(2, 2)],
    }
    for (verb, records), timer in zip(uploads.items(), ("", "an alarm's text"), strict=True):
        OciStorage(NAMESPACE, bucket, "").write(NAME, json_chunk(both.named(records)))
        status, body = apply(event(bucket, NAME, verb))
        assert (status, json.loads(body)["changes"]) == (200, 2)
        status, body = merge(timer)
        assert (status, json.loads(body)["tables"]) == (200, 1)
    both.assert_holds({"ID": 1, "A": 3, "B": 1})


def test_unfinished_work_fails_the_call(both, bucket, functions):
    apply, merge = functions
    storage = OciStorage(NAMESPACE, bucket, "")
    storage.write("cut", b'{"table":')
    assert [apply(event(bucket, name))[0] for name in ("cut", "absent")] == [502, 502]
    assert apply("not an event")[0] == 502
    assert apply(event(bucket, "absent", "delete"))[0] == 200

    storage.write(NAME, json_chunk(both.named([insert(1, 1)])))
    assert apply(event(bucket, NAME))[0] == 200
    Path(both.settings.warehouse.path).write_text("a file where the folder should be")
    assert merge("")[0] == 502
