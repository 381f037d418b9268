"""Each command at one and ten times the size, and the Lambda handlers on small and large chunks."""

import logging
import os
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import boto3
from moto.server import ThreadedMotoServer

from benchmarks.measure import Cost, add_server_option, check_index, reset_index, run_python, server
from benchmarks.workload import CHUNK_CHANGES, FORMATS, final_rows, write_chunks

_ORDERS = 24_700
_SMALL_CHUNK = 100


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


def time_handlers(url: str, scratch: Path) -> None:
    """Warm, into both targets, with moto's S3 in the same process."""
    logging.getLogger("werkzeug").disabled = True
    s3_server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    s3_server.start()
    os.environ.update(
        AWS_ENDPOINT_URL="http://{}:{}".format(*s3_server.get_host_and_port()),
        AWS_ACCESS_KEY_ID="bench",
        AWS_SECRET_ACCESS_KEY="bench",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        POWERTOOLS_LOG_LEVEL="ERROR",
        TRAILFOLD_OPENSEARCH_URL=url,
    )
    from trailfold.cloud import aws
    from trailfold.cloud.function import warm_applier

    s3 = boto3.client("s3")
    for chunk_changes, orders in ((_SMALL_CHUNK, 1000), (CHUNK_CHANGES, _ORDERS)):
        bucket = f"chunks-of-{chunk_changes}"
        s3.create_bucket(Bucket=bucket)
        os.environ["TRAILFOLD_STATE"] = f"s3://{bucket}/state"
        os.environ["TRAILFOLD_WAREHOUSE_PATH"] = str(scratch / f"{bucket}-warehouse")
        warm_applier.cache_clear()
        reset_index(url)
        write_chunks(scratch / bucket, orders, chunk_changes=chunk_changes)
        seconds = []
        for path in sorted((scratch / bucket).iterdir()):
            s3.put_object(Bucket=bucket, Key=path.name, Body=path.read_bytes())
            detail = {"bucket": {"name": bucket}, "object": {"key": path.name}}
            start = time.perf_counter()
            aws.handle_apply(
                {"source": "aws.s3", "detail-type": "Object Created", "detail": detail}
            )
            seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
        aws.handle_merge()
        print(
            f"Lambda handlers, {len(seconds)} chunks of {chunk_changes:,} changes: apply "
            f"{median(seconds) * 1000:,.0f} ms each, merge {time.perf_counter() - start:.1f} s"
        )
        check_index(url, final_rows(orders))
    s3_server.stop()


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    add_server_option(parser)
    with server(parser.parse_args().opensearch) as address, TemporaryDirectory() as root:
        time_commands(address, Path(root))
        time_handlers(address, Path(root))
