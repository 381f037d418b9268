"""What the benchmarks share: a server, whole commands, and a check of what they wrote."""

import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from opensearchpy import OpenSearch, helpers

from benchmarks.workload import INDEX
from trailfold.local.opensearch import running_opensearch

# A child starts with its parent's peak memory, so a small process stands between the two.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def add_server_option(parser: ArgumentParser) -> None:
    parser.add_argument("--opensearch", help="a scratch cluster to use in place of a fresh one")


def server(given: str | None) -> AbstractContextManager[str]:
    return nullcontext(given) if given else running_opensearch("-Xms2g -Xmx2g")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float = 0
    peak_megabytes: float = 0


def run_python(*arguments: str | Path) -> Cost:
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *arguments]
    return Cost(*map(float, subprocess.check_output(command).split()))


def reset_index(url: str) -> None:
    client = OpenSearch(url)
    client.indices.delete(index=INDEX, params={"ignore_unavailable": "true"})
    # Let the previous run's merges and collections die down.
    time.sleep(1)


def check_index(url: str, expected: Mapping[str, Mapping[str, Any]]) -> None:
    client = OpenSearch(url, timeout=120)
    client.indices.refresh(index=INDEX)
    count = 0
    for hit in helpers.scan(client, index=INDEX, size=5000):
        hit["_source"].pop("_trail", None)
        row = expected[hit["_id"]]
        if hit["_source"] != {**row, "AMOUNT": float(row["AMOUNT"])}:
            raise RuntimeError(f"order {hit['_id']} differs")
        count += 1
    if count != len(expected):
        raise RuntimeError(f"{count} orders, and not {len(expected)}")
