"""Puts the virtual clock, threads and chance into every module of the product.

A stand-in replaces its original wherever a module holds that, so a new module needs no entry here.
"""

import concurrent.futures
import pkgutil
import random
import secrets
import sys
import threading
import time
import uuid
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace

import trailfold
from tests.simulation import threads
from tests.simulation.scheduler import Lock

# Loading a cloud's SDK would take longer than many seeds.
_LOADED_ONLY_IF_IMPORTED = tuple(
    f"trailfold.{name}"
    for name in (
        *("__main__", "cli.", "cloud.", "doctor.", "local.", "replicat.", "storage."),
        *("formats.parquet", "search.sigv4", "search.key_stores", "warehouse.engines."),
    )
)


def product_modules():
    return [name for name in sys.modules if name.startswith("trailfold.")]


@cache
def _globals_of_product():
    for found in pkgutil.walk_packages(trailfold.__path__, "trailfold."):
        if not found.name.startswith(_LOADED_ONLY_IF_IMPORTED):
            import_module(found.name)
    return [sys.modules[name] for name in product_modules()]


@cache
def holders(original):
    """Each module that holds this object, with its name for it."""
    modules = _globals_of_product()
    return [(m, name) for m in modules for name, held in vars(m).items() if held is original]


@cache
def _holders_of_name(name):
    found = [module for module in _globals_of_product() if name in vars(module)]
    assert found, f"the product has no constant {name}"
    return found


class Patches:
    def __init__(self):
        self._undo = []

    def set(self, owner, name, value):
        self._undo.append((owner, name, getattr(owner, name)))
        setattr(owner, name, value)

    def replace(self, original, stand_in):
        for module, name in holders(original):
            self.set(module, name, stand_in)

    def tune(self, constant, value):
        for module in _holders_of_name(constant):
            self.set(module, constant, value)

    def undo(self):
        while self._undo:
            setattr(*self._undo.pop())


@contextmanager
def virtual(scheduler, chance):
    """Whatever a stand-in for a whole module lacks is an AttributeError, and fails the seed."""
    clock = SimpleNamespace(
        time=lambda: scheduler.now,
        monotonic=lambda: scheduler.now,
        sleep=scheduler.sleep,
        gmtime=lambda: time.gmtime(scheduler.now),
        strftime=time.strftime,
    )
    lock = partial(Lock, scheduler)
    stand_ins = {
        time: clock,
        time.time: clock.time,
        time.monotonic: clock.monotonic,
        time.sleep: clock.sleep,
        random: chance,
        uuid.uuid4: lambda: uuid.UUID(int=chance.getrandbits(128), version=4),
        secrets.token_hex: lambda count: chance.randbytes(count).hex(),
        threading: SimpleNamespace(Lock=lock),
        threading.Lock: lock,
        concurrent.futures.ThreadPoolExecutor: partial(threads.Pool, scheduler),
        concurrent.futures.as_completed: partial(threads.as_completed, scheduler),
    }
    patched, patches = {module.__name__ for module in _globals_of_product()}, Patches()
    loaded = set(product_modules())
    try:
        for original, stand_in in stand_ins.items():
            patches.replace(original, stand_in)
        yield patches
    finally:
        patches.undo()
    missed = set(product_modules()) - loaded - patched
    assert not missed, f"{sorted(missed)} ran on the real clock. Import them before the first seed"
