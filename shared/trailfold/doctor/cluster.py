"""OpenSearch. Each right is tried with a request that is authorised, and then has no effect."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from http import HTTPStatus
from urllib.parse import quote
from uuid import uuid4

from msgspec.structs import replace

from trailfold.changes.batch import Batch
from trailfold.config.search import SearchSettings
from trailfold.doctor.finding import Finding, attempt, fault
from trailfold.doctor.views import check_rebuilds, check_view
from trailfold.errors import TableError, TrailfoldError
from trailfold.search.client import Client, RefusedError
from trailfold.search.index import Index, read_index
from trailfold.search.mappings import require_whole_source
from trailfold.search.names import index_name
from trailfold.search.nodes import listed_urls
from trailfold.search.pages import Pager, refresh
from trailfold.search.rows import FittedRows
from trailfold.search.scan import ids_reaching_below
from trailfold.search.takeover import require_mapped, take_over
from trailfold.search.tombstones import SIDE_INDEX
from trailfold.search.views.notes import NOTES_INDEX
from trailfold.search.views.shape import View

_Checks = tuple[tuple[Callable[[Client, str], str], str], ...]

_NEVER_WRITTEN = b'{"_id":"%b","if_seq_no":9000000000000000000,"if_primary_term":1}'


def check_cluster(
    settings: SearchSettings, tables: Iterable[str], views: Sequence[View], samples: Sequence[Batch]
) -> Iterator[Finding]:
    try:
        # Each by itself, since requests pass over a node that is down.
        clients = [Client(replace(settings, url=u, retry_seconds=0)) for u in listed_urls(settings)]
        sound = []
        for client in clients:
            yield from (side := list(_check_index(client, SIDE_INDEX, _SIDE_CHECKS)))
            # A wrong address or password would be said again for every table.
            if len(side) > 1 or not side[0].is_fault:
                sound.append(client)
        for client in sound[:1]:
            for table in sorted(tables):
                own = [batch for batch in samples if batch.table == table]
                yield from _check_index(client, index_name(table), _ROW_CHECKS, own)
                yield from check_rebuilds(client, table)
            if views:
                yield from _check_index(client, NOTES_INDEX, _NOTES_CHECKS)
            for view in views:
                yield from _check_index(client, view.name, _VIEW_CHECKS)
                yield from check_view(client, view, samples)
    except TrailfoldError as error:
        yield fault("opensearch", error)


def _check_index(
    client: Client, name: str, checks: _Checks, samples: Sequence[Batch] = ()
) -> Iterator[Finding]:
    subject, path = f"{client.address}/{name}", quote(name, safe="")
    try:
        index = read_index(client, path)
        if checks is _ROW_CHECKS:
            require_whole_source(index)
        for batch in samples:
            require_fit(index, batch)
        if samples and not index.lineage:
            take_over(client, index, max(samples, key=lambda batch: len(batch.columns)))
    except RefusedError as error:
        if error.failure.status == HTTPStatus.NOT_FOUND:
            yield attempt(subject, partial(_try_create, client, path), "indices:admin/create")
        else:
            yield fault(subject, error, "indices:admin/mappings/get")
        return
    except TrailfoldError as error:
        yield fault(subject, error)
        return
    findings = [attempt(subject, partial(c, client, index.path), needs) for c, needs in checks]
    if faults := [finding for finding in findings if finding.is_fault]:
        yield from faults
    else:
        yield Finding("ok", subject, f"can be {', '.join(finding.text for finding in findings)}")


def require_fit(index: Index, batch: Batch) -> None:
    require_mapped(index, batch)
    for reasons in FittedRows(batch, lambda _: index).misfits.values():
        raise TableError(
            f"{min(batch.chunks)}: {min(reasons.values())}",
            "Until then such rows become dead letters",
        )


def _try_create(client: Client, path: str) -> str:
    try:
        client.request("PUT", f"/{path}", {"settings": {"index.number_of_shards": 0}})
    except RefusedError as error:
        if error.failure.status != HTTPStatus.BAD_REQUEST:
            raise
    return "may be created. Check again once it exists, for the rights to write it"


def _try_read(client: Client, path: str) -> str:
    client.get(path, [uuid4().hex])
    return "read"


def _try_write(client: Client, path: str) -> str:
    guard = _NEVER_WRITTEN % uuid4().hex.encode()
    actions = [b'{"index":%b}\n{}\n' % guard, b'{"delete":%b}\n' % guard]
    for failure in client.bulk(path, actions).values():
        if failure.status != HTTPStatus.CONFLICT:
            raise RefusedError(f"a write to {path}", failure)
    return "written"


def _try_map(client: Client, path: str) -> str:
    client.request("PUT", f"/{path}/_mapping", {"properties": {}})
    return "mapped"


def _try_scan(client: Client, path: str) -> str:
    pages = ids_reaching_below(client, path, "", page_size=1)
    next(pages, None)
    next(pages, None)
    pages.close()
    return "scanned for a truncate"


def _try_search(client: Client, path: str) -> str:
    refresh(client, path)
    Pager(client).count(path)
    return "searched"


def _try_settings(client: Client, path: str) -> str:
    client.request("GET", f"/{path}/_settings")
    return "asked for its settings"


_MAP = _try_map, "indices:admin/mapping/put"
_SIDE_CHECKS: _Checks = (
    (_try_read, "indices:data/read/mget*"),
    (_try_write, "indices:data/write/bulk*, index and delete, and no block on the index"),
)
_ROW_CHECKS: _Checks = (
    *_SIDE_CHECKS,
    _MAP,
    (_try_scan, "indices:admin/refresh*, indices:data/read/search and indices:data/read/scroll*"),
)
_NOTES_CHECKS: _Checks = (
    *_SIDE_CHECKS,
    (_try_search, "indices:admin/refresh* and indices:data/read/search"),
)
_VIEW_CHECKS: _Checks = (*_NOTES_CHECKS, _MAP, (_try_settings, "indices:monitor/settings/get"))
