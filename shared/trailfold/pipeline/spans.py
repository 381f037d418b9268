"""Stretches of a chunk, in the unit of its runs' starts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

END = 2**63 - 1
"""The end of any chunk. Where that lies is not known until gzip has been read."""


class Span(NamedTuple):
    start: int = 0
    end: int = END


SHARED_OUT = Span(0, 0)
"""A receipt for it finishes nothing, and says that the chunk's parts were given to workers."""
WHOLE = Span()


class Gap(NamedTuple):
    span: Span
    targets: frozenset[str]
    """Those that still lack it."""


def gaps(wanted: Span, finished: Mapping[str, list[Span]]) -> list[Gap]:
    """What is left of `wanted`, given each target's finished spans."""
    edges = {edge for spans in finished.values() for span in spans for edge in span}
    found: list[Gap] = []
    for span in cut(wanted, edges):
        lacking = frozenset(
            target
            for target, spans in finished.items()
            if not any(done.start <= span.start < done.end for done in spans)
        )
        if found and found[-1].targets == lacking:
            span = Span(found.pop().span.start, span.end)
        found.append(Gap(span, lacking))
    return [gap for gap in found if gap.targets]


def without(span: Span, holes: Sequence[Span]) -> list[Span]:
    pieces = cut(span, (edge for hole in holes for edge in hole))
    return [p for p in pieces if not any(hole.start <= p.start < hole.end for hole in holes)]


def cut(span: Span, places: Iterable[int]) -> Iterator[Span]:
    within = {place for place in places if span.start < place < span.end}
    return (Span(*ends) for ends in pairwise(sorted({*span, *within})))
