"""Keeps dead letters in the state bucket, one object each."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from trailfold.changes.dead_letter import VIEW, DeadLetter
from trailfold.changes.position import NOWHERE, Position, parse_position
from trailfold.changes.values import encode_json
from trailfold.errors import TableError, require_format
from trailfold.pipeline.state import history_prefix
from trailfold.storage.base import Storage
from trailfold.storage.layout import DEAD_LETTERS
from trailfold.storage.shared_record import Stored, object_name

_PARALLEL_WRITES = 8
_NAME = re.compile(r"(?:@views/([^/]+)/\w+|([^/]+)/(\d\d?)-(-?\d{1,60})-([a-z]+)-\w+)\.json")


class Filed(NamedTuple):
    """What a letter's name tells."""

    name: str
    table: str
    """Or the view."""
    target: str
    position: Position
    size: int

    @property
    def id(self) -> str:
        return sha256(self.name.encode()).hexdigest()[:12]

    def read(self, state: Storage) -> DeadLetter | None:
        """None if it has gone since it was listed."""
        if (stored := state.read(self.name)) is None:
            return None
        location = state.location(self.name)
        try:
            require_format(msgspec.json.decode(stored.data, type=Stored).format, 1, location)
            return msgspec.json.Decoder(DeadLetter, float_hook=Decimal).decode(stored.data)
        except msgspec.DecodeError as error:
            raise TableError(
                f"{location} is damaged: {error}", f"Correct it, or discard the letter {self.id}"
            ) from None


def letters_prefix(table: str) -> str:
    return f"{DEAD_LETTERS}{object_name(table)}/"


def filed_letters(state: Storage, table: str | None = None) -> Iterator[Filed]:
    for entry in state.entries(DEAD_LETTERS if table is None else letters_prefix(table)):
        if name := _NAME.fullmatch(entry.name.removeprefix(DEAD_LETTERS)):
            view, own, epoch, pos, target = name.groups()
            position = parse_position(pos, int(epoch)) if own else NOWHERE
            yield Filed(entry.name, unquote(view or own), target or VIEW, position, entry.size)


def store_dead_letters(state: Storage, letters: Sequence[DeadLetter]) -> list[str]:
    """Gives their names. A repeated chunk rewrites its letters, and adds none."""

    def store(letter: DeadLetter) -> str | None:
        # A letter must not replace one that holds back other changes to the same row.
        held = letter.row and sorted(map(letter.row.position, letter.row.values))
        identity = sha256(encode_json([letter.key, held])).hexdigest()[:16]
        name = (
            f"{letters_prefix(letter.table)}"
            f"{letter.epoch}-{letter.position}-{letter.target}-{identity}.json"
        )
        if state.read(_discard_note(letter.table, name)):
            return None
        state.write(name, encode_json(letter) + b"\n")
        return name

    with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
        return list(filter(None, pool.map(store, letters)))


def discard_letter(state: Storage, filed: Filed) -> None:
    """With a note, or the chunk of a table that it holds would come again and bring it back."""
    if filed.target != VIEW:
        state.write(_discard_note(filed.table, filed.name), b"")
    state.delete(filed.name)


def _discard_note(table: str, name: str) -> str:
    return f"{history_prefix(table)}discarded/{name.rpartition('/')[2].removesuffix('.json')}"
