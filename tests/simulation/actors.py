"""Who acts while the faults last. Each gets the world, and puts its doings on the clock."""

from functools import partial

from tests.simulation.faults import spread
from tests.simulation.operators import ACTIONS, perform
from tests.simulation.rebuilding import rebuilder
from tests.simulation.services import CHUNKS
from trailfold.pipeline.chunk import chunk_at


def golden_gate(world):
    def upload(chunks):
        announced = []
        for name, data in chunks.items():
            world.services.objects.put(location := f"{CHUNKS}/{name}", data)
            world.faults.note("uploads", location)
            announced.append(chunk_at(location, world.services.objects.get(location).etag))
        is_batched = world.chance.randrange(2)
        for event in [announced] if is_batched else [[chunk] for chunk in announced]:
            world.platform.announce(event)

    times = sorted(_during_uploads(world) for _ in world.source.uploads)
    if world.scenario.is_pruned:
        times[world.chance.randrange(len(times))] += spread(world.chance, 10, 1000)
    world.upload_times = times
    for at, chunks in zip(times, world.source.uploads, strict=True):
        world.scheduler.later(at, partial(upload, chunks))


def timer(world):
    """Some ticks come among the uploads, where they overlap. The rest meet stalled calls."""
    for _ in range(world.scenario.ticks):
        after = spread(world.chance, 0.5, 10 if world.chance.randrange(4) else 1000)
        world.scheduler.later(_during_uploads(world) + after, world.platform.tick)


def refresher(world):
    """A server refreshes by itself, at times that nobody can count on."""

    def refresh():
        for index in world.services.search.indexes.values():
            if world.chance.randrange(2):
                index.refresh()

    for _ in range(5):
        world.scheduler.later(_during_uploads(world) + world.chance.random(), refresh)


def operator(world):
    for name in world.scenario.actions:
        after = spread(world.chance, 0.01, 10 if world.chance.randrange(3) else 1000)
        start = partial(perform, world, ACTIONS[name])
        world.scheduler.later(_during_uploads(world) + after, start)


def _during_uploads(world):
    return world.chance.uniform(0, world.scenario.upload_seconds)


ACTORS = [golden_gate, timer, refresher, operator, rebuilder]
