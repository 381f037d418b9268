"""The state bucket and the chunks."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from uuid import uuid4

from trailfold.config.settings import Settings
from trailfold.doctor.finding import Finding, attempt
from trailfold.errors import StorageError
from trailfold.pipeline.chunk import Chunk, absolute, only_chunks
from trailfold.pipeline.spans import WHOLE
from trailfold.pipeline.state import open_state
from trailfold.pipeline.suspects import suspects_record
from trailfold.pipeline.walk import series_of
from trailfold.storage.base import PAGE_ENTRIES
from trailfold.storage.layout import TIMER
from trailfold.storage.locations import open_storage

_SAMPLES = 20
_SHOWN_FAILURES = 5
_TO_READ = {
    "s3": "s3:ListBucket and s3:GetObject, and kms:Decrypt if the bucket has a key of its own",
    "oci": "`read objects`",
}
_TO_WRITE = {
    "s3": "s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject",
    "oci": "`manage objects`",
}


def check_state(settings: Settings) -> Iterator[Finding]:
    scheme = (settings.state or "").partition("://")[0]
    yield (found := attempt("state", partial(_try_state, settings), _TO_WRITE.get(scheme, "")))
    if not found.is_fault:
        yield attempt("sweep", partial(_require_none_failing, settings))


def check_chunks(path: str, settings: Settings, tables: set[str]) -> Iterator[Finding]:
    """Adds to `tables` those that the samples fill, as the targets name them."""
    samples: dict[str | None, Chunk] = {}

    def choose_samples() -> str:
        storage = open_storage(path)
        entries = islice(storage.entries(""), PAGE_ENTRIES)
        chunks = only_chunks((Chunk(storage, e.name, e.size) for e in entries if e.size), settings)
        # The smallest of each series, since gzip and Parquet are read to their ends.
        for chunk in sorted(chunks, key=lambda chunk: chunk.size):
            samples.setdefault(series_of(chunk.name), chunk)
        return f"{path} can be listed"

    needs = _TO_READ.get(path.partition("://")[0], "")
    yield (found := attempt("chunks", choose_samples, needs))
    if not (samples or found.is_fault):
        yield Finding("note", "chunks", f"{path} has none, so none was read. Check the prefix.")
    for chunk in islice(samples.values(), _SAMPLES):
        yield attempt("chunks", partial(_read_start, chunk, settings, tables))
    if settings.state and f"{absolute(settings.state)}/".startswith(f"{absolute(path)}/"):
        yield Finding(
            "note",
            "chunks",
            f"the state lies under {path}, so each write of trailfold's can raise an event, which "
            "costs a call. Keep it out of the trigger's prefix.",
        )


def _try_state(settings: Settings) -> str:
    state, name = open_state(settings), f"{TIMER}doctor-{uuid4().hex}"
    # Without the right to list, S3 refuses to say that an object is absent.
    state.read(name)
    state.write_if(name, b"1", None)
    try:
        stored = state.read(name)
        is_sound = (
            stored is not None
            and not state.write_if(name, b"2", None)
            and state.write_if(name, b"3", stored.etag)
            and not state.write_if(name, b"4", stored.etag)
            and [entry.name for entry in state.entries(name)] == [name]
        )
    finally:
        state.delete(name)
    if not is_sound:
        raise StorageError(
            f"{settings.state} does not honour conditional writes, or does not list new objects",
            "Keep the state in S3, OCI Object Storage or a local folder",
        )
    return f"{settings.state} can be read, listed, written on condition and deleted from"


def _require_none_failing(settings: Settings) -> str:
    if failing := suspects_record(open_state(settings)).read().failing():
        shown = islice(failing.items(), _SHOWN_FAILURES)
        errors = " ".join(s.error if at in s.error else f"{at}: {s.error}." for at, s in shown)
        raise StorageError(
            f"chunks that keep failing: {len(failing):,}. {errors.removesuffix('.')}",
            "Each is tried again within an hour of a fix",
        )
    return "no chunk is known to keep failing"


def _read_start(chunk: Chunk, settings: Settings, tables: set[str]) -> str:
    with chunk.open(settings) as opened, closing(opened.blocks(WHOLE)) as blocks:
        first = next(blocks, None)
        # A fault is raised only after the changes that precede it.
        next(blocks, None)
    found = {change.table.name for change in first.changes} if first else set()
    tables |= found
    held = f"changes to {', '.join(sorted(found))}" if found else "no change that is selected"
    return f"{chunk.location} starts with {held}"
