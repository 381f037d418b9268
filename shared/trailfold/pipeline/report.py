"""What one run of the apply job did."""

import time
from dataclasses import dataclass, field

from trailfold.changes.batch import Batch
from trailfold.errors import OutageError, PausedError, TrailfoldError
from trailfold.mapping.interpreter import Block
from trailfold.pipeline.chunk import Chunk


@dataclass
class ApplyReport:
    chunks: int = 0
    repeats: int = 0
    """Chunks that had their receipts, and were not read."""
    deferred: int = 0
    """Late or paused chunks that were left to the sweep."""
    changes: int = 0
    skipped: int = 0
    heartbeats: int = 0
    written: int = 0
    """Rows that were given to the targets."""
    folded: int = 0
    """Changes that needed no write of their own."""
    lag_seconds: float | None = None
    """The longest time from a commit to its write."""
    newest_commit: float | None = None
    """Among all that was read, heartbeats included."""
    tables: set[str] = field(default_factory=set)
    """As the source names them."""
    dead_letters: set[str] = field(default_factory=set)
    """Their names in the state bucket."""
    failures: dict[str, list[str]] = field(default_factory=dict)
    """By location, why a chunk must be applied again."""
    at_fault: set[str] = field(default_factory=set)
    """The locations that failed for more than an outage."""
    paused: set[str] = field(default_factory=set)
    """The locations that failed for nothing but a pause."""
    left: list[Chunk] = field(default_factory=list)
    """What the time did not suffice for. All else is durable or among the failures."""
    documents: int = 0
    """Of views, that were built."""
    views_left: bool = False
    """Whether the time ran out before the views had caught up."""
    view_errors: list[str] = field(default_factory=list)
    """The rows are written all the same, and the views' notes are kept."""

    def fail(self, location: str, error: TrailfoldError, context: str = "") -> None:
        if not isinstance(error, PausedError):
            self.paused.discard(location)
        elif location not in self.failures:
            self.paused.add(location)
        messages = self.failures.setdefault(location, [])
        if (message := f"{context}{error}") not in messages:
            messages.append(message)
        if not isinstance(error, OutageError):
            self.at_fault.add(location)

    def add(self, other: "ApplyReport") -> None:
        """The outcome of more writes."""
        self.written += other.written
        self.dead_letters |= other.dead_letters
        self.failures |= other.failures
        self.view_errors += other.view_errors

    def count_read(self, block: Block) -> None:
        self.changes += len(block.changes)
        self.skipped += block.skipped
        self.heartbeats += block.heartbeats
        self.tables |= block.tables
        if block.last_commit is not None:
            self.newest_commit = max(block.last_commit, self.newest_commit or 0)

    def count_written(self, batch: Batch) -> None:
        changes = sum(map(len, batch.chunks.values()))
        # A key change writes two rows, and a truncate none.
        written = min(changes, len(batch.rows) + bool(batch.truncated))
        self.written += written
        self.folded += changes - written
        if batch.oldest_commit is not None:
            self.note_lag(batch.oldest_commit)

    def note_lag(self, since: float) -> None:
        self.lag_seconds = max(time.time() - since, self.lag_seconds or 0)

    def errors(self) -> list[str]:
        of_chunks = [message for messages in self.failures.values() for message in messages]
        return of_chunks + self.view_errors

    def counts(self) -> dict[str, int]:
        return {
            "chunks": self.chunks,
            "repeats": self.repeats,
            "deferred": self.deferred,
            "changes": self.changes,
            "written": self.written,
            "folded": self.folded,
            "skipped": self.skipped,
            "heartbeats": self.heartbeats,
            "documents": self.documents,
            "dead_letters": len(self.dead_letters),
            "failed_chunks": len(self.failures),
            "handed_on": len(self.left),
        }
