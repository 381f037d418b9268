"""Runs many seeds and counts their faults, or replays one and prints its trace."""

import argparse
import os
import sys
import time
from collections import Counter
from functools import partial
from multiprocessing import Pool

from tests.simulation.safeguards import SAFEGUARDS
from tests.simulation.verdict import WRONG_ROWS
from tests.simulation.world import World

_SERVICES = ("storage", "search", "sql", "queue", "event", "call")


def main():
    options = _options()
    # The order in which the product goes through a set of strings depends on it.
    if os.environ.get("PYTHONHASHSEED") != "0":
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONHASHSEED": "0"})
    began = time.monotonic()
    outcomes = []
    for outcome in _replayed(options) if options.seed is not None else _outcomes(options):
        outcomes.append(outcome)
        if options.digests:
            print(f"seed {outcome.seed}: trace {outcome.digest}")
        for problem in outcome.problems:
            print(f"seed {outcome.seed}: {problem}", flush=True)
        if options.until_wrong and _has_wrong_rows(outcome):
            break
    _print_counts(outcomes)
    failed = sum(bool(outcome.problems) for outcome in outcomes)
    print(
        f"{len(outcomes):,} seeds in {time.monotonic() - began:.0f} s: {failed:,} failed, "
        f"{sum(map(_has_wrong_rows, outcomes)):,} with {WRONG_ROWS}"
    )
    return int(bool(failed))


def _options():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=_positive, default=300, metavar="N", help="how many to run")
    add("--first", type=int, default=0, metavar="N", help="the first of them")
    add("--jobs", type=_positive, default=1, metavar="N", help="processes to run them in")
    add("--seed", type=int, metavar="N", help="replay this one, and print its trace")
    add("--without", choices=SAFEGUARDS, help="switch a safeguard off")
    add("--until-wrong", action="store_true", help="stop at the first seed with wrong rows")
    add("--digests", action="store_true", help="print a digest of each seed's trace")
    return parser.parse_args()


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _replayed(options):
    world = World(options.seed)
    print(world.scenario)
    outcome = world.run(options.without)
    print(*world.trace(), sep="\n")
    yield outcome


def _outcomes(options):
    seeds = range(options.first, options.first + options.seeds)
    run = partial(_run, options)
    if options.jobs == 1:
        yield from map(run, seeds)
    else:
        with Pool(options.jobs) as pool:
            yield from pool.imap(run, seeds, chunksize=10)


def _run(options, seed):
    try:
        return World(seed).run(options.without)
    except Exception as error:
        error.add_note(f"In seed {seed}")
        raise


def _has_wrong_rows(outcome):
    return any(problem.startswith(WRONG_ROWS) for problem in outcome.problems)


def _print_counts(outcomes):
    faults, totals = Counter(), Counter()
    for outcome in outcomes:
        faults.update(outcome.faults)
        totals.update(outcome.totals)
    print(f"{'fault':18}", *(f"{service:>8}" for service in _SERVICES))
    for kind in sorted({kind for kind, _ in faults}):
        print(f"{kind:18}", *(f"{faults[kind, service] or '-':>8}" for service in _SERVICES))
    print(*(f"{name}: {count:,}" for name, count in totals.items()), sep="\n")


if __name__ == "__main__":
    sys.exit(main())
