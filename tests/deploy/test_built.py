"""What is deployed, in a clean interpreter: short calls, lost events, and a backlog."""

import json
import os
import random
import re
import subprocess

import boto3
import pytest
import tomli_w
import yaml

from infra.build import runtime_python, unpacked_megabytes
from tests.support.aws_events import bridged, queued, take_messages
from tests.support.built import built, built_here, image_command, lambda_process
from tests.support.cloudformation import Stack
from tests.support.fn import NAMESPACE, fdk_process, object_event
from tests.support.oci_server import FUNCTION
from tests.support.places import PROJECT
from tests.support.records import insert
from tests.support.writers import FORMATS
from trailfold.local.file_writer import json_chunk, shop_chunks
from trailfold.local.shop import TABLES, Shop
from trailfold.local.shop_view import VIEW, VIEW_QUERY, VIEW_SETTINGS
from trailfold.storage.oci import OciStorage

ELF_MACHINES = {"aarch64": 183, "x86_64": 62}
TERRAFORM = "\n".join(path.read_text() for path in (PROJECT / "infra").glob("*.tf"))
WITHOUT_AIDP = TERRAFORM.replace((PROJECT / "infra" / "aidp.tf").read_text(), "")
# Which verb and resource type of a policy each operation takes.
OCI_RIGHTS = {
    "ListObjects": "(read|manage) objects",
    "GetObject": "(read|manage) objects",
    "PutObject": "manage objects",
    "DeleteObject": "manage objects",
    "GetFunction": "read fn-function",
    "InvokeFunction": "use fn-invocation",
    "PostMetricData": "use metrics",
    "GetSecretBundle": "read secret-bundles",
}


@pytest.fixture(scope="module")
def layer():
    return built_here("layer")


@pytest.fixture(scope="module")
def image():
    return built_here("image")


@pytest.mark.parametrize("processor", ELF_MACHINES)
def test_the_layer_is_small_and_for_its_processor(processor):
    folder = built("layer", processor)
    assert unpacked_megabytes(folder) < 150
    assert {path.read_bytes()[18] for path in folder.rglob("*.so")} == {ELF_MACHINES[processor]}
    assert (
        f"ContentUri: {folder.parent.relative_to(PROJECT)}/"
        in (PROJECT / "template.yaml").read_text()
    )


@pytest.mark.parametrize("product", ["layer", "image"])
def test_every_module_that_a_function_can_load_has_its_libraries(product):
    folder = built_here(product)
    unused = (
        "cli|replicat|local.(demo|opensearch)|__main__|"
        + {
            "layer": "cloud.oci$",
            "image": "cloud.(aws|sqs|secrets)|storage.s3|search.sigv4",
        }[product]
    )
    paths = (path.relative_to(folder).with_suffix("") for path in folder.glob("trailfold/**/*.py"))
    names = [".".join(p.parts) for p in paths if not re.match(unused, ".".join(p.parts[1:]))]
    command = [runtime_python(), "-S", "-P", "-B", "-c", f"import {', '.join(names)}"]
    subprocess.run(command, env={"PYTHONPATH": str(folder)}, check=True)


@pytest.fixture
def shop(both):
    shop = Shop(seed=11, ids=200)
    shop.trade(9000, truncates=2)
    shop.log = [{**change, "table": f"{both.schema}.{change['table']}"} for change in shop.log]
    return shop


def seconds_for(event):
    """Too few for the large chunk on any machine."""
    return 0.05 if "chunks/large" in str(event) else 0.5


def deliver(shop, upload, announce, tick):
    """A backlog, then a large chunk and small ones, of whose events a third are lost."""
    chunks = list(shop_chunks(shop.log[:600] + shop.log[-600:], 8, seed=1).items())
    chance = random.Random(1)
    chance.shuffle(chunks)
    for name, data in chunks[:10]:
        upload(f"chunks/{name}", data)
    for name, data in [("large", json_chunk(shop.log[600:-600])), *chunks[10:]]:
        upload(f"chunks/{name}", data)
        if name == "large" or chance.random() > 1 / 3:
            announce(f"chunks/{name}")
    ticks = [tick()]
    while ticks[-1]["waiting_chunks"]:
        assert len(ticks) < 30
        ticks.append(tick())
    assert sum(counts["sent_chunks"] for counts in ticks) > 10
    assert ticks[-1]["failing_chunks"] == 0


