"""What a view of three levels adds to `trailfold apply`, on a warm OpenSearch."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp
from time import perf_counter, sleep
from typing import Any

from opensearchpy import OpenSearch, helpers

from benchmarks.clinic import Clinic, write_chunks
from benchmarks.measure import Cost, add_server_option, run_python, server
from tests.support.proxy import running_proxy
from trailfold.config.load import load_settings
from trailfold.pipeline.apply import Applier, Terms
from trailfold.pipeline.chunk import chunk_at
from trailfold.pipeline.deadline import Deadline

SETTINGS = Path(__file__).parents[1] / "examples" / "petclinic" / "trailfold.toml"
VIEW = "petclinic-index"

_SMALL_CHANGES = 100
_SMALL_CHUNKS = 21


class Bench:
    def __init__(self, url: str, scratch: Path) -> None:
        self.url = url
        self.scratch = scratch
        self._client = OpenSearch(url, timeout=300)

    def written(self, records: Iterable[dict[str, Any]]) -> Path:
        write_chunks(folder := Path(mkdtemp(dir=self.scratch)), records)
        return folder

    def reset(self) -> None:
        self._client.indices.delete(index="petclinic*")
        sleep(1)

    def command(self, path: Path, *, with_view: bool = True, url: str = "") -> Cost:
        target = "--opensearch", url or self.url, "--state", mkdtemp(dir=self.scratch)
        settings = ("--config", SETTINGS) if with_view else ()
        return run_python("-m", "trailfold", "apply", path, *target, *settings)

    def calls(self, folder: Path, *, with_view: bool = True) -> list[float]:
        """The seconds of each chunk in a warm function's call of its own."""
        options = {"opensearch": {"url": self.url}, "state": mkdtemp(dir=self.scratch)}
        applier = Applier(load_settings(str(SETTINGS) if with_view else None, options))
        seconds = []
        for path in sorted(folder.iterdir()):
            start = perf_counter()
            terms = Terms(resume=True, deadline=Deadline(300))
            if errors := applier.apply([chunk_at(str(path))], terms).errors():
                raise RuntimeError(errors[0])
            seconds.append(perf_counter() - start)
        return seconds

    def check(self, clinic: Clinic) -> None:
        self._client.indices.refresh(index=VIEW)
        expected = clinic.documents()
        for hit in helpers.scan(self._client, index=VIEW, size=5000):
            found = hit["_source"]
            for visit in (visit for pet in found["pets"] for visit in pet["visits"]):
                text, phrases = clinic.description(visit["id"]), visit.pop("keywords")
                if not phrases or not all(phrase in text for phrase in phrases):
                    raise RuntimeError(f"visit {visit['id']} lacks its own keywords")
            del found["_trail"], found["search"]
            if found != expected.pop(hit["_id"], None):
                raise RuntimeError(f"owner {hit['_id']} differs")
        if expected:
            raise RuntimeError(f"{len(expected)} owners are missing")


def loads(bench: Bench, owners: int, rounds: int) -> None:
    clinic = Clinic(owners)
    live, by_table = bench.written(clinic.log), bench.written(clinic.by_table())
    first = bench.written(clinic.log[:20])

    def after_first(folder: Path, with_view: bool) -> Cost:
        bench.command(first, with_view=with_view)
        return bench.command(folder, with_view=with_view)

    ways: dict[str, Callable[[bool], Cost]] = {
        "one command": lambda with_view: bench.command(live, with_view=with_view),
        "by table, view exists": lambda with_view: after_first(by_table, with_view),
        "a call for each chunk": lambda with_view: Cost(
            sum(bench.calls(live, with_view=with_view))
        ),
    }
    costs: dict[tuple[str, bool], list[Cost]] = {}
    for round_ in range(rounds + 1):
        for name, run in list(ways.items())[: None if round_ else 1]:
            for with_view in (False, True):
                bench.reset()
                cost = run(with_view)
                if with_view:
                    bench.check(clinic)
                print(f"{round_ or 'warm-up'}: {name}, {with_view=}: {cost}", file=sys.stderr)
                costs.setdefault((name, with_view), []).extend([cost] if round_ else [])

    print(f"{owners:,} owners in {len(clinic.log):,} rows, median of {rounds} rounds")
    print(f"{'':24} {'rows, s':>8} {'with view':>10} {'ratio':>6} {'peak MB':>8}")
    for name in ways:
        rows, both = (Cost(*map(median, zip(*costs[name, v], strict=True))) for v in (False, True))
        peak = f"{both.peak_megabytes:8.0f}" if both.peak_megabytes else ""
        ratio = both.seconds / rows.seconds
        print(f"{name:24} {rows.seconds:8.2f} {both.seconds:10.2f} {ratio:6.2f} {peak}")


def sizes(bench: Bench, owners: int) -> None:
    print(f"\n{'owners':>8} {'load: requests':>15} {'small chunk: ms':>16} {'requests':>9}", end="")
    print(f" {'look-up: documents':>19} {'s':>6}")
    for count in (owners // 10, owners):
        clinic = Clinic(count)
        bench.reset()
        with running_proxy(bench.url) as proxy:
            bench.command(bench.written(clinic.log), url=proxy.url)
            load_requests = len(proxy.calls)
            bench.command(bench.written(clinic.changes(_SMALL_CHANGES)), url=proxy.url)
            small_requests = len(proxy.calls) - load_requests
        small = Path(mkdtemp(dir=bench.scratch))
        write_chunks(small, clinic.changes(_SMALL_CHANGES * _SMALL_CHUNKS), _SMALL_CHANGES)
        milliseconds = 1000 * median(bench.calls(small))
        rename, reached = clinic.rename_commonest_type()
        seconds = bench.command(bench.written([rename])).seconds
        bench.check(clinic)
        print(f"{count:8,} {load_requests:15,} {milliseconds:16.0f} {small_requests:9}", end="")
        print(f" {reached:19,} {seconds:6.1f}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--owners", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    add_server_option(parser)
    options = parser.parse_args()
    with server(options.opensearch) as address, TemporaryDirectory() as scratch_folder:
        loads(Bench(address, Path(scratch_folder)), options.owners, options.rounds)
        sizes(Bench(address, Path(scratch_folder)), options.owners)
