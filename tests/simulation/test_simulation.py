"""The promise holds under faults, and would not without any one of its safeguards."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.simulation.safeguards import SAFEGUARDS
from tests.simulation.scheduler import Process, Scheduler

SEEDS = 300


def simulate(*arguments, hash_seed="0"):
    done = subprocess.run(
        [sys.executable, "-m", "tests.simulation", *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
    )
    assert not done.stderr
    return done


@pytest.fixture(scope="module")
def many():
    return simulate("--seeds", SEEDS, "--digests")


def test_every_target_ends_equal_to_sqlite_in_every_seed(many):
    assert re.findall(r"^seed \d+: (?!trace).*", many.stdout, re.MULTILINE) == []
    assert re.search(f"^{SEEDS} seeds in .*: 0 failed", many.stdout, re.MULTILINE)
    assert many.returncode == 0


def test_the_seeds_meet_every_fault_at_every_service(many):
    at_each = ["crash before", "crash after", "crash during", "lost reply", "late request"]
    for kind in [*at_each, "stall before", "stall after", "409", "413", "429", "503"]:
        assert re.search(rf"^{kind}( +\d+){{3}} ", many.stdout, re.MULTILINE), kind
    for kind in ("409 for an item", "429 for an item", "dropped", "repeated", "delayed"):
        assert re.search(rf"^{kind}[ -]+\d", many.stdout, re.MULTILINE), kind
    assert not re.search(": 0$", many.stdout, re.MULTILINE), "a feature is never met"


def test_a_seed_replays_exactly_whatever_ran_before_it_and_whatever_the_hash_seed(many):
    again = simulate("--first", SEEDS - 20, "--seeds", 20, "--digests", hash_seed="random")
    digests = re.findall(r"seed \d+: trace \w+\n", again.stdout)
    assert len({digest.split()[-1] for digest in digests}) == 20
    assert "".join(digests) in many.stdout

    alone = simulate("--seed", SEEDS - 1, "--digests", hash_seed="1").stdout
    assert digests[-1] in alone
    assert "the faults stop" in alone


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_without_a_safeguard_some_rows_end_wrong(safeguard):
    done = simulate("--seeds", SEEDS, "--without", safeguard, "--until-wrong")
    assert "1 with wrong rows" in done.stdout
    assert "Traceback" not in done.stdout
    assert done.returncode == 1


def test_a_killed_process_has_no_further_effect():
    scheduler, effects = Scheduler(0), []

    def work(name, seconds):
        try:
            scheduler.sleep(seconds)
            effects.append(name)
            scheduler.kill(scheduler.process)
        finally:
            with suppress(Exception):
                scheduler.sleep(0)
            effects.append(f"{name} cleans up")

    process = Process("worker")
    scheduler.spawn(process, lambda: work("other thread", 2))
    scheduler.spawn(process, lambda: work("dying thread", 1))
    scheduler.run(10)
    scheduler.close()
    assert effects == ["dying thread"]
