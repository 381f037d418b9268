"""Read, revise, and write back only if nobody else wrote in between."""

from collections.abc import Callable, Container, Sequence
from http import HTTPStatus
from typing import Any, TypeAlias

from trailfold.changes.values import encode_json
from trailfold.search.client import Client, Failure, RefusedError

DELETE = b""

Revise: TypeAlias = Callable[[str, dict[str, Any] | None], bytes | None]
"""From an id and its stored source, if any, to the new source, DELETE, or None to leave it."""

# Any other refusal is the index's or the user's fault, and would make letters of good rows.
_DOCUMENT_FAULTS = {
    "mapper_parsing_exception",
    "document_parsing_exception",
    "strict_dynamic_mapping_exception",
    "illegal_argument_exception",
}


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
        stored = client.get(index, [id_ for id_ in ids if id_ not in likely_new])
        written, actions = [], []
        for id_ in ids:
            document = stored.get(id_)
            source = revise(id_, document["_source"] if document else None)
            if source is not None:
                written.append(id_)
                actions.append(_action(id_, document, source))

        conflicts = []
        failures = client.bulk(index, actions)
        for number, failure in failures.items():
            if failure.status == HTTPStatus.CONFLICT:
                conflicts.append(written[number])
            elif (
                failure.kind in _DOCUMENT_FAULTS
                or failure.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            ):
                rejected[written[number]] = failure
            else:
                raise RefusedError(f"a write to {index}", failure)
        if len(conflicts) == len(ids) and not likely_new:
            backoff.wait(f"writes to {index} keep conflicting")
        else:
            backoff.progressed()
        ids, likely_new = conflicts, ()
    return rejected


def _action(id_: str, document: dict[str, Any] | None, source: bytes) -> bytes:
    if document is None:
        return b'{"create":{"_id":%b}}\n%b\n' % (encode_json(id_), source)
    guard = b'{"_id":%b,"if_seq_no":%d,"if_primary_term":%d}' % (
        encode_json(id_),
        document["_seq_no"],
        document["_primary_term"],
    )
    return b'{"index":%b}\n%b\n' % (guard, source) if source else b'{"delete":%b}\n' % guard
