"""An index that is to be taken over, checked in full."""

from collections.abc import Iterator, Sequence

from trailfold.changes.batch import Batch
from trailfold.changes.position import BEFORE_TRAILFOLD, pos_of
from trailfold.config.search import SearchSettings
from trailfold.doctor.cluster import require_fit
from trailfold.doctor.finding import Finding, fault
from trailfold.errors import OutageError, TrailfoldError
from trailfold.search.client import Client
from trailfold.search.index import find_named
from trailfold.search.names import index_name
from trailfold.search.takeover import Survey


def check_indexes(settings: SearchSettings, batches: Sequence[Batch]) -> Iterator[Finding]:
    client = Client(settings)
    for batch in batches:
        subject = f"{client.address}/{index_name(batch.table)}"
        try:
            yield from _check_index(client, batch, subject)
        except TrailfoldError as error:
            yield fault(subject, error)
            if isinstance(error, OutageError):
                return


def _check_index(client: Client, batch: Batch, subject: str) -> Iterator[Finding]:
    if (index := find_named(client, index_name(batch.table))) is None:
        yield nothing_there(subject, "index")
        return
    survey = Survey(client, index, batch).run()
    require_fit(index, batch)
    ids = " has its key's id" if batch.key and not batch.is_log else " was read"
    text = f"each of its {survey.documents:,} documents{ids}, and the sampled values fit"
    yield Finding("ok", subject, text)
    if survey.newest > BEFORE_TRAILFOLD:
        yield Finding(
            "note",
            subject,
            f"trailfold has written it up to {pos_of(survey.newest)}. If Replicat has written it "
            "since, let that pass this position first (docs/cutover.md).",
        )


def nothing_there(subject: str, kind: str) -> Finding:
    return Finding(
        "note",
        subject,
        f"there is no such {kind}, so older rows will be missing. If Replicat's has another name, "
        "set the table's `target`. Otherwise fill it with `trailfold load`.",
    )
