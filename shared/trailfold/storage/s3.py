"""Amazon S3."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from trailfold.errors import StorageError
from trailfold.storage.base import PIECE_BYTES, Entry, Piece, Versioned

# NoSuchKey answers an If-Match on an object that has gone.
_LOST_RACE = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}


@cache
def _client() -> Any:
    return boto3.Session().client("s3", config=Config(retries={"mode": "standard"}))


class S3Storage:
    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket = bucket
        self._prefix = prefix

    def location(self, name: str) -> str:
        return f"s3://{self._bucket}/{self._prefix}{name}"

    def stream(self, name: str, start: int = 0, etag: str | None = None) -> Generator[Piece]:
        wanted = {"Range": start and f"bytes={start}-", "IfMatch": etag}
        with self._using("read", name) as target:
            reply = _client().get_object(**target, **{k: v for k, v in wanted.items() if v})
            with closing(reply["Body"]) as body:
                for data in body.iter_chunks(PIECE_BYTES):
                    yield Piece(data, start + reply["ContentLength"], reply["ETag"])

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
                if error.response["Error"]["Code"] in _LOST_RACE:
                    return False
                raise
            return True

    def entries(self, prefix: str) -> Iterator[Entry]:
        with self._using("list", prefix) as target:
            pages = _client().get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=target["Key"]):
                for item in page.get("Contents", ()):
                    yield Entry(item["Key"].removeprefix(self._prefix), item["Size"])

    def delete(self, name: str) -> None:
        with self._using("delete", name) as target:
            _client().delete_object(**target)

    @contextmanager
    def _using(self, action: str, name: str) -> Iterator[dict[str, str]]:
        try:
            yield {"Bucket": self._bucket, "Key": self._prefix + name}
        except (BotoCoreError, ClientError) as error:
            raise StorageError(
                f"cannot {action} {self.location(name)}: {error}",
                "Check the address, the credentials and their rights, then try again",
            ) from None