def assert_equal_to_source(both, shop, state):
    both.settings.state = state
    both.merge()
    for name in TABLES:
        both.assert_holds(*shop.rows(name), table=f"{both.schema}.{name}")
    documents = both.documents(table=f"{both.schema}-customers")
    for document in documents.values():
        del document["search"]
    assert documents == shop.documents(VIEW_QUERY)


def settings_text(both):
    view = VIEW_SETTINGS.replace(VIEW, f"{both.schema.lower()}-{VIEW}")
    return f"""
        warehouse = {{ path = "{both.settings.warehouse.path}", merged_by = "command" }}
        functions.part_bytes = 500_000
        sweep = {{ grace_seconds = 0, retry_seconds = 0, max_listed = 20 }}
        {view.replace('"SHOP.', f'"{both.schema}.SHOP.')}
    """


def test_lambda_ends_equal_to_the_source(both, shop, layer, s3, s3_bucket):
    sqs = boto3.client("sqs")
    queue, state = sqs.create_queue(QueueName=s3_bucket)["QueueUrl"], f"{s3_bucket}-state"
    s3.create_bucket(Bucket=state)
    stack = Stack(
        {"OpenSearchUrl": both.url, "ChunkBucket": s3_bucket},
        {"StateBucket": state, "ErrandQueue": queue},
    )
    environment = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    environment |= stack.environment() | {"TRAILFOLD_CONFIG_TEXT": settings_text(both)}
    handlers = [stack.properties(f"{role}Function")["Handler"] for role in ("Apply", "Merge")]
    calls = []
    with (
        lambda_process(layer, handlers[0], environment) as apply,
        lambda_process(layer, handlers[1], environment) as merge,
    ):

        def run(event):
            assert apply.call(queued(event), seconds_for(event)) == {"batchItemFailures": []}

        def tick():
            while errands := take_messages(sqs, queue):
                for errand in errands:
                    calls.append(errand)
                    # A third of the hand-offs are lost too.
                    if errand["id"] or len(calls) % 3:
                        run(errand)
            return merge.call({})

        deliver(
            shop,
            lambda key, data: s3.put_object(Bucket=s3_bucket, Key=key, Body=data),
            lambda key: run(bridged(s3_bucket, key)),
            tick,
        )
        # A lost hand-off leaves the view behind until a tick's errand arrives.
        for errand in take_messages(sqs, queue):
            assert apply.call(queued(errand)) == {"batchItemFailures": []}
    assert sum(item[0].endswith("large") for errand in calls for item in errand["errand"]) > 4
    assert_equal_to_source(both, shop, f"s3://{state}")


