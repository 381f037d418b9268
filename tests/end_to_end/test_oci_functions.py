"""The OCI handlers as real fdk processes, with the real SDK, into both targets."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.fn import NAMESPACE, fdk_process
from tests.support.fn import object_event as event
from tests.support.records import delete, insert, update
from trailfold.local.file_writer import json_chunk
from trailfold.storage.oci import OciStorage

FUNCTIONS = Path(__file__).parents[2] / "functions"
NAME = "trail/a b+c=1%41.json"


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
    fdk = Path(sys.executable).with_name("fdk")
    with (
        fdk_process([fdk, FUNCTIONS / "oci_apply.py"], os.environ | environment) as apply,
        fdk_process([fdk, FUNCTIONS / "oci_merge.py"], os.environ | environment) as merge,
    ):
        yield apply.call, merge.call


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
