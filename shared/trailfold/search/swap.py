"""Read, revise, and write back only if nobody else wrote in between."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any, TypeAlias, TypeVar

from trailfold.changes.values import encode_json
from trailfold.search.client import Client, Failure, RefusedError
from trailfold.search.pages import FIRST_READ, next_read

DELETE = b""

T = TypeVar("T")

Revise: TypeAlias = Callable[[str, dict[str, Any] | None], bytes | None]
"""From an id and its stored source, if any, to the new source, DELETE, or None to leave it."""

_Stored: TypeAlias = dict[str, dict[str, Any]]
_Writes: TypeAlias = tuple[list[str], list[bytes]]

_WORTH_A_REQUEST_BYTES = 1024 * 1024
_DOCUMENT_FAULTS = {
    "mapper_parsing_exception",
    "document_parsing_exception",
    "strict_dynamic_mapping_exception",
}
_INDEX_FAULT = re.compile("pipeline with id|Limit of total fields|no write index|only write ops")


def swap(
    client: Client,
    index: str,
    ids: Sequence[str],
    revise: Revise,
    likely_new: Container[str] = (),
    *,
    routing: Mapping[str, str] = {},
    before_write: Callable[[], object] = lambda: None,
) -> dict[str, Failure]:
    """Revise documents until no write conflicts. Gives those that the index will never take.

    A repeated or late write can only conflict, which is what makes every request safe to retry.
    The ids in `likely_new` are first tried without a read. `routing` has every id or none.
    """
    rejected = {}
    backoff = client.backoff()
    read = partial(client.get, index, routing=routing)
    while ids:
        conflicts = []
        windows = _read_in_windows(read, ids, likely_new)
        for written, actions in _gathered(_actions(*each, revise, routing) for each in windows):
            before_write()
            for number, failure in client.bulk(index, actions).items():
                if failure.status == HTTPStatus.CONFLICT:
                    conflicts.append(written[number])
                elif _is_documents_fault(failure):
                    rejected[written[number]] = failure
                else:
                    raise RefusedError(f"a write to {index}", failure)
        if len(conflicts) == len(ids) and not likely_new:
            backoff.wait(f"writes to {index} keep conflicting")
        else:
            backoff.progressed()
        ids, likely_new = conflicts, ()
    return rejected


def swap_own(
    client: Client, index: str, ids: Sequence[str], revise: Revise, likely_new: Container[str] = ()
) -> None:
    """For trailfold's own records, none of which may be rejected."""
    for failure in swap(client, index, ids, revise, likely_new).values():
        raise RefusedError(f"a write to {index}", failure)


def update_record(
    client: Client,
    index: str,
    id_: str,
    decode: Callable[[dict[str, Any] | None], T],
    revise: Callable[[T], object],
) -> T:
    """The current record, after `revise` has changed it in place."""
    records = []

    def revise_source(_: str, source: dict[str, Any] | None) -> bytes | None:
        record = decode(source)
        before = encode_json(record)
        revise(record)
        records.append(record)
        return after if (after := encode_json(record)) != before else None

    swap_own(client, index, [id_], revise_source)
    return records[-1]


def _is_documents_fault(failure: Failure) -> bool:
    """Any other refusal is the index's, and would make dead letters of good rows."""
    if failure.kind == "illegal_argument_exception":
        return not _INDEX_FAULT.match(failure.reason)
    return failure.kind in _DOCUMENT_FAULTS or failure.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE


def _read_in_windows(
    read: Callable[[list[str]], _Stored], ids: Sequence[str], likely_new: Container[str]
) -> Iterator[tuple[list[str], _Stored]]:
    unread = [id_ for id_ in ids if id_ in likely_new]
    waiting = [id_ for id_ in ids if id_ not in likely_new]
    count = FIRST_READ
    while unread or waiting:
        window, waiting = waiting[:count], waiting[count:]
        stored = read(window)
        if waiting:
            count = next_read(count, stored.values())
        yield unread + window, stored
        unread = []


def _gathered(parts: Iterable[_Writes]) -> Iterator[_Writes]:
    """Each request waits for the server's disk, so the first small windows share one."""
    written, actions = list[str](), list[bytes]()
    for more_written, more_actions in parts:
        written, actions = written + more_written, actions + more_actions
        if sum(map(len, actions)) >= _WORTH_A_REQUEST_BYTES:
            yield written, actions
            written, actions = [], []
    yield written, actions


def _actions(
    ids: list[str], stored: _Stored, revise: Revise, routing: Mapping[str, str]
) -> _Writes:
    written, actions = [], []
    for id_ in ids:
        document = stored.get(id_)
        source = revise(id_, document["_source"] if document else None)
        if source is not None:
            address = b'"_id":' + encode_json(id_)
            if routing:
                address += b',"routing":' + encode_json(routing[id_])
            written.append(id_)
            actions.append(_action(address, document, source))
    return written, actions


def _action(address: bytes, document: dict[str, Any] | None, source: bytes) -> bytes:
    if document is None:
        return b'{"create":{%b}}\n%b\n' % (address, source)
    guard = b'{%b,"if_seq_no":%d,"if_primary_term":%d}' % (
        address,
        document["_seq_no"],
        document["_primary_term"],
    )
    return b'{"index":%b}\n%b\n' % (guard, source) if source else b'{"delete":%b}\n' % guard
