"""What a view of three levels adds to `trailfold apply`, on a warm OpenSearch."""

import gc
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
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import chunk_at
from trailfold.pipeline.deadline import Deadline
from trailfold.pipeline.errands import Errand
from trailfold.pipeline.garbage import collect_seldom
from trailfold.pipeline.report import ApplyReport
from trailfold.pipeline.worker import work_on, work_on_views

SETTINGS = Path(__file__).parents[1] / "examples" / "petclinic" / "trailfold.toml"
VIEW = "petclinic-index"

_SMALL_CHANGES = 100
_SMALL_CHUNKS = 21
_SHORT_SECONDS = 5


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
        applier, seconds = self._applier(with_view), []
        for path in sorted(folder.iterdir()):
            seconds.append(_call(work_on, [chunk_at(str(path))], applier, Deadline(300), None))
        return seconds

    def short_calls(self, folder: Path) -> list[float]:
        """The seconds of one chunk's call, and of each errand that follows."""
        applier, errands = self._applier(with_view=True), list[Errand]()
        chunks = [chunk_at(str(path)) for path in folder.iterdir()]
        seconds = [_call(work_on, chunks, applier, Deadline(_SHORT_SECONDS), errands.append)]
        while errands:
            errands.pop()
            seconds.append(_call(work_on_views, applier, Deadline(_SHORT_SECONDS), errands.append))
        return seconds

    def _applier(self, with_view: bool) -> Applier:
        # As in a function, whose collector does not have this process's clinic to search.
        gc.freeze()
        collect_seldom()
        options = {"opensearch": {"url": self.url}, "state": mkdtemp(dir=self.scratch)}
        return Applier(load_settings(str(SETTINGS) if with_view else None, options))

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
    for count in (owners // 10, owners):
        clinic = Clinic(count)
        bench.reset()
        print(f"\n{count:,} owners")
        with running_proxy(bench.url) as proxy:
            bench.command(bench.written(clinic.log), url=proxy.url)
            print(f"  the load: {len(clinic.log):,} rows in {len(proxy.calls):,} requests")

            seconds = bench.short_calls(bench.written([clinic.rename_cats()]))
            bench.check(clinic)
            print(
                f"  a look-up in every document: {len(seconds)} calls of {_SHORT_SECONDS} s, "
                f"{sum(seconds):.1f} s in all, the longest {max(seconds):.1f} s"
            )

            proxy.calls.clear()
            bench.command(bench.written(clinic.changes(_SMALL_CHANGES)), url=proxy.url)
        small = Path(mkdtemp(dir=bench.scratch))
        write_chunks(small, clinic.changes(_SMALL_CHANGES * _SMALL_CHUNKS), _SMALL_CHANGES)
        milliseconds = 1000 * median(bench.calls(small))
        bench.check(clinic)
        print(f"  a small chunk: {milliseconds:.0f} ms, or {len(proxy.calls)} requests by command")


def _call(work: Callable[..., ApplyReport], *arguments: object) -> float:
    start = perf_counter()
    if errors := work(*arguments).errors():
        raise RuntimeError(errors[0])
    return perf_counter() - start


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--owners", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    add_server_option(parser)
    options = parser.parse_args()
    with server(options.opensearch) as address, TemporaryDirectory() as scratch_folder:
        loads(Bench(address, Path(scratch_folder)), options.owners, options.rounds)
        sizes(Bench(address, Path(scratch_folder)), options.owners)
