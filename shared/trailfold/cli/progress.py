"""A progress bar that appears only on a terminal, and only once the work turns out to be long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
