"""`trailfold apply` against the stock script and the ceiling, on one warm OpenSearch."""

import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.ceiling import encode_requests, post_requests
from benchmarks.measure import Cost, add_server_option, check_index, reset_index, run_python, server
from benchmarks.workload import final_rows, write_chunks


def compare(url: str, scratch: Path, orders: int, rounds: int) -> None:
    changes = write_chunks(scratch / "json", orders)
    write_chunks(scratch / "avro", orders, "avro")
    expected = final_rows(orders)
    requests = encode_requests(scratch / "json")

    def ceiling() -> Cost:
        start = time.perf_counter()
        post_requests(url, requests)
        return Cost(time.perf_counter() - start)

    def trailfold(format_: str) -> Cost:
        target = "--opensearch", url, "--state", mkdtemp(dir=scratch)
        return run_python("-m", "trailfold", "apply", scratch / format_, *target)

    contenders: dict[str, Callable[[], Cost]] = {
        "stock": lambda: run_python("-m", "benchmarks.stock", url, scratch / "json"),
        "ceiling": ceiling,
        "trailfold, JSON": lambda: trailfold("json"),
        "trailfold, Avro": lambda: trailfold("avro"),
    }
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for round_ in range(rounds + 1):
        for name, run in contenders.items():
            reset_index(url)
            cost = run()
            check_index(url, expected)
            print(f"{round_ or 'warm-up'}: {name}: {cost.seconds:.2f} s", file=sys.stderr)
            if round_:
                costs[name].append(cost)

    medians = {name: Cost(*map(median, zip(*runs, strict=True))) for name, runs in costs.items()}
    print(f"{changes:,} changes, median of {rounds} rounds")
    print(f"{'':16} {'seconds':>8} {'x stock':>8} {'x ceiling':>10} {'CPU s':>7} {'peak MB':>8}")
    for name, (seconds, cpu_seconds, megabytes) in medians.items():
        print(
            f"{name:16} {seconds:8.2f} {medians['stock'].seconds / seconds:8.2f} "
            f"{medians['ceiling'].seconds / seconds:10.2f}",
            f"{cpu_seconds:7.2f} {megabytes:8.0f}" if cpu_seconds else "",
        )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=61_700)
    parser.add_argument("--rounds", type=int, default=3)
    add_server_option(parser)
    options = parser.parse_args()
    with server(options.opensearch) as address, TemporaryDirectory() as folder:
        compare(address, Path(folder), options.orders, options.rounds)
