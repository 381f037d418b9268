"""Keeps dead letters in the state bucket, one object each."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from trailfold.changes.dead_letter import DeadLetter
from trailfold.changes.values import encode_json
from trailfold.storage.base import Storage
from trailfold.storage.layout import DEAD_LETTERS
from trailfold.storage.shared_record import object_name

_PARALLEL_WRITES = 8


def letters_prefix(table: str) -> str:
    return f"{DEAD_LETTERS}{object_name(table)}/"


def store_dead_letters(state: Storage, letters: Sequence[DeadLetter]) -> list[str]:
    """Gives their names. A repeated chunk rewrites its letters and adds none."""

    def store(letter: DeadLetter) -> str:
        # A letter must not replace one that holds back other changes to the same row.
        held = letter.row and sorted(map(letter.row.position, letter.row.values))
        identity = sha256(encode_json([letter.key, held])).hexdigest()[:16]
        name = (
            f"{letters_prefix(letter.table)}"
            f"{letter.epoch}-{letter.position}-{letter.target}-{identity}.json"
        )
        state.write(name, encode_json(letter) + b"\n")
        return name

    with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
        return list(pool.map(store, letters))
