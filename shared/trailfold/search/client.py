"""Requests to OpenSearch: sized in bytes, split when too large, and retried item by item."""

import logging
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from trailfold.changes.values import decode_json, encode_json
from trailfold.config.search import SearchSettings
from trailfold.errors import OutageError, TableError
from trailfold.search.nodes import NoAnswerError, Nodes, Reply, proxy_refusal

logger = logging.getLogger("trailfold")

T = TypeVar("T")

LATE_REQUEST_SECONDS = 120
"""How long a request may still run after its sender has given up on it."""
_FIRST_PAUSE_SECONDS = 0.05
_CHECK_ADDRESS = "Check the cluster and its address, then apply the chunk again"


class Failure(NamedTuple):
    status: int
    kind: str
    reason: str
    """May quote a value: fit for a dead letter, but not for a log."""

    @property
    def is_passing(self) -> bool:
        return self.status in (0, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or (
            self.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        )

    @property
    def is_denial(self) -> bool:
        return self.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)

    def __str__(self) -> str:
        return f"{self.status} {self.kind}" if self.status else self.kind


class RefusedError(TableError):
    """OpenSearch understood a request and said no."""

    def __init__(self, action: str, failure: Failure) -> None:
        super().__init__(
            f"OpenSearch refused {action}: {failure}",
            "Check the credentials, their role and any block on the index"
            if failure.is_denial
            else "Check the address and the index, then apply the chunk again",
        )
        self.failure = failure


class Backoff:
    """Growing pauses with jitter, until the patience for one piece of work runs out."""

    def __init__(self, address: str, settings: SearchSettings) -> None:
        self._address = address
        self._patience = settings.retry_seconds
        self._longest_pause = settings.retry_pause_seconds
        self.progressed()

    def progressed(self) -> None:
        self._pause = _FIRST_PAUSE_SECONDS
        self._deadline: float | None = None

    def wait(self, cause: object) -> None:
        self._deadline = self._deadline or time.monotonic() + self._patience
        if time.monotonic() >= self._deadline:
            raise OutageError(f"OpenSearch at {self._address} fails: {cause}", _CHECK_ADDRESS)
        time.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, self._longest_pause)


