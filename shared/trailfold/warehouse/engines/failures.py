"""From an engine's complaint to a cause and a remedy, without the values that it quotes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trailfold.errors import OutageError, TableError, UnknownOutcomeError
from trailfold.warehouse.engines.runner import OUT_OF_TIME
from trailfold.warehouse.plan import Check
from trailfold.warehouse.sql.dialect import CHECK_MARK

MORE_TIME = "Lower max_batch_bytes, or raise lease_seconds and the function's timeout"

_ANCIENT = re.compile(r"spark\.sql\.(?:legacy\.)?parquet\.(int96|datetime)RebaseModeInWrite")
_ERROR_CLASS = re.compile(r"(?:^|(?<=Exception: ))\[[A-Z][A-Z_.]{7,}\]")
_PRIVATE = re.compile(
    r"(?<!\w)'.*|\".*|(?:jdbc:|sc://)\S+(?<!:)|(?<=alue:).*|(?<![\w(,.])-?\d[\d.E+-]*(?= cannot be)"
)
_LONGEST = 300


class StatementError(Exception):
    """In the engine's own words."""


def explain(complaint: str, checks: Sequence[Check]) -> TableError:
    if (mark := re.search(rf"{CHECK_MARK}(\d+)", complaint)) and int(mark[1]) < len(checks):
        check = checks[int(mark[1])]
        return TableError(check.cause, check.remedy)
    if ancient := _ANCIENT.search(complaint):
        setting = f"spark.sql.parquet.{ancient[1]}RebaseModeInWrite"
        return TableError(
            "the cluster refuses to write a timestamp before 1900 or a date before 1582",
            f"Set {setting}=CORRECTED on the cluster, and restart it. Nothing staged is lost",
        )
    if "does not support truncate in batch mode" in complaint:
        return TableError(
            "a column needs another type, and this Delta cannot replace a table on this Spark",
            "Use a Delta that suits it, or Spark before 3.5.6. Nothing staged is lost",
        )
    if complaint == OUT_OF_TIME:
        return TableError(complaint, MORE_TIME)
    return TableError(
        f"the engine failed: {scrubbed(complaint)}",
        "Fix the cause and merge again. Nothing staged is lost",
    )


def fell_silent(complaint: str) -> UnknownOutcomeError:
    return UnknownOutcomeError(
        f"the engine gave no answer: {scrubbed(complaint)}",
        f"The next merge makes up for it. If the time ran out: {MORE_TIME.lower()}",
    )


@contextmanager
def reading() -> Iterator[None]:
    """The remedies for a merge do not suit a query that changes nothing."""
    remedy = "Fix the cause and try again. If the time ran out, raise lease_seconds"
    try:
        yield
    except StatementError as error:
        raise TableError(f"the engine failed a query: {scrubbed(str(error))}", remedy) from None
    except UnknownOutcomeError as error:
        raise OutageError(error.cause, remedy) from None


def scrubbed(complaint: str) -> str:
    """The first cause comes last, and an engine quotes the value that it complains of."""
    start = max((found.start() for found in _ERROR_CLASS.finditer(complaint)), default=0)
    line = complaint[start:].strip().partition("\n")[0]
    return _PRIVATE.sub("…", line[: 4 * _LONGEST])[:_LONGEST].rstrip(". ")
