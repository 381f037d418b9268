"""The built layer and image, run by the functions' own Python, which has nothing else to import."""

import json
import platform
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from infra.build import PROJECT, build, runtime_python
from tests.support.fn import Function

# What Lambda's runtime does, with standard input and a pipe in place of its HTTP interface.
_RUNTIME = """
import importlib, json, os, sys, time
replies, sys.stdout = sys.stdout, sys.stderr
module, _, name = sys.argv[1].partition(".")
handler = getattr(importlib.import_module(module), name)

class Context:
    aws_request_id = "call"
    def get_remaining_time_in_millis(self):
        return int(1000 * (ends - time.monotonic()))

for line in sys.stdin:
    event, seconds = json.loads(line)
    ends = time.monotonic() + seconds
    try:
        reply = handler(event, Context())
    except Exception as error:
        reply = {"errorType": type(error).__name__, "errorMessage": str(error)}
    print(json.dumps(reply), file=replies, flush=True)
"""
_CLEAN = ("-S", "-P", "-B")


built = cache(build)


def built_here(product: str) -> Path:
    return built(product, platform.machine())


@contextmanager
def lambda_process(
    layer: Path, handler: str, environment: Mapping[str, str], log: int | None = None
) -> Iterator[Function]:
    command = [str(runtime_python()), *_CLEAN, "-c", _RUNTIME, handler]
    variables = {**environment, "PYTHONPATH": f"{PROJECT / 'functions'}:{layer}"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, stderr=log) as process:

        def call(event: object, seconds: float = 300) -> Any:
            assert process.stdin
            assert process.stdout
            process.stdin.write(json.dumps([event, seconds]).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield Function(call, process.pid)


def image_command(
    files: Path, dockerfile: str = "Dockerfile", others: Mapping[str, Path] = {}
) -> tuple[list[str], dict[str, str]]:
    """Its entry point and environment, with `files` where it copies the image's to.

    `others` has a stand-in for each further source that it copies.
    """
    text = (PROJECT / dockerfile).read_text()
    copies = dict(re.findall(r"^COPY (?:--\S+ )*(\S+?)(?:/\$\S+)? (\S+?)/?$", text, re.MULTILINE))
    outside = {copies[source]: path for source, path in {"dist/image": files, **others}.items()}

    def moved(word: str) -> str:
        return re.sub("|".join(outside), lambda found: str(outside[found[0]]), word)

    python, *arguments = json.loads(re.findall(r"^ENTRYPOINT (.*)", text, re.MULTILINE)[0])
    variables = re.findall(r"^ENV (\w+)=(.*)", text, re.MULTILINE)
    command = [str(runtime_python().with_name(python)), *_CLEAN, *map(moved, arguments)]
    return command, {name: moved(value) for name, value in variables}
