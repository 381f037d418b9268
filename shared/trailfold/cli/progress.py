"""A progress bar that appears only on a terminal, and only once the work turns out to be long."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from trailfold.pipeline.chunk import Chunk

_DELAY_SECONDS = 0.5


@contextmanager
def progress(label: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the amount done and the total."""
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return

    from tqdm import tqdm

    with tqdm(
        desc=label, unit=unit, unit_scale=unit == "B", delay=_DELAY_SECONDS, leave=False
    ) as bar:

        def show(done: int, total: int) -> None:
            bar.total = max(total, done)
            bar.update(done - bar.n)

        yield show


@contextmanager
def reading_progress(label: str, files: Sequence[Chunk]) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each further number of bytes."""
    total, read = sum(file.size for file in files), 0
    with progress(label, "B") as show:

        def on_read(size: int) -> None:
            nonlocal read
            show(read := read + size, total)

        yield on_read
