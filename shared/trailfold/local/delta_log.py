"""A Delta table's log, read and added to without the engine."""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote
from uuid import uuid4

from trailfold.errors import StorageError, TableError
from trailfold.storage.folder import FolderStorage, open_folder

Fields: TypeAlias = dict[str, Any]
"""An action, or its body. Writers add fields of their own, which must be kept."""

LOG = "_delta_log"
_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|\.[\w-]{36})?\.(parquet|json)")
_MAPS = ("configuration", "options", "partitionValues", "tags")
# None of these asks anything more of a commit that changes no row and no column.
_KNOWN_FEATURES = re.compile(
    r"(allowColumnDefaults|appendOnly|changeDataFeed|checkConstraints|checkpointProtection"
    r"|clustering|columnMapping|deletionVectors|domainMetadata|generatedColumns|icebergCompatV[12]"
    r"|identityColumns|inCommitTimestamp|invariants|rowTracking|timestampNtz|typeWidening"
    r"|v2Checkpoint|vacuumProtocolCheck|variantShredding|variantType)(-preview)?"
)


@dataclass
class Snapshot:
    version: int = -1
    protocol: Fields = field(default_factory=dict)
    metadata: Fields = field(default_factory=dict)
    files: dict[str, Fields] = field(default_factory=dict)
    """The `add` of each file that holds the table's rows."""
    committed_ms: int = 0

    @property
    def properties(self) -> dict[str, str]:
        return dict(self.metadata.get("configuration") or {})

    def unknown_features(self) -> list[str]:
        features = self.protocol.get("writerFeatures") or ()
        return [name for name in features if not _KNOWN_FEATURES.fullmatch(name)]

    def advance(self, actions: Iterable[Fields]) -> None:
        # A file whose deletion vector changes is removed and added at once, in either order.
        added = {}
        for action in actions:
            if add := action.get("add"):
                added[unquote(add["path"])] = add
            elif remove := action.get("remove"):
                self.files.pop(unquote(remove["path"]), None)
            elif info := action.get("commitInfo"):
                self.committed_ms = info.get("inCommitTimestamp") or 0
            self.protocol = action.get("protocol") or self.protocol
            self.metadata = action.get("metaData") or self.metadata
        self.files |= added


def read_snapshot(table: Path) -> Snapshot | None:
    """None if there is no table."""
    log, snapshot = table / LOG, Snapshot()
    names = sorted(path.name for path in log.glob("*"))
    commits = {int(match[1]): log / name for name in names if (match := _COMMIT.fullmatch(name))}
    if not commits:
        return None
    start, parts = _last_checkpoint(names)
    snapshot.version = max(start, *commits)
    try:
        snapshot.advance(action for part in parts for action in _actions(log / part))
        # The checkpoint's own commit changes nothing more, but it alone tells its time.
        for version in range(start if start in commits else start + 1, snapshot.version + 1):
            snapshot.advance(_actions(commits[version]))
        if not (snapshot.protocol and snapshot.metadata):
            raise ValueError
    except (KeyError, ValueError):
        raise TableError(f"{log} is damaged or incomplete", "Restore the table") from None
    except OSError as error:
        raise StorageError(
            f"cannot read {error.filename or log}: {error.strerror or error}",
            "Check the path and its permissions",
        ) from None
    return snapshot


def commit(table: Path, after: Snapshot, operation: str, actions: Iterable[Fields]) -> bool:
    """All or nothing. False if another writer took the next version."""
    now = int(time.time() * 1000)
    info = {"timestamp": now, "operation": operation, "engineInfo": "trailfold"}
    if after.properties.get("delta.enableInCommitTimestamps", "").lower() == "true":
        info["inCommitTimestamp"] = max(now, after.committed_ms + 1)
    lines = (f"{json.dumps(action)}\n" for action in [{"commitInfo": info}, *actions])
    log, draft = table / LOG, f".{uuid4().hex}.tmp"
    FolderStorage(log).write(draft, "".join(lines).encode())
    try:
        # Unlike a rename, a link never replaces another writer's commit.
        os.link(log / draft, log / f"{after.version + 1:020}.json")
    except FileExistsError:
        return False
    finally:
        (log / draft).unlink()
    with open_folder(log) as folder:
        os.fsync(folder)
    return True


def _last_checkpoint(names: Iterable[str]) -> tuple[int, list[str]]:
    """The version and the files of the newest one that has all its parts."""
    found = defaultdict(list)
    for name in names:
        if match := _CHECKPOINT.fullmatch(name):
            found[int(match[1]), int(match[2] or 1), "" if match[2] else name].append(name)
    whole = ((key[0], parts) for key, parts in found.items() if len(parts) == key[1])
    return max(whole, default=(-1, []))


def _actions(path: Path) -> Iterator[Fields]:
    for action in _json_rows(path) if path.suffix == ".json" else _parquet_rows(path):
        if sidecar := action.get("sidecar"):
            yield from _parquet_rows(
                path.parent / "_sidecars" / Path(unquote(sidecar["path"])).name
            )
        else:
            yield action


def _json_rows(path: Path) -> Iterator[Fields]:
    with path.open("rb") as lines:
        yield from (json.loads(line) for line in lines if line.strip())


def _parquet_rows(path: Path) -> Iterator[Fields]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        # A checkpoint's `remove` actions are of files that it does not add.
        for batch in file.iter_batches(1000, columns=["add", "metaData", "protocol", "sidecar"]):
            yield from map(_as_in_json, batch.to_pylist())


def _as_in_json(struct: Fields) -> Fields:
    """Arrow gives an absent field as None, and a map as pairs."""
    fields = {name: value for name, value in struct.items() if value is not None}
    for name, value in fields.items():
        if name in _MAPS:
            fields[name] = dict(value)
        elif isinstance(value, dict) and not name.endswith("_parsed"):
            fields[name] = _as_in_json(value)
    return fields
