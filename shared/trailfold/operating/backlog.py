"""The chunks that lack a receipt, by table and target."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice

from trailfold.changes.change import by_table
from trailfold.changes.counts import Counts
from trailfold.errors import StorageError, TrailfoldError
from trailfold.pipeline.apply import Applier
from trailfold.pipeline.chunk import Chunk, find_chunks
from trailfold.pipeline.spans import Gap
from trailfold.pipeline.suspects import suspects_record
from trailfold.storage.base import PAGE_ENTRIES, Entry, Storage

UNKNOWN_TABLE = "?"

_CHUNKS_READ = 100
_BLOCKS_READ = 4


@dataclass
class Backlog:
    chunks: int = 0
    since: float | None = None
    """The oldest commit in them, or else when the oldest was written."""
    errors: list[str] = field(default_factory=list)

    def add(self, since: float | None, error: str) -> None:
        self.chunks += 1
        self.since = min(filter(None, (self.since, since)), default=None)
        self.errors += [error] if error else []


def find_backlog(applier: Applier, paths: Sequence[str]) -> dict[tuple[str, str], Backlog]:
    """Only the starts of the oldest are read, to tell their tables."""
    failing = suspects_record(applier.state).read().failing()
    backlog: defaultdict[tuple[str, str], Backlog] = defaultdict(Backlog)
    unfinished = sorted(_unfinished(applier, paths), key=lambda found: found[0])
    for number, (written, chunk, gaps) in enumerate(unfinished):
        suspect = failing.get(chunk.location)
        error = suspect.error if suspect else ""
        tables: dict[str, float | None] = {UNKNOWN_TABLE: None}
        try:
            tables = _first_commits(chunk, gaps[0], applier) if number < _CHUNKS_READ else tables
        except TrailfoldError as fault:
            error = str(fault)
        for table, commit in (tables or {UNKNOWN_TABLE: None}).items():
            for target in {target for gap in gaps for target in gap.targets}:
                backlog[table, target].add(commit or written, error)
    return backlog


def _unfinished(
    applier: Applier, paths: Sequence[str]
) -> Iterator[tuple[float, Chunk, Sequence[Gap]]]:
    written: dict[str, float] = {}

    def listing(storage: Storage) -> Iterator[Entry]:
        for entry in storage.entries(""):
            written[storage.location(entry.name)] = entry.modified
            yield entry

    for path in dict.fromkeys(paths):
        chunks = iter(find_chunks(path, applier.settings, listing))
        while page := list(islice(chunks, PAGE_ENTRIES)):
            page = [chunk for chunk in (_versioned(c, applier) for c in page) if chunk.size]
            for chunk, standing in zip(page, applier.receipts.standings(page), strict=True):
                if standing.unfinished:
                    yield written.get(chunk.location, 0), chunk, standing.unfinished


def _versioned(chunk: Chunk, applier: Applier) -> Chunk:
    """A bucket's folder that has no chunks yet is taken for the name of one."""
    if not chunk.etag:
        with suppress(StorageError), chunk.open(applier.settings) as opened:
            return opened.chunk
    return chunk


def _first_commits(chunk: Chunk, gap: Gap, applier: Applier) -> dict[str, float | None]:
    commits: dict[str, float | None] = {}
    with chunk.open(applier.settings) as opened, closing(opened.blocks(gap.span)) as blocks:
        for block in islice(blocks, _BLOCKS_READ):
            for table, changes in by_table(block.changes).items():
                commits.setdefault(table.name, Counts.of(changes[:1]).last_commit)
    return commits
