"""Each format, in one chunk of the usual size and in one of ten times that."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from benchmarks.measure import Cost, add_server_option, check_index, reset_index, run_python, server
from benchmarks.workload import AVRO_TYPES, CHUNK_CHANGES, TABLE, final_rows, records
from tests.support.writers import FORMATS, with_full_updates

_CHANGES_PER_ORDER = 4.05
# The text formats name neither the key nor any type.
_TEXT_TABLE = {
    "key": ["ORDER_ID"],
    "columns": list(AVRO_TYPES),
    "types": {"*_ID": "bigint", "QUANTITY": "bigint", "AMOUNT": "decimal(12,2)"},
}


def time_formats(url: str, scratch: Path, names: list[str]) -> None:
    orders = round(CHUNK_CHANGES / _CHANGES_PER_ORDER)
    _run(url, scratch, "json", 10 * orders)
    print(
        f"{'':26}{'inspect: changes/s':>20}{'peak MB':>12}{'apply: changes/s':>20}{'peak MB':>12}"
    )
    print(f"{'':26}" + 2 * f"{'1x':>10}{'10x':>10}{'1x':>6}{'10x':>6}")
    for name in names:
        sizes = [_run(url, scratch, name, times * orders) for times in (1, 10)]
        line = f"{name:26}"
        for command in range(2):
            line += "".join(f"{n / costs[command].seconds:10,.0f}" for n, costs in sizes)
            line += "".join(f"{costs[command].peak_megabytes:6.0f}" for _, costs in sizes)
        print(line, flush=True)


def _run(url: str, scratch: Path, name: str, orders: int) -> tuple[int, list[Cost]]:
    format_ = FORMATS[name]
    log = list(
        with_full_updates(records(orders)) if format_.needs_full_updates else records(orders)
    )
    chunk, config = scratch / "chunk", scratch / "trailfold.toml"
    chunk.write_bytes(format_.write(log, AVRO_TYPES, 0))
    tables = {TABLE: _TEXT_TABLE} if name.startswith(("xml", "delimited")) else {}
    config.write_text(
        tomli_w.dumps({"state": f"{name} {orders}", **format_.settings, "tables": tables})
    )
    reset_index(url)
    costs = [
        run_python("-m", "trailfold", *command, chunk, "--config", config)
        for command in (["inspect"], ["apply", "--opensearch", url])
    ]
    check_index(url, final_rows(orders))
    return len(log), costs


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    add_server_option(parser)
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    arguments = parser.parse_args()
    with server(arguments.opensearch) as address, TemporaryDirectory() as root:
        time_formats(address, Path(root), arguments.formats)
