"""The built functions: cold starts, warm calls, and a chunk of 1 GB. All write to both targets."""

import re
import resource
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measure import add_server_option, check_index, reset_index, server
from benchmarks.platforms import Platform, Variables, aws, oci, succeed
from benchmarks.workload import CHUNK_CHANGES, final_rows, write_chunks

_COLD_STARTS = 9
_SMALL_CHUNK = 100
_ORDERS_PER_GIGABYTE = 790_000
_SHORT_CALL_SECONDS = 20


def time_cold_starts(platform: Platform, url: str, scratch: Path) -> None:
    [event, *_] = _upload(platform, scratch / "cold", 25, _SMALL_CHUNK)
    name = min(path.name for path in (scratch / "cold").iterdir())
    ours, bare = [], []
    for _ in range(_COLD_STARTS):
        variables = _variables(platform, url)
        platform.reads.clear()
        start = time.perf_counter()
        with platform.start(variables) as function:
            succeed(function, event)
        ours.append(platform.reads.pop(0) - start)
        start = time.perf_counter()
        platform.bare_read(f"cold/{name}")
        bare.append(platform.reads[-1] - start)
    print(
        f"{platform.name}: cold start to the first read {median(ours):.2f} s, "
        f"{median(ours) / median(bare):.2f}x the SDK alone"
    )


def time_warm_calls(platform: Platform, url: str, scratch: Path) -> None:
    for changes, orders in ((_SMALL_CHUNK, 2500), (CHUNK_CHANGES, 50_000)):
        events = _upload(platform, scratch / f"warm-{changes}", orders, changes)
        seconds: dict[str, list[float]] = {"new": [], "repeat": []}
        reset_index(url)
        with platform.start(_variables(platform, url)) as function:
            for kind in seconds:
                for event in events:
                    start = time.perf_counter()
                    succeed(function, event)
                    seconds[kind].append(time.perf_counter() - start)
        check_index(url, final_rows(orders))
        new, repeat = map(median, seconds.values())
        print(
            f"{platform.name}: {len(events)} warm calls of {changes:,} changes, "
            f"{new * 1000:,.0f} ms each, and a repeat {repeat / new:.2f}x that"
        )


def time_large_chunk(platform: Platform, url: str, scratch: Path, gigabytes: float) -> None:
    orders = int(gigabytes * _ORDERS_PER_GIGABYTE)
    events = _upload(platform, scratch / "large", orders, 5 * orders)
    size = sum(path.stat().st_size for path in (scratch / "large").iterdir())
    reset_index(url)
    seconds = []
    with platform.start(_variables(platform, url)) as function:
        # Any write to a file, in /tmp or elsewhere, now fails.
        resource.prlimit(function.pid, resource.RLIMIT_FSIZE, (0, 0))
        while events:
            start = time.perf_counter()
            succeed(function, events.pop(), _SHORT_CALL_SECONDS)
            seconds.append(time.perf_counter() - start)
            events += platform.errands()
        [peak] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{function.pid}/status").read_text())
    check_index(url, final_rows(orders))
    print(
        f"{platform.name}: a chunk of {size / 1e6:,.0f} MB took {len(seconds)} calls and "
        f"{sum(seconds):.0f} s, the longest {max(seconds) / _SHORT_CALL_SECONDS:.2f}x its "
        f"{_SHORT_CALL_SECONDS} s, and at most {int(peak) / 1024:.0f} MB"
    )


def _upload(platform: Platform, folder: Path, orders: int, chunk_changes: int) -> list[Any]:
    if not folder.exists():
        write_chunks(folder, orders, chunk_changes=chunk_changes)
    paths = sorted(folder.iterdir())
    return [platform.upload(f"{folder.name}/{path.name}", path.read_bytes()) for path in paths]


def _variables(platform: Platform, url: str) -> Variables:
    return {
        "TRAILFOLD_STATE": platform.new_state(),
        "TRAILFOLD_OPENSEARCH_URL": url,
        "TRAILFOLD_WAREHOUSE_PATH": "staged-only",
    }


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    add_server_option(parser)
    parser.add_argument("--gigabytes", type=float, default=1, help="of the large chunk; 0 for none")
    arguments = parser.parse_args()
    with server(arguments.opensearch) as address, TemporaryDirectory() as root:
        for opening in (aws(), oci(Path(root))):
            with opening as each:
                time_cold_starts(each, address, Path(root))
                time_warm_calls(each, address, Path(root))
                if arguments.gigabytes:
                    time_large_chunk(each, address, Path(root), arguments.gigabytes)
