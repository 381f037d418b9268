"""Read, revise, and write back only if nobody else wrote in between."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from http import HTTPStatus
from itertools import islice
from typing import Any, TypeAlias

from trailfold.changes.values import encode_json
from trailfold.search.client import Client, Failure, RefusedError

DELETE = b""

Revise: TypeAlias = Callable[[str, dict[str, Any] | None], bytes | None]
"""From an id and its stored source, if any, to the new source, DELETE, or None to leave it."""

_FIRST_READ = 32
_READ_GROWTH = 16
_READ_BYTES = 16 * 1024 * 1024

_DOCUMENT_FAULTS = {
    "mapper_parsing_exception",
    "document_parsing_exception",
    "strict_dynamic_mapping_exception",
}
_INDEX_FAULT = re.compile("pipeline with id|Limit of total fields|no write index|only write ops")


def swap(
    client: Client, index: str, ids: Sequence[str], revise: Revise, likely_new: Container[str] = ()
) -> dict[str, Failure]:
    """Revise documents until no write conflicts. Gives those that the index will never take.

    A repeated or late write can only conflict, which is what makes every request safe to retry.
    The ids in `likely_new` are first tried without a read.
    """
    rejected = {}
    backoff = client.backoff()
    while ids:
        conflicts = []
        for window, stored in _read_in_windows(client, index, ids, likely_new):
            for id_, failure in _write(client, index, window, stored, revise):
                if failure.status == HTTPStatus.CONFLICT:
                    conflicts.append(id_)
                elif _is_documents_fault(failure):
                    rejected[id_] = failure
                else:
                    raise RefusedError(f"a write to {index}", failure)
        if len(conflicts) == len(ids) and not likely_new:
            backoff.wait(f"writes to {index} keep conflicting")
        else:
            backoff.progressed()
        ids, likely_new = conflicts, ()
    return rejected


def _is_documents_fault(failure: Failure) -> bool:
    """Any other refusal is the index's, and would make dead letters of good rows."""
    if failure.kind == "illegal_argument_exception":
        return not _INDEX_FAULT.match(failure.reason)
    return failure.kind in _DOCUMENT_FAULTS or failure.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE


def _read_in_windows(
    client: Client, index: str, ids: Sequence[str], likely_new: Container[str]
) -> Iterator[tuple[list[str], dict[str, dict[str, Any]]]]:
    """A small change can belong to a large document, so reads grow only as sizes become known."""
    unread = [id_ for id_ in ids if id_ in likely_new]
    waiting = [id_ for id_ in ids if id_ not in likely_new]
    count = _FIRST_READ
    while unread or waiting:
        window, waiting = waiting[:count], waiting[count:]
        stored = client.get(index, window)
        if waiting:
            sample = list(islice(stored.values(), _FIRST_READ))
            typical_bytes = len(encode_json(sample)) // max(len(sample), 1)
            count = max(1, min(count * _READ_GROWTH, _READ_BYTES // typical_bytes))
        yield unread + window, stored
        unread = []


def _write(
    client: Client, index: str, ids: list[str], stored: dict[str, dict[str, Any]], revise: Revise
) -> list[tuple[str, Failure]]:
    written, actions = [], []
    for id_ in ids:
        document = stored.get(id_)
        source = revise(id_, document["_source"] if document else None)
        if source is not None:
            written.append(id_)
            actions.append(_action(id_, document, source))
    return [(written[n], failure) for n, failure in client.bulk(index, actions).items()]


def _action(id_: str, document: dict[str, Any] | None, source: bytes) -> bytes:
    if document is None:
        return b'{"create":{"_id":%b}}\n%b\n' % (encode_json(id_), source)
    guard = b'{"_id":%b,"if_seq_no":%d,"if_primary_term":%d}' % (
        encode_json(id_),
        document["_seq_no"],
        document["_primary_term"],
    )
    return b'{"index":%b}\n%b\n' % (guard, source) if source else b'{"delete":%b}\n' % guard
