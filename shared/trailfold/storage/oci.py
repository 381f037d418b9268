"""OCI Object Storage."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import cache
from http import HTTPStatus
from typing import Any

import oci
from oci.exceptions import ClientError, ServiceError
from urllib3.exceptions import HTTPError

from trailfold.errors import StorageError
from trailfold.storage.base import PIECE_BYTES, Entry, Versioned

_LOST_RACE = {HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT}


@cache
def _client() -> Any:
    options: dict[str, Any] = {
        # The SDK's default would go on for ten minutes, twice the life of a function call.
        "retry_strategy": oci.retry.RetryStrategyBuilder(
            max_attempts=5, total_elapsed_time_seconds=60, retry_max_wait_between_calls_seconds=5
        )
        .add_service_error_check()
        .get_retry_strategy(),
        "circuit_breaker_strategy": oci.circuit_breaker.NoCircuitBreakerStrategy(),
    }
    if endpoint := os.environ.get("TRAILFOLD_OCI_ENDPOINT"):
        options["service_endpoint"] = endpoint
    if "OCI_RESOURCE_PRINCIPAL_VERSION" in os.environ:
        signer = oci.auth.signers.get_resource_principals_signer()
        return oci.object_storage.ObjectStorageClient({}, signer=signer, **options)
    config = oci.config.from_file(os.environ.get("OCI_CONFIG_FILE", oci.config.DEFAULT_LOCATION))
    return oci.object_storage.ObjectStorageClient(config, **options)


class OciStorage:
    def __init__(self, namespace: str, bucket: str, prefix: str) -> None:
        self._namespace = namespace
        self._bucket = bucket
        self._prefix = prefix

    def location(self, name: str) -> str:
        return f"oci://{self._bucket}@{self._namespace}/{self._prefix}{name}"

    def stream(self, name: str) -> Generator[bytes]:
        with (
            self._using("read", name) as target,
            closing(_client().get_object(*target).data) as reply,
        ):
            yield from reply.raw.stream(PIECE_BYTES, decode_content=False)

    def read(self, name: str) -> Versioned | None:
        with self._using("read", name) as target:
            try:
                reply = _client().get_object(*target)
            except ServiceError as error:
                if _is_absent(error):
                    return None
                raise
            return Versioned(reply.data.content, reply.headers["etag"])

    def write(self, name: str, data: bytes) -> None:
        with self._using("write", name) as target:
            _client().put_object(*target, data)

    def write_if(self, name: str, data: bytes, etag: str | None) -> bool:
        condition = {"if_match": etag} if etag else {"if_none_match": "*"}
        with self._using("write", name) as target:
            try:
                _client().put_object(*target, data, **condition)
            except ServiceError as error:
                if error.status in _LOST_RACE:
                    return False
                raise
            return True

    def entries(self, prefix: str) -> Iterator[Entry]:
        with self._using("list", prefix) as (namespace, bucket, full_prefix):
            start = None
            while True:
                page = _client().list_objects(
                    namespace, bucket, prefix=full_prefix, start=start, fields="name,size"
                )
                for item in page.data.objects:
                    yield Entry(item.name.removeprefix(self._prefix), item.size)
                if not (start := page.data.next_start_with):
                    return

    def delete(self, name: str) -> None:
        with self._using("delete", name) as target:
            try:
                _client().delete_object(*target)
            except ServiceError as error:
                if not _is_absent(error):
                    raise

    @contextmanager
    def _using(self, action: str, name: str) -> Iterator[tuple[str, str, str]]:
        try:
            yield self._namespace, self._bucket, self._prefix + name
        except (ServiceError, ClientError, HTTPError, OSError) as error:
            cause = f"{error.status} {error.code}" if isinstance(error, ServiceError) else error
            raise StorageError(
                f"cannot {action} {self.location(name)}: {cause}",
                "Check the address, the credentials and their policy, then try again",
            ) from None


def _is_absent(error: Any) -> bool:
    """A missing bucket, or one that we may not see, is a 404 too."""
    return bool(error.status == HTTPStatus.NOT_FOUND and error.code != "BucketNotFound")
