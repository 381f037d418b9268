"""The operator's commands at one and ten times the size, against the `apply` of the same rows."""

import csv
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from opensearchpy import OpenSearch

from benchmarks.measure import Cost, add_server_option, check_index, run_python, server
from benchmarks.workload import INDEX, TABLE, final_rows, write_chunks

_ORDERS = 24_700
_VIEW = f"{INDEX}-view"
_LAST_POS = str(10**12)


def time_commands(url: str, scratch: Path) -> None:
    _run_commands(url, scratch / "warm-up", _ORDERS)
    small = _run_commands(url, scratch / "1", _ORDERS)
    large = _run_commands(url, scratch / "10", 10 * _ORDERS)
    print(f"{'':26} {'seconds':>15} {'peak MB':>11} {'10x: against apply':>19}")
    for name, cost in small.items():
        big = large[name]
        print(
            f"{name:26} {cost.seconds:7.2f} {big.seconds:7.2f} {cost.peak_megabytes:5.0f} "
            f"{big.peak_megabytes:5.0f} {big.seconds / large['apply, both targets'].seconds:18.2f}x"
        )


def _run_commands(url: str, folder: Path, orders: int) -> dict[str, Cost]:
    chunks, export, rows = folder / "chunks", folder / "export.csv", final_rows(orders)
    write_chunks(chunks, orders)
    with export.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(next(iter(rows.values()))))
        writer.writeheader()
        writer.writerows(rows.values())
    lake = ("--warehouse", folder / "warehouse")
    both = (*lake, "--opensearch", url)
    search, table = (*both, "--target", "opensearch"), (*both, "--target", "warehouse")
    index = ("--opensearch", url, "--state", folder / "warehouse" / "_trailfold")
    (settings := folder / "view.toml").write_text(f'views.{_VIEW}.table = "{TABLE}"')
    with_view = (*index, "--config", settings)
    # Each `verify` fails the benchmark unless it finds every row equal.
    commands: dict[str, tuple[str | Path, ...]] = {
        "apply, both targets": ("apply", chunks, *both),
        "merge": ("merge", *lake),
        "status": ("status", chunks, *both),
        "verify, OpenSearch": ("verify", chunks, *search),
        "verify, warehouse": ("verify", chunks, *table),
        "verify a CSV, both": ("verify", "--export", TABLE, export, *both),
        "replay, both": ("replay", chunks, *both),
        "load a CSV, both": ("load", TABLE, export, "--position", _LAST_POS, *both),
        "rebuild the index": ("rebuild", TABLE, *index),
        "fill a view of it": ("apply", chunks, "--resume", *with_view),
        "verify the view": ("verify", min(chunks.iterdir()), "--target", "view", *with_view),
        "rebuild the view": ("rebuild", _VIEW, *with_view),
    }
    costs = {name: run_python("-m", "trailfold", *command) for name, command in commands.items()}
    check_index(url, rows)
    costs["_reindex, for comparison"] = _reindex(client := OpenSearch(url, timeout=600))
    client.indices.delete(index=f"{INDEX}*", params={"expand_wildcards": "all"})
    return costs


def _reindex(client: OpenSearch) -> Cost:
    [described] = client.indices.get_mapping(index=INDEX).values()
    client.indices.create(index=(copy := f"{INDEX}-copy"), body=described)
    start = time.perf_counter()
    body = {"source": {"index": INDEX, "size": 5000}, "dest": {"index": copy}}
    client.reindex(body=body, params={"refresh": "true"})
    return Cost(time.perf_counter() - start)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    add_server_option(parser)
    with server(parser.parse_args().opensearch) as address, TemporaryDirectory() as root:
        time_commands(address, Path(root))
