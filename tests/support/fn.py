"""A real fdk process, called as OCI Functions calls it."""

import json
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

NAMESPACE = "tenancy"


class Function(NamedTuple):
    call: Callable[..., Any]
    pid: int


@contextmanager
def fdk_process(
    command: Sequence[str | Path], environment: Mapping[str, str], log: IO[Any] | int | None = None
) -> Iterator[Function]:
    # A socket's path must be short.
    with TemporaryDirectory() as folder:
        path = Path(folder, "fn.sock")
        listener = {"FN_FORMAT": "http-stream", "FN_LISTENER": f"unix:{path}"}
        variables = {**environment, **listener}
        with subprocess.Popen(
            command, env=variables, cwd=folder, stdout=log, stderr=log
        ) as process:
            try:
                while not path.exists():
                    assert process.poll() is None
                    time.sleep(0.002)
                yield Function(partial(_call, path), process.pid)
            finally:
                process.kill()


def object_event(bucket: str, name: str, verb: str = "create", etag: str = "etag") -> str:
    details = {"namespace": NAMESPACE, "bucketName": bucket, "eTag": etag}
    return json.dumps(
        {
            "cloudEventsVersion": "0.1",
            "eventType": f"com.oraclecloud.objectstorage.{verb}object",
            "source": "ObjectStorage",
            "data": {"resourceName": name, "additionalDetails": details},
        }
    )


def _call(path: Path, body: str | bytes, seconds: float = 300) -> tuple[int, bytes]:
    with closing(HTTPConnection("function")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(path))
        # Go writes a time with nine digits after the point.
        deadline = f"{datetime.now(UTC) + timedelta(seconds=seconds):%FT%T.%f}000Z"
        connection.request("POST", "/call", body, {"Fn-Call-Id": "call", "Fn-Deadline": deadline})
        reply = connection.getresponse()
        return reply.status, reply.read()
