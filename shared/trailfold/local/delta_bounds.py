"""Keeps from Sail the statistics that it would round.

A Delta log gives each file's least and greatest value of a column: its bounds. Sail parses them as
doubles, and not even to the nearest one. It skips files by the result, and where the two are equal
it takes that for every value of the column. No option of Sail's stops both.
"""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from trailfold.errors import TableError
from trailfold.local.delta_log import LOG, Fields, Snapshot, commit, read_snapshot

_EXACT_DIGITS = 15
_BOUNDS = ("minValues", "maxValues")
_LISTED = "delta.dataSkippingStatsColumns"
_COUNTED = "delta.dataSkippingNumIndexedCols"
_USUAL_COUNT = 32
# Delta on Spark refuses a list that has a column of another type.
_LISTABLE = re.compile(r"string|byte|short|int(eger)?|long|bigint|date|timestamp(_ntz)?|decimal.*")
_OPERATION = "DROP INEXACT STATISTICS"
_TRIES = 10


def exact_properties(types: Mapping[str, str], properties: Mapping[str, str]) -> dict[str, str]:
    """The properties, changed if need be so that writers record no bounds that would round."""
    if _LISTED in properties:
        listed = {name.strip(" `").lower() for name in re.split("[,.]", properties[_LISTED])}
        covered = [name for name in types if name.lower() in listed]
    else:
        count = int(properties.get(_COUNTED, _USUAL_COUNT))
        covered = list(types)[: count if count >= 0 else None]
    if not any(_would_round(types[name]) for name in covered):
        return dict(properties)
    kept = [
        name
        for name in covered
        if _LISTABLE.fullmatch(types[name]) and not _would_round(types[name])
        # Writers differ in how they parse a name that needs quotes.
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    ]
    others = {name: value for name, value in properties.items() if name != _LISTED}
    return others | ({_LISTED: ",".join(kept)} if kept else {_COUNTED: "0"})


def drop_inexact_bounds(table: Path) -> None:
    """By one commit that changes no row, if there is anything to do."""
    for _ in range(_TRIES):
        if (snapshot := read_snapshot(table)) is None:
            return
        actions = [{"add": add} for add in _mended_files(snapshot).values()]
        partitions = snapshot.metadata.get("partitionColumns") or ()
        types = {c["name"]: _type(c) for c in _columns(snapshot) if c["name"] not in partitions}
        if (properties := exact_properties(types, snapshot.properties)) != snapshot.properties:
            actions.insert(0, {"metaData": snapshot.metadata | {"configuration": properties}})
        if actions and (unknown := snapshot.unknown_features()):
            raise TableError(
                f"the engine would round numbers in {table}, and the Delta feature {unknown[0]} "
                "keeps trailfold from preventing that",
                "Drop the feature, or merge with another engine",
            )
        if not actions or commit(table, snapshot, _OPERATION, actions):
            return
    raise TableError(f"another program keeps writing to {table}", "Stop it, and merge again")


def link_exact_twin(table: Path, twin: Path) -> bool:
    """For a reader, which must not write to the table: its files, under a log with no such bounds.

    `twin` is an empty folder. False if the table itself reads exactly.
    """
    if (snapshot := read_snapshot(table)) is None or not (mended := _mended_files(snapshot)):
        return False
    for entry in table.iterdir():
        if entry.name != LOG:
            (twin / entry.name).symlink_to(entry)
    actions = [{"protocol": snapshot.protocol}, {"metaData": snapshot.metadata}]
    actions += ({"add": _as_json(add)} for add in (snapshot.files | mended).values())
    return commit(twin, replace(snapshot, version=-1), _OPERATION, actions)


def _would_round(spelling: str) -> bool:
    """A nested type does if any part of it does."""
    digits = map(int, re.findall(r"decimal\((\d+)", spelling))
    is_floating = re.search(r"\b(double|float)\b", spelling) is not None
    return is_floating or max(digits, default=0) > _EXACT_DIGITS


def _columns(snapshot: Snapshot) -> list[Fields]:
    return list(json.loads(snapshot.metadata["schemaString"])["fields"])


def _type(column: Fields) -> str:
    return str(column["type"])


def _stored_name(column: Fields) -> str:
    metadata = column.get("metadata") or {}
    return str(metadata.get("delta.columnMapping.physicalName", column["name"]))


def _mended_files(snapshot: Snapshot) -> dict[str, Fields]:
    inexact = {_stored_name(column) for column in _columns(snapshot) if _would_round(_type(column))}
    return {
        path: _without_bounds(add, inexact)
        for path, add in snapshot.files.items()
        if inexact and any(_has_bounds(s, inexact) for s in (_stats(add), add.get("stats_parsed")))
    }


def _stats(add: Fields) -> Fields:
    if add.get("stats"):
        return dict(json.loads(add["stats"]) or {})
    # A checkpoint may have them only as a struct. A deletion vector needs the count.
    count = (add.get("stats_parsed") or {}).get("numRecords")
    return {} if count is None else {"numRecords": count}


def _has_bounds(stats: Fields | None, columns: Collection[str]) -> bool:
    sides = ((stats or {}).get(side) or {} for side in _BOUNDS)
    return any(bounds.get(name) is not None for bounds in sides for name in columns)


def _without_bounds(add: Fields, columns: Collection[str]) -> Fields:
    stats = _stats(add)
    for side in filter(stats.get, _BOUNDS):
        stats[side] = {name: bound for name, bound in stats[side].items() if name not in columns}
    return _as_json(add) | {"stats": json.dumps(stats), "dataChange": False}


def _as_json(add: Fields) -> Fields:
    """Without what only a checkpoint may hold."""
    plain = {name: value for name, value in add.items() if not name.endswith("_parsed")}
    return plain | ({"stats": json.dumps(stats)} if (stats := _stats(add)) else {})