class Client:
    def __init__(self, settings: SearchSettings) -> None:
        self._nodes = Nodes(settings)
        self._settings = settings
        self.address = self._nodes.address
        self.connections = settings.connections

    def backoff(self) -> Backoff:
        return Backoff(self.address, self._settings)

    @property
    def lost_creates(self) -> int:
        return self._nodes.lost_creates

    def outlasting_lost_creates(self, write_and_check: Callable[[], T]) -> T:
        """For a command whose writes nobody will repeat later."""
        while True:
            lost, result = self.lost_creates, write_and_check()
            if self.lost_creates == lost:
                return result
            logger.warning(
                "a write got no answer, so its rows are checked again in %d s", LATE_REQUEST_SECONDS
            )
            time.sleep(LATE_REQUEST_SECONDS)

    def not_opensearch(self) -> OutageError:
        return OutageError(f"{self.address} does not answer as OpenSearch does", _CHECK_ADDRESS)

    def request(self, method: str, path: str, body: object = None, **params: str) -> Any:
        """One request that is safe to repeat, retried for as long as its failure may pass."""
        backoff = self.backoff()
        target = f"{path}?{urlencode(params)}" if params else path
        data = body if isinstance(body, bytes) else b"" if body is None else encode_json(body)
        while True:
            try:
                reply = self._nodes.send(method, target, data)
                if reply.status < HTTPStatus.MULTIPLE_CHOICES:
                    return decode_json(reply.body)
                failure = _request_failure(reply)
            except NoAnswerError as error:
                failure = Failure(0, str(error), "")
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise self.not_opensearch() from None
            if failure.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                raise proxy_refusal(self.address)
            if not failure.is_passing:
                raise RefusedError(f"{method} {path}", failure)
            backoff.wait(failure)

    def get(
        self, index: str, ids: Sequence[str], routing: Mapping[str, str] = {}
    ) -> dict[str, dict[str, Any]]:
        """Those of the documents that exist, read in real time."""
        found = {}

        def send(items: list[bytes]) -> dict[int, Failure]:
            # No filter_path here: filtering parses the source, and rounds wide numbers.
            body = b'{"%b":[%b]}' % (b"docs" if routing else b"ids", b",".join(items))
            reply = self.request("POST", f"/{index}/_mget", body)
            failures = {}
            for number, document in enumerate(reply["docs"]):
                if "error" in document:
                    failures[number] = _failure(_read_status(document["error"]), document["error"])
                elif document["found"]:
                    found[document["_id"]] = document
            return failures

        wanted = [{"_id": id_, "routing": routing[id_]} for id_ in ids] if routing else ids
        for failure in self._send_items(list(map(encode_json, wanted)), send).values():
            raise RefusedError(f"a read of {index}", failure)
        return found

    def bulk(self, index: str, actions: list[bytes]) -> dict[int, Failure]:
        """Run actions that are safe to repeat. Gives, by number, those that failed for good."""

        def send(items: list[bytes]) -> dict[int, Failure]:
            reply = self.request(
                "POST",
                f"/{index}/_bulk",
                b"".join(items),
                filter_path="errors,items.*.status,items.*.error",
            )
            results = (next(iter(item.values())) for item in reply["items"] if reply["errors"])
            return {
                number: _failure(result["status"], result["error"])
                for number, result in enumerate(results)
                if "error" in result
            }

        return self._send_items(actions, send)

    def _send_items(
        self, items: list[bytes], send: Callable[[list[bytes]], dict[int, Failure]]
    ) -> dict[int, Failure]:
        final: dict[int, Failure] = {}
        waiting = list(range(len(items)))
        backoff = self.backoff()
        while waiting:
            failures = dict(self._send_sized(items, waiting, send))
            passing = sorted(number for number, failure in failures.items() if failure.is_passing)
            final |= {n: failure for n, failure in failures.items() if not failure.is_passing}
            if len(passing) < len(waiting):
                backoff.progressed()
            if passing:
                backoff.wait(failures[passing[0]])
            waiting = passing
        return final

    def _send_sized(
        self,
        items: list[bytes],
        numbers: list[int],
        send: Callable[[list[bytes]], dict[int, Failure]],
    ) -> Iterator[tuple[int, Failure]]:
        start, limit = 0, self._settings.max_request_bytes
        most = self._settings.max_request_rows or len(numbers)
        while start < len(numbers):
            end, size = start + 1, len(items[numbers[start]])
            last = min(start + most, len(numbers))
            while end < last and size + len(items[numbers[end]]) <= limit:
                size += len(items[numbers[end]])
                end += 1
            group = numbers[start:end]
            try:
                failures = send([items[number] for number in group])
            except RefusedError as error:
                if error.failure.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                    raise
                if len(group) > 1:
                    limit = size // 2
                    continue
                failures = {0: error.failure._replace(reason=f"a request of {size} bytes")}
            yield from ((group[number], failure) for number, failure in failures.items())
            start = end


def _request_failure(reply: Reply) -> Failure:
    try:
        details = decode_json(reply.body)["error"]
    except (ValueError, LookupError, TypeError, msgspec.DecodeError):
        details = None
    return _failure(reply.status, details if isinstance(details, dict) else {})


def _failure(status: int, error: Mapping[str, Any]) -> Failure:
    reasons = (error.get("reason"), error.get("caused_by", {}).get("reason"))
    return Failure(status, error.get("type", "error"), ": ".join(filter(None, reasons)))


def _read_status(error: Mapping[str, Any]) -> int:
    """A failed read has no status of its own. Most come from a shard that is still starting."""
    lasting = ("index_not_found", "index_closed", "routing_missing", "security", "cluster_block")
    is_lasting = error.get("type", "").startswith(lasting)
    return HTTPStatus.BAD_REQUEST if is_lasting else HTTPStatus.SERVICE_UNAVAILABLE
