"""An operator runs `trailfold rebuild`, and must leave nothing of it behind."""

import re
from functools import partial

from tests.simulation.faults import spread
from tests.simulation.operators import perform
from tests.simulation.source import AUDIT_TABLE
from trailfold.cloud.function import require_finished
from trailfold.errors import SettingsError
from trailfold.local.shop_view import VIEW
from trailfold.pipeline.rebuild import Rebuilds
from trailfold.search.rebuild.generations import Outcome

_GENERATION = re.compile(r"(.*)\.\d{8}-\d{6}-\w{6}")
_LOOKS_FOR_AN_INDEX = 20


def rebuilder(world):
    """One run, or several: at once, or one after another. Most concern the same index."""
    chance, scenario = world.chance, world.scenario
    if not scenario.rebuilds:
        return
    names = [*scenario.tables, *[AUDIT_TABLE] * bool(scenario.audited)]
    names += [VIEW] * 3 * scenario.has_view
    name = chance.choice(names)
    # Just ahead of a chunk, and most often of a late one, so that there are rows to copy.
    at = max(0, max(chance.choices(world.upload_times, k=3)) - chance.uniform(-0.2, 0.8))
    for number in range(scenario.rebuilds):
        abandons = number > 0 and chance.randrange(3) == 0
        action = partial(_abandon if abandons else _rebuild, name)
        label = "abandon" if abandons else "rebuild_view" if name == VIEW else "rebuild_table"
        world.scheduler.later(at, partial(perform, world, action, label))
        at += spread(chance, 0.01, 10 if chance.randrange(4) else 1000)
        name = name if chance.randrange(3) else chance.choice(names)


def _rebuild(name, world, applier):
    rebuilds = Rebuilds(applier.settings)
    for _ in range(_LOOKS_FOR_AN_INDEX):
        if job := _find(rebuilds, name, world):
            if not isinstance(job.clear_up(), Outcome):
                job.run(lambda *_: None)
                world.performed["rebuilds that swapped"] += 1
            require_finished(rebuilds.views.see_to_all().errors())
            return
        world.scheduler.sleep(0.5)


def _abandon(name, world, applier):
    if job := _find(Rebuilds(applier.settings), name, world, abandons=True):
        job.clear_up()


def _find(rebuilds, name, world, *, abandons=False):
    """None while there is no index, and there may never be one."""
    if name == VIEW and not world.services.search.named(VIEW):
        return None
    try:
        [job] = rebuilds.find([name], abandons=abandons).values()
    except SettingsError:
        return None
    return job


def left_behind(search):
    """It reads the fake directly."""
    for name, index in search.indexes.items():
        if index.is_closed:
            yield f"{name} is closed"
        if generation := _GENERATION.fullmatch(name):
            if generation[1] not in index.aliases:
                yield f"{name} is an unfinished generation"
            elif "index.hidden" in index.settings:
                yield f"{name} is still hidden"
        for document in index.documents.values() if name.startswith(".trailfold-") else ():
            if any(map(document.source.get, ("successor", "is_swapping", "swapping_since"))):
                yield f"a rebuild is under way in {document.text.decode()}"
            if name == ".trailfold-discarded":
                yield f"{name} holds {document.id}"
