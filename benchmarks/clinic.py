"""A synthetic pet clinic: each owner has a cat and perhaps another pet, with 0 to 4 visits."""

import random
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.workload import CHUNK_CHANGES
from trailfold.local.file_writer import json_chunk

Row = dict[str, Any]

_TYPES = ("cat", "dog", "bird", "hamster", "lizard", "snake")
_SYLLABLES = "an bel cor da el fi go han is jo ka lu mar no os pe ri sa to vi"
_VISITS = """
    rabies shot and a check of the teeth | limping on the left hind leg after a fall |
    spayed, with stitches out in ten days | itchy skin, probably from fleas |
    annual booster | off its food since the weekend | claws trimmed and ears cleaned
"""


class Clinic:
    def __init__(self, owners: int) -> None:
        self._chance = random.Random(owners)
        self._tables: defaultdict[str, dict[int, Row]] = defaultdict(dict)
        self._pos = 0
        self.log = [self._insert("types", name=name) for name in _TYPES]
        """Each owner is followed by the pets and the visits."""
        for owner in range(1, owners + 1):
            self.log.append(self._insert("owners", **self._owner()))
            for kind in (1, self._chance.randint(1, len(_TYPES)))[: self._chance.randint(1, 2)]:
                self.log.append(self._insert("pets", owner_id=owner, **self._pet(kind)))
                pet = len(self._tables["pets"])
                self.log += (self._visit(pet) for _ in range(self._chance.randint(0, 4)))

    def by_table(self) -> list[Row]:
        """The log as an initial load has it, with each table's rows in no order."""
        shuffled = self._chance.sample(self.log, len(self.log))
        return sorted(shuffled, key=lambda record: record["table"])

    def changes(self, count: int) -> list[Row]:
        """New visits, renamed owners and pets that change hands, anywhere in the tables."""
        records = []
        for _ in range(count):
            owner, pet = (self._chance.randint(1, len(self._tables[t])) for t in ("owners", "pets"))
            if (draw := self._chance.random()) < 0.6:
                records.append(self._visit(pet))
            elif draw < 0.8:
                records.append(self._update("owners", owner, last_name=self._name()))
            else:
                records.append(self._update("pets", pet, owner_id=owner))
        return records

    def rename_cats(self) -> Row:
        return self._update("types", 1, name="house cat")

    def documents(self) -> dict[str, Row]:
        """Without what enrichment adds."""
        tables = self._tables
        visits: defaultdict[int, list[Row]] = defaultdict(list)
        for id_, visit in tables["visits"].items():
            visits[visit["pet_id"]].append({"id": id_})
        pets: defaultdict[int, list[Row]] = defaultdict(list)
        for id_, pet in tables["pets"].items():
            kind = {"name": tables["types"][pet["type_id"]]["name"]}
            own = {"id": id_, "name": pet["name"], "type": kind, "visits": visits[id_]}
            pets[pet["owner_id"]].append(own)
        return {
            str(id_): {c: owner[c] for c in ("id", "first_name", "last_name")} | {"pets": pets[id_]}
            for id_, owner in tables["owners"].items()
        }

    def description(self, visit: int) -> str:
        return str(self._tables["visits"][visit]["description"])

    def _owner(self) -> Row:
        return {
            "first_name": self._name(),
            "last_name": self._name(),
            "address": f"{self._chance.randrange(3000)} {self._name()} St.",
            "city": self._name(2),
            "telephone": f"608555{self._chance.randrange(10_000):04}",
        }

    def _pet(self, kind: int) -> Row:
        return {"name": self._name(), "birth_date": self._day(), "type_id": kind}

    def _visit(self, pet: int) -> Row:
        reason = self._chance.choice(_VISITS.split("|")).strip()
        description = f"{reason}, by {self._name().lower()}"
        return self._insert("visits", pet_id=pet, visit_date=self._day(), description=description)

    def _name(self, syllables: int = 3) -> str:
        return "".join(self._chance.choices(_SYLLABLES.split(), k=syllables)).title()

    def _day(self) -> str:
        year, month, day = (self._chance.randint(1, most) for most in (24, 12, 28))
        return f"20{year:02}-{month:02}-{day:02}"

    def _insert(self, table: str, **columns: object) -> Row:
        id_ = len(self._tables[table]) + 1
        self._tables[table][id_] = {"id": id_, **columns}
        return self._record(table, "I", {"id": id_, **columns})

    def _update(self, table: str, id_: int, **columns: object) -> Row:
        self._tables[table][id_] |= columns
        return self._record(table, "U", {"id": id_, **columns})

    def _record(self, table: str, op: str, after: Row) -> Row:
        self._pos += 1
        return {
            "table": f"petclinic.{table}",
            "op_type": op,
            "op_ts": "2025-01-01 00:00:00.000000",
            "pos": f"{self._pos:020}",
            "primary_keys": ["id"],
            "after": after,
        }


def write_chunks(folder: Path, records: Iterable[Row], changes: int = CHUNK_CHANGES) -> None:
    log, number = iter(records), 0
    while chunk := list(islice(log, changes)):
        (folder / f"{(number := number + 1):05}.json").write_bytes(json_chunk(chunk))
