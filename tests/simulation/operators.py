"""What an operator may do beside the functions. None of it may leave a row wrong."""

from tests.simulation.faults import spread
from tests.simulation.services import CHUNKS
from trailfold.changes.dead_letter import SEARCH, VIEW, WAREHOUSE
from trailfold.changes.position import parse_position
from trailfold.cloud.function import require_finished
from trailfold.operating.export import Export
from trailfold.operating.letters import prune_letters, replay_letters
from trailfold.operating.load import load
from trailfold.operating.replay import Scope, replay
from trailfold.operating.spill import spilling
from trailfold.operating.verify.run import Observer, Verification
from trailfold.operating.verify.sources import from_chunks
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import chunk_at, find_chunks
from trailfold.pipeline.dead_letters import filed_letters
from trailfold.pipeline.pauses import EVERY_TABLE, pauses_record
from trailfold.pipeline.stats import read_stats


def apply(world, applier):
    require_finished(applier.apply(_chunks(applier)).errors())


def replay_some(world, applier):
    chance, targets = world.chance, sorted(applier.receipts.targets)
    scope = Scope(frozenset(chance.sample(targets, chance.randint(1, len(targets)))))
    scope.start = parse_position(chance.choice(world.source.shop.log)["pos"])
    require_finished(replay(applier, _chunks(applier), scope).errors())


def replay_all(world, applier):
    """What the errors ask for, after a chunk has come too late for the stage."""
    require_finished(replay(applier, _chunks(applier), Scope(frozenset({WAREHOUSE}))).errors())


def pause(world, applier):
    table = world.chance.choice([EVERY_TABLE, *world.scenario.tables])
    target = world.chance.choice([SEARCH, WAREHOUSE])
    record = pauses_record(applier.state)
    try:
        record.update(lambda pauses: pauses.pause([table], [target], ""))
        world.scheduler.sleep(spread(world.chance, 1, 600))
    finally:
        record.update(lambda pauses: pauses.resume([EVERY_TABLE], [SEARCH, WAREHOUSE]))


def repair(world, applier):
    """From chunks that are not all applied yet, and may not be all that have been."""
    chunks = _chunks(applier)
    if chunks and world.chance.randrange(2):
        chunks = world.chance.sample(chunks, world.chance.randint(1, len(chunks)))
    require_finished(
        [e for outcome in verify(applier, chunks, repairs=True) for e in outcome.errors]
    )


def verify(applier, chunks=None, *, repairs=False):
    with spilling() as spill:
        stats = read_stats(applier.state)
        tables = from_chunks(applier, chunks or _chunks(applier), ["*"], stats, spill)
        verification = Verification(applier, spill, Observer(), repairs=repairs)
        return list(verification.run(tables, applier.receipts.targets | {VIEW}))


def settle_letters(world, applier):
    letters = list(filed_letters(applier.state))
    if world.chance.randrange(2):
        require_finished(replay_letters(applier, letters).errors)
    else:
        prune_letters(applier, letters)


def load_all(world, applier):
    """The chunks lack some of what precedes the exports."""
    as_of = parse_position(world.source.exported_at)
    for table, data in world.source.exports.items():
        world.services.objects.put(location := f"memory://exports/{table}.csv", data)
        export = Export(table, [chunk_at(location)], may_be_empty=True)
        require_finished(load(applier, export, as_of, applier.receipts.targets).written.errors())


def _chunks(applier):
    return find_chunks(CHUNKS, applier.settings)


ACTIONS = {
    action.__name__: action
    for action in (apply, replay_some, pause, repair, settle_letters, load_all)
}


def perform(world, action, name=None):
    """As a process that meets faults, and is started again until it succeeds."""
    world.performed[name := name or action.__name__] += 1
    world.platform.command(name, lambda: action(world, Applier(world.scenario.settings)))
