"""Each command at one and ten times the size."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Cost, add_server_option, check_index, reset_index, run_python, server
from benchmarks.workload import FORMATS, final_rows, write_chunks

_ORDERS = 24_700


def time_commands(url: str, scratch: Path) -> None:
    _run_commands(url, scratch / "warm-up", 4 * _ORDERS, "json")
    print(f"{'':24} {'changes/s':>10} {'peak MB':>8} {'10x: time':>10} {'10x: memory':>12}")
    for format_ in FORMATS:
        changes, small = _run_commands(url, scratch / f"{format_}-1", _ORDERS, format_)
        _, large = _run_commands(url, scratch / f"{format_}-10", 10 * _ORDERS, format_)
        for name, cost in small.items():
            print(
                f"{f'{name}, {format_}':24} {changes / cost.seconds:10,.0f} "
                f"{cost.peak_megabytes:8.0f} {large[name].seconds / cost.seconds:9.1f}x "
                f"{large[name].peak_megabytes / cost.peak_megabytes:11.1f}x"
            )


def _run_commands(url: str, folder: Path, orders: int, format_: str) -> tuple[int, dict[str, Cost]]:
    chunks, warehouse = folder / "chunks", folder / "warehouse"
    # One file, so that memory shows whether a chunk is streamed.
    changes = write_chunks(chunks, orders, format_, chunk_changes=5 * orders)
    commands: dict[str, tuple[str | Path, ...]] = {
        "apply to search": ("apply", chunks, "--opensearch", url, "--state", folder / "state"),
        "apply to stage": ("apply", chunks, "--warehouse", warehouse),
        "merge": ("merge", "--warehouse", warehouse),
    }
    reset_index(url)
    costs = {name: run_python("-m", "trailfold", *command) for name, command in commands.items()}
    check_index(url, final_rows(orders))
    return changes, costs


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    add_server_option(parser)
    with server(parser.parse_args().opensearch) as address, TemporaryDirectory() as root:
        time_commands(address, Path(root))
