"""Times `trailfold rebuild` of a table and of a view, beside a plain `_reindex` of each.

python benchmarks/rebuild.py URL [ROWS]
"""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen
from uuid import uuid4

_ORDERS_PER_CUSTOMER = 10
_VIEW = """
[views.{name}-view]
table = "{name}.CUSTOMERS"
children.orders = {{ table = "{name}.ORDERS", on.CUSTOMER = "ID" }}
"""


def request(url: str, method: str, body: object = None) -> dict[str, object]:
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(url, data, {"Content-Type": "application/json"}, method=method)) as reply:
        return dict(json.load(reply))


def write_chunk(path: Path, schema: str, rows: int) -> None:
    chance, customers = random.Random(1), rows // _ORDERS_PER_CUSTOMER
    with path.open("w") as file:
        for pos in range(customers + rows):
            row = {"ID": pos, "NAME": f"name {chance.random()}", "AT": "2024-01-01 00:00:00"}
            if is_order := pos >= customers:
                row |= {"CUSTOMER": pos % customers, "CENTS": chance.randrange(10_000)}
            table = f"{schema}.{'ORDERS' if is_order else 'CUSTOMERS'}"
            change = {"table": table, "op_type": "I", "pos": pos + 1, "primary_keys": ["ID"]}
            print(json.dumps({**change, "after": row}), file=file)


def trailfold(label: str, folder: str, *arguments: str) -> None:
    start = time.monotonic()
    command = [str(Path(sys.executable).with_name("trailfold")), *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    seconds, cpu = time.monotonic() - start, used.ru_utime + used.ru_stime
    print(f"{label}: {seconds:.1f} s, {cpu:.1f} s of CPU, {used.ru_maxrss >> 10} MiB", flush=True)


def reindex(url: str, index: str) -> None:
    copy = index.replace("-", "_") + "_copy"
    [about] = request(f"{url}/{index}/_mapping", "GET").values()
    request(f"{url}/{copy}", "PUT", about)
    start = time.monotonic()
    body = {"source": {"index": index, "size": 5000}, "dest": {"index": copy}}
    total = request(f"{url}/_reindex?refresh=true", "POST", body)["total"]
    print(f"_reindex of {total:,} documents: {time.monotonic() - start:.1f} s", flush=True)


def main(url: str, rows: str = "200000") -> None:
    name = f"t{uuid4().hex[:8]}"
    with TemporaryDirectory() as folder:
        write_chunk(Path(folder, "chunk"), name, int(rows))
        Path(folder, "view.toml").write_text(_VIEW.format(name=name))
        cluster, view = ("--opensearch", url), ("--config", "view.toml")
        try:
            trailfold("apply, with the view", folder, "apply", "chunk", *cluster, *view)
            trailfold("rebuild of the view", folder, "rebuild", f"{name}-view", *cluster, *view)
            reindex(url, f"{name}-view")
            trailfold("rebuild of the table", folder, "rebuild", f"{name}.ORDERS", *cluster)
            reindex(url, f"{name}_orders")
        finally:
            for index in request(f"{url}/{name}*/_settings?expand_wildcards=all", "GET"):
                if index.startswith(name):
                    request(f"{url}/{index}", "DELETE")


if __name__ == "__main__":
    main(*sys.argv[1:])
