"""Requests to OpenSearch: sized in bytes, split when too large, and retried item by item."""

import logging
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
from opensearchpy import OpenSearch, SSLError, TransportError
from opensearchpy.exceptions import SerializationError
from opensearchpy.serializer import Serializer

from trailfold.changes.values import decode_json, encode_json
from trailfold.config.settings import SearchSettings
from trailfold.errors import OutageError, SettingsError, TableError

# The library logs whole requests and replies, which hold row values.
logging.getLogger("opensearch").disabled = True

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5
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

    def __str__(self) -> str:
        return f"{self.status} {self.kind}" if self.status else self.kind


class RefusedError(TableError):
    """OpenSearch understood a request and said no."""

    def __init__(self, action: str, failure: Failure) -> None:
        denied = failure.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        super().__init__(
            f"OpenSearch refused {action}: {failure}",
            "Check the credentials, their role and any block on the index"
            if denied
            else "Check the address and the index, then apply the chunk again",
        )
        self.failure = failure


class _ExactJson(Serializer):
    """The default would read a wide decimal as a double."""

    mimetype = "application/json"

    def loads(self, s: str) -> Any:
        return decode_json(s)

    def dumps(self, data: Any) -> bytes:
        return data if isinstance(data, bytes) else encode_json(data)


class Backoff:
    """Growing pauses with jitter, until the patience for one piece of work runs out."""

    def __init__(self, address: str, patience_seconds: float) -> None:
        self._address = address
        self._patience = patience_seconds
        self.progressed()

    def progressed(self) -> None:
        self._pause = _FIRST_PAUSE_SECONDS
        self._deadline: float | None = None

    def wait(self, cause: object) -> None:
        self._deadline = self._deadline or time.monotonic() + self._patience
        if time.monotonic() >= self._deadline:
            raise OutageError(f"OpenSearch at {self._address} fails: {cause}", _CHECK_ADDRESS)
        time.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)


class Client:
    def __init__(self, url: str, settings: SearchSettings) -> None:
        self.address = _public_address(url)
        self._settings = settings
        self._max_request_bytes = settings.max_request_bytes
        self._transport = OpenSearch(
            url,
            # Left alone, the library would take port 9200 for a plain http:// address.
            port=80,
            serializer=_ExactJson(),
            max_retries=0,
            timeout=settings.timeout_seconds,
            pool_maxsize=settings.connections + 1,
        ).transport

    def backoff(self) -> Backoff:
        return Backoff(self.address, self._settings.retry_seconds)

    def not_opensearch(self) -> OutageError:
        return OutageError(f"{self.address} does not answer as OpenSearch does", _CHECK_ADDRESS)

    def request(self, method: str, path: str, body: object = None, **params: str) -> Any:
        """One request that is safe to repeat, retried for as long as its failure may pass."""
        backoff = self.backoff()
        while True:
            try:
                return self._transport.perform_request(method, path, dict(params), body)
            except SSLError as error:
                raise OutageError(
                    f"no TLS connection to {self.address}: {error.error}",
                    "Check the scheme, and name the cluster's authority in SSL_CERT_FILE",
                ) from None
            except (SerializationError, msgspec.DecodeError):
                raise self.not_opensearch() from None
            except TransportError as error:
                failure = _request_failure(error)
            if not failure.is_passing:
                raise RefusedError(f"{method} {path}", failure)
            backoff.wait(failure)

    def get(self, index: str, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Those of the documents that exist, read in real time."""
        found = {}

        def send(items: list[bytes]) -> dict[int, Failure]:
            # No filter_path here: filtering parses the source, and rounds wide numbers.
            reply = self.request("POST", f"/{index}/_mget", b'{"ids":[%b]}' % b",".join(items))
            failures = {}
            for number, document in enumerate(reply["docs"]):
                if "error" in document:
                    failures[number] = _failure(_read_status(document["error"]), document["error"])
                elif document["found"]:
                    found[document["_id"]] = document
            return failures

        for failure in self._send_items(list(map(encode_json, ids)), send).values():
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
        start, limit = 0, self._max_request_bytes
        while start < len(numbers):
            end, size = start + 1, len(items[numbers[start]])
            while end < len(numbers) and size + len(items[numbers[end]]) <= limit:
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


def _public_address(url: str) -> str:
    """The address without its credentials, for messages."""
    try:
        parts = urlsplit(url)
        complete = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        # A password with a slash in it would otherwise be taken for a path, and be printed.
        stray_login = "@" in parts.path + parts.query + parts.fragment
        if complete and not stray_login and (parts.username is None) == (parts.password is None):
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    except ValueError:
        pass
    raise SettingsError(
        "the OpenSearch address is not a URL",
        "Write it as http[s]://[USER:PASSWORD@]HOST:PORT, with the password percent-encoded",
    )


def _request_failure(error: TransportError) -> Failure:
    if not isinstance(error.status_code, int):
        return Failure(0, f"no answer ({type(error.info).__name__})", "")
    details = error.info.get("error") if isinstance(error.info, dict) else None
    return _failure(error.status_code, details if isinstance(details, dict) else {})


def _failure(status: int, error: Mapping[str, Any]) -> Failure:
    reasons = (error.get("reason"), error.get("caused_by", {}).get("reason"))
    return Failure(status, error.get("type", "error"), ": ".join(filter(None, reasons)))


def _read_status(error: Mapping[str, Any]) -> int:
    """A failed read has no status of its own. Most come from a shard that is still starting."""
    lasting = ("index_not_found", "index_closed", "routing_missing", "security", "cluster_block")
    is_lasting = error.get("type", "").startswith(lasting)
    return HTTPStatus.BAD_REQUEST if is_lasting else HTTPStatus.SERVICE_UNAVAILABLE
