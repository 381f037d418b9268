"""The position at which each chunk and each stage file of a table ended.

They outlast the stage, so that a replay can tell whether it has been given every chunk.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256

import msgspec

from trailfold.changes.position import LOWEST, Position, floor_of, is_made_up
from trailfold.storage.base import Storage
from trailfold.storage.shared_record import Stored, decode_record
from trailfold.warehouse.names import landmarks_prefix


class _Pack(Stored):
    positions: list[Position] = []


def keep_landmarks(state: Storage, target: str, positions: Iterable[Position]) -> None:
    real = sorted({at for at in positions if not is_made_up(at) and floor_of(at) != LOWEST})
    if real:
        data = msgspec.json.encode(_Pack(positions=real))
        name = f"{real[-1]}-{sha256(data).hexdigest()[:16]}.json"
        state.write(landmarks_prefix(target) + name, data)


def kept_landmarks(state: Storage, target: str, start: Position) -> Iterator[Position]:
    prefix = landmarks_prefix(target)
    for entry in state.entries(prefix, prefix + start):
        if stored := state.read(entry.name):
            pack = decode_record(stored.data, _Pack, state.location(entry.name))
            yield from (position for position in pack.positions if position >= start)
