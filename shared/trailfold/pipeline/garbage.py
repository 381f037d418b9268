"""How often the process looks for cycles among its objects."""

import gc


def collect_seldom() -> None:
    """Rows hold no cycles, and by default each 700 new ones start a search. The older generations
    come due sooner than by default, so that a failed call's rows are not kept for long."""
    gc.set_threshold(20_000, 5, 5)
