"""Rows that were folded elsewhere, in rounds that the pipeline writes as it does a chunk's."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from trailfold.changes.batch import Batch, Delivery
from trailfold.changes.change import Table
from trailfold.changes.state import RowState
from trailfold.changes.values import Image
from trailfold.pipeline.rounds import Round


class Write(NamedTuple):
    origin: str
    """What a dead letter gives as its chunk."""
    key: str
    state: RowState
    key_image: Image = {}
    wrong: RowState | None = None


def in_rounds(
    table: Table,
    writes: Iterable[Write],
    targets: Iterable[str],
    delivery: Delivery = Delivery.FIRST,
) -> Iterator[Round]:
    """Dead letters do not hold them, since this is how an operator gets rid of those."""
    table, round_ = replace(table, holds=False), Round(frozenset(targets))
    for origin, key, state, key_image, wrong in writes:
        if not round_.batches:
            round_.batches[table.name] = batch = Batch(table)
            batch.delivery = delivery
        batch.join_row(origin, table, key, state, key_image)
        if wrong:
            batch.wrong[key] = wrong
        round_.changes += 1
        round_.values += len(state.values) + 2
        round_.size += sum([len(v) for v in state.values.values() if isinstance(v, str | bytes)])
        if round_.is_full():
            yield round_
            round_ = Round(round_.targets)
    if round_.batches:
        yield round_
