"""The built layer on moto and the built image on a stand-in for OCI, behind one interface."""

import logging
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import boto3
from moto.server import ThreadedMotoServer

from infra.build import runtime_python
from tests.support.aws_events import bridged, queued, take_messages
from tests.support.built import built_here, image_command, lambda_process
from tests.support.fn import NAMESPACE, Function, fdk_process, object_event
from tests.support.oci_server import FUNCTION, running_oci

BUCKET = "chunks"
Variables = dict[str, str]


class Platform(NamedTuple):
    name: str
    new_state: Callable[[], str]
    upload: Callable[[str, bytes], Any]
    """Gives the event."""
    start: Callable[[Variables], AbstractContextManager[Function]]
    errands: Callable[[], list[Any]]
    reads: list[float]
    """When each request for a chunk arrived."""
    bare_read: Callable[[str], None]
    """Runs a process that does nothing but read this chunk with the SDK."""


@contextmanager
def aws() -> Iterator[Platform]:
    logging.getLogger("werkzeug").disabled = True
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    base = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "bench",
        "AWS_SECRET_ACCESS_KEY": "bench",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    os.environ.update(base)
    s3, sqs, layer = boto3.client("s3"), boto3.client("sqs"), built_here("layer")
    s3.create_bucket(Bucket=BUCKET)
    base["TRAILFOLD_FUNCTIONS_HAND_OFF"] = queue = sqs.create_queue(QueueName="q")["QueueUrl"]
    reads: list[float] = []
    web: Any = server._server
    answer = web.app

    def timed(request: dict[str, str], respond: object) -> object:
        if request["REQUEST_METHOD"] == "GET" and request["PATH_INFO"].startswith(f"/{BUCKET}/"):
            reads.append(time.perf_counter())
        return answer(request, respond)

    def new_state() -> str:
        s3.create_bucket(Bucket=(name := f"state-{time.time_ns()}"))
        return f"s3://{name}"

    def upload(name: str, data: bytes) -> Any:
        etag = s3.put_object(Bucket=BUCKET, Key=name, Body=data)["ETag"].strip('"')
        return queued(bridged(BUCKET, name, etag=etag))

    web.app = timed
    yield Platform(
        "Lambda",
        new_state,
        upload,
        lambda own: lambda_process(layer, "lambda_apply.handler", base | own, subprocess.DEVNULL),
        lambda: list(map(queued, take_messages(sqs, queue))),
        reads,
        lambda name: _run_bare(
            "import botocore.session as b; "
            f"b.Session().create_client('s3').get_object(Bucket={BUCKET!r}, Key={name!r})",
            layer,
            base,
        ),
    )
    server.stop()


@contextmanager
def oci(scratch: Path) -> Iterator[Platform]:
    image = built_here("image")
    command, base = image_command(image)
    with running_oci(scratch) as cloud:
        base |= cloud.environment | {
            "TRAILFOLD_ROLE": "apply",
            "TRAILFOLD_FUNCTIONS_HAND_OFF": FUNCTION,
            "TRAILFOLD_FUNCTIONS_METRICS_COMPARTMENT": "compartment",
        }
        cloud.page_size, cloud.buckets[BUCKET] = 1000, {}
        reads: list[float] = []
        answer = cloud.answer

        def timed(method: str, path: str, *rest: object) -> object:
            if f"/b/{BUCKET}/o/" in path:
                reads.append(time.perf_counter())
            return answer(method, path, *rest)

        def upload(name: str, data: bytes) -> Any:
            cloud.buckets[BUCKET][name] = data, name, "2025-01-01T00:00:00.000Z"
            return object_event(BUCKET, name, etag=name)

        cloud.answer = timed
        yield Platform(
            "OCI",
            lambda: f"oci://{cloud.new_bucket()}@{NAMESPACE}",
            upload,
            lambda own: fdk_process(command, base | own, subprocess.DEVNULL),
            lambda: [cloud.detached.popleft() for _ in range(len(cloud.detached))],
            reads,
            lambda name: _run_bare(
                "import oci; signer = oci.auth.signers.get_resource_principals_signer(); "
                "oci.object_storage.ObjectStorageClient({}, signer=signer, "
                f"service_endpoint={cloud.url!r}).get_object({NAMESPACE!r}, {BUCKET!r}, {name!r})",
                image,
                base,
            ),
        )


def succeed(function: Function, event: object, seconds: float = 300) -> None:
    reply = function.call(event, seconds)
    if reply != {"batchItemFailures": []} and not (isinstance(reply, tuple) and reply[0] == 200):
        raise RuntimeError(f"the call failed: {reply}")


def _run_bare(script: str, libraries: Path, variables: Variables) -> None:
    command = [str(runtime_python()), "-S", "-P", "-B", "-c", script]
    subprocess.run(command, env=variables | {"PYTHONPATH": str(libraries)}, check=True)
