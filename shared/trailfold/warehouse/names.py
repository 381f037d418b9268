"""Where a table lives in the warehouse and in the state bucket, and what its columns are called."""

import re
from collections.abc import Iterable
from itertools import count

from trailfold.storage.layout import PENDING, TABLES
from trailfold.storage.shared_record import object_name


def target_name(table: str) -> str:
    """`[catalog.]schema.table`. Two tables can give one name: its schema says whose it is."""
    return re.sub(r"[/\\\x00-\x1f]", "_", table.lower())


def column_name(column: str, taken: Iterable[str]) -> str:
    """The source's name, as far as Delta allows. Spark does not tell letter cases apart."""
    name = re.sub(r"[^\w$#]", "_", column) or "_"
    used = {other.lower() for other in taken}
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate.lower() not in used)


def schema_object(target: str) -> str:
    return f"{TABLES}{object_name(target)}/schema.json"


def ledger_object(target: str) -> str:
    return f"{TABLES}{object_name(target)}/ledger.json"


def stage_prefix(target: str) -> str:
    return f"{TABLES}{object_name(target)}/stage/"


def landmarks_prefix(target: str) -> str:
    return f"{TABLES}{object_name(target)}/landmarks/"


def pending_prefix(target: str) -> str:
    """An empty object here says that the stage file of the same name awaits a merge."""
    return f"{PENDING}{object_name(target)}/"
