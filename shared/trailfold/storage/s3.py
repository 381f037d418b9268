"""Amazon S3."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial

from botocore.exceptions import ClientError

from trailfold.cloud.aws_clients import AWS_ERRORS, client
from trailfold.errors import ReplacedError
from trailfold.storage.base import PAGE_ENTRIES, PIECE_BYTES, Entry, Piece, Versioned, error_for

# NoSuchKey answers an If-Match on an object that has gone.
_LOST_RACE = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}

_client = partial(client, "s3")


class S3Storage:
    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket = bucket
        self._prefix = prefix

    def location(self, name: str) -> str:
        return f"s3://{self._bucket}/{self._prefix}{name}"

    def stream(self, name: str, start: int = 0, etag: str | None = None) -> Generator[Piece]:
        wanted = {"Range": start and f"bytes={start}-", "IfMatch": etag and f'"{etag}"'}
        with self._using("read", name) as target:
            reply = _client().get_object(**target, **{k: v for k, v in wanted.items() if v})
            with closing(reply["Body"]) as body:
                for data in body.iter_chunks(PIECE_BYTES):
                    # Events give an etag without its quotes.
                    yield Piece(data, start + reply["ContentLength"], reply["ETag"].strip('"'))

    def read(self, name: str) -> Versioned | None:
        with self._using("read", name) as target:
            try:
                reply = _client().get_object(**target)
            except _client().exceptions.NoSuchKey:
                return None
            return Versioned(reply["Body"].read(), reply["ETag"])

    def write(self, name: str, data: bytes) -> None:
        with self._using("write", name) as target:
            _client().put_object(**target, Body=data)

    def write_if(self, name: str, data: bytes, etag: str | None) -> bool:
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._using("write", name) as target:
            try:
                _client().put_object(**target, Body=data, **condition)
            except ClientError as error:
                if _code(error) in _LOST_RACE:
                    return False
                raise
            return True

    def entries(self, prefix: str, after: str = "", page: int = PAGE_ENTRIES) -> Iterator[Entry]:
        with self._using("list", prefix) as target:
            query = {"Bucket": self._bucket, "Prefix": target["Key"], "MaxKeys": page}
            query |= {"StartAfter": self._prefix + after} if after else {}
            while True:
                reply = _client().list_objects_v2(**query)
                for item in reply.get("Contents", ()):
                    name, etag = item["Key"].removeprefix(self._prefix), item["ETag"].strip('"')
                    yield Entry(name, item["Size"], etag, item["LastModified"].timestamp())
                if not reply["IsTruncated"]:
                    return
                query["ContinuationToken"] = reply["NextContinuationToken"]

    def delete(self, name: str) -> None:
        with self._using("delete", name) as target:
            _client().delete_object(**target)

    @contextmanager
    def _using(self, action: str, name: str) -> Iterator[dict[str, str]]:
        try:
            yield {"Bucket": self._bucket, "Key": self._prefix + name}
        except AWS_ERRORS as error:
            if isinstance(error, ClientError) and _code(error) == "PreconditionFailed":
                raise ReplacedError(self.location(name)) from None
            reply = error.response["ResponseMetadata"] if isinstance(error, ClientError) else {}
            raise error_for(reply.get("HTTPStatusCode"))(
                f"cannot {action} {self.location(name)}: {error}",
                "Check the address, the credentials and their rights, then try again",
            ) from None


def _code(error: ClientError) -> str:
    return str(error.response["Error"]["Code"])
