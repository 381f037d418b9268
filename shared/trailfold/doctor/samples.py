"""The chunks: the starts of some are read, and folded as `apply` would fold them."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice

from trailfold.changes.batch import Batch
from trailfold.changes.change import by_table
from trailfold.config.settings import Settings
from trailfold.doctor.finding import Finding, attempt, fault
from trailfold.errors import ChunkError, TrailfoldError
from trailfold.pipeline.chunk import Chunk, as_folder, find_chunks
from trailfold.pipeline.spans import WHOLE
from trailfold.pipeline.walk import series_of
from trailfold.storage.base import PAGE_ENTRIES, Entry, Storage, list_page

_SAMPLES = 20
_TO_READ = {
    "s3": "s3:ListBucket and s3:GetObject, and kms:Decrypt if the bucket has a key of its own",
    "oci": "`read objects`",
}


def check_chunks(path: str, settings: Settings, batches: list[Batch]) -> Iterator[Finding]:
    """Adds to `batches` those of the samples."""
    needs = _TO_READ.get(path.partition("://")[0], "")
    try:
        samples = _spread(find_chunks(path, settings, _starts_of_series))
    except TrailfoldError as error:
        yield fault("chunks", error, needs)
        return
    if samples:
        yield Finding("ok", "chunks", f"{path} can be listed. Samples taken: {len(samples)}")
    else:
        yield Finding("note", "chunks", f"{path} has none. Check the prefix, or again later.")
    for chunk in samples:
        yield attempt("chunks", partial(_read_start, chunk, settings, batches), needs)
    if settings.state and as_folder(settings.state).startswith(as_folder(path)):
        yield Finding(
            "note",
            "chunks",
            f"the state lies under {path}, so each write of trailfold's can raise an event, which "
            "costs a call. Keep it out of the trigger's prefix.",
        )


def _starts_of_series(storage: Storage) -> Iterator[Entry]:
    """One busy table's files must not hide all the others."""
    after = ""
    for _ in range(_SAMPLES):
        page = list_page(storage, "", after, PAGE_ENTRIES)
        yield from (entry for entry in page if entry.size)
        if len(page) < PAGE_ENTRIES:
            return
        series = series_of(page[-1].name)
        # A colon sorts just after the digits.
        after = page[-1].name if series is None else f"{series}:"


def _spread(chunks: list[Chunk]) -> list[Chunk]:
    """One of each series first. The smallest, since gzip and Parquet are read to their ends."""
    by_size = sorted(chunks, key=lambda chunk: chunk.size)
    firsts = {series_of(chunk.name): chunk for chunk in reversed(by_size)}
    return list(dict.fromkeys([*firsts.values(), *by_size]))[:_SAMPLES]


def _read_start(chunk: Chunk, settings: Settings, batches: list[Batch]) -> str:
    own: dict[str, Batch] = {}
    with chunk.open(settings) as opened, closing(opened.blocks(WHOLE)) as blocks:
        # A fault is raised only after the changes that precede it.
        for block in islice(blocks, 2):
            for table, changes in by_table(block.changes).items():
                own.setdefault(table.name, Batch(table)).fold(chunk.location, table, changes)
    batches += own.values()
    for batch in own.values():
        for letter in batch.dead_letters():
            raise ChunkError(
                f"{chunk.location}: {batch.table}: {letter.reason}",
                "Until then such changes become dead letters",
            )
    held = f"changes to {', '.join(sorted(own))}" if own else "no change that is selected"
    return f"{chunk.location} starts with {held}"