def test_oci_ends_equal_to_the_source_within_its_policy(both, shop, image, object_storage):
    cloud = object_storage
    chunks, state = cloud.new_bucket(), cloud.new_bucket()
    OciStorage(NAMESPACE, state, "").write("trailfold.toml", settings_text(both).encode())
    cloud.secrets["ocid1.vaultsecret.search"] = b"password"
    config = {
        "TRAILFOLD_CONFIG": f"oci://{state}@{NAMESPACE}/trailfold.toml",
        "TRAILFOLD_STATE": f"oci://{state}@{NAMESPACE}",
        "TRAILFOLD_SWEEP_PATHS": f"oci://{chunks}@{NAMESPACE}/chunks/",
        "TRAILFOLD_SWEEP_CALLS": "4",
        "TRAILFOLD_FUNCTIONS_NAME": "shop",
        "TRAILFOLD_FUNCTIONS_LATE_SECONDS": "600",
        "TRAILFOLD_FUNCTIONS_METRICS_COMPARTMENT": "ocid1.compartment.shop",
        "TRAILFOLD_FUNCTIONS_HAND_OFF": "self",
        "TRAILFOLD_OPENSEARCH_URL": both.url,
        "TRAILFOLD_OPENSEARCH_USERNAME": "user",
        "TRAILFOLD_OPENSEARCH_PASSWORD": "${oci:ocid1.vaultsecret.search}",
        **yaml.safe_load((PROJECT / "func.yaml").read_text())["config"],
    }
    with_two_images = "TRAILFOLD_WAREHOUSE_MERGED_BY"
    assert {*config, with_two_images} == set(re.findall(r"TRAILFOLD_\w+", TERRAFORM))
    command, environment = image_command(image)
    environment |= cloud.environment | config | {"FN_FN_ID": FUNCTION}
    timer = {"TRAILFOLD_ROLE": "merge", "TRAILFOLD_FUNCTIONS_HAND_OFF": FUNCTION}
    cloud.calls.clear()
    with (
        fdk_process(command, environment) as apply,
        fdk_process(command, environment | timer) as merge,
    ):

        def run(body):
            assert apply.call(body, seconds_for(body))[0] == 200

        def tick():
            while cloud.detached:
                run(cloud.detached.popleft())
            return json.loads(merge.call("an alarm's text")[1])

        def upload(name, data):
            cloud.buckets[chunks][name] = data, name, "2020-01-01T00:00:00.000Z"

        deliver(shop, upload, lambda name: run(object_event(chunks, name, etag=name)), tick)
        assert json.loads(apply.call('{"doctor": true}')[1])["healthy"]
        cloud.detached.clear()

    named = {chunks: "local.chunk_bucket", state: "local.state_bucket", "trailfold": "'trailfold'"}
    named |= {FUNCTION: "function.apply.id", "ocid1.vaultsecret.search": "target.secret.id"}
    statements = set(re.findall(r"functions_may} (.*)", WITHOUT_AIDP))
    used = {
        (operation, about): {
            s for s in statements if re.match(OCI_RIGHTS[operation], s) and named[about] in s
        }
        for operation, about in set(cloud.calls)
    }
    assert all(used.values())
    assert set().union(*used.values()) == statements
    posted = {m["name"] for m in cloud.metrics if m["dimensions"] == {"pipeline": "shop"}}
    assert set(re.findall(r'"(\w+)\[\d+m\]', TERRAFORM)) - posted == {"FunctionResponseCount"}
    assert_equal_to_source(both, shop, config["TRAILFOLD_STATE"])


def test_the_layer_reads_every_format_and_keeps_its_state_in_oci(
    search, layer, s3, s3_bucket, object_storage
):
    sources = [
        {"prefix": f"s3://{s3_bucket}/{number}", **kind.settings}
        for number, kind in enumerate(FORMATS.values())
    ]
    tables = {"*": {"key": ["ID"], "columns": ["ID", "A"], "types": {"ID": "bigint"}}}
    environment = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    environment |= object_storage.environment | {
        "TRAILFOLD_CONFIG_TEXT": tomli_w.dumps({"sources": sources, "tables": tables}),
        "TRAILFOLD_STATE": f"oci://{object_storage.new_bucket()}@{NAMESPACE}",
        "TRAILFOLD_OPENSEARCH_URL": search.url,
        "TRAILFOLD_TIME_ZONE": "Asia/Tokyo",
    }
    with lambda_process(layer, "lambda_apply.handler", environment) as apply:
        for number, kind in enumerate(FORMATS.values()):
            records = search.named([insert(number + 1, number, A="a")])
            data = kind.write(records, {"ID": "long", "A": "string"}, 1)
            s3.put_object(Bucket=s3_bucket, Key=f"{number}/chunk", Body=data)
            assert apply.call(bridged(s3_bucket, f"{number}/chunk"))["written"] == 1
    search.assert_holds(*({"ID": number, "A": "a"} for number in range(len(FORMATS))))
