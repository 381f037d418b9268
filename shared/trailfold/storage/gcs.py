"""Google Cloud Storage, as far as staging for BigQuery needs it."""

from collections.abc import Iterator
from datetime import datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from trailfold.cloud.google import GoogleApi, GoogleError
from trailfold.storage.base import Entry, error_for


class GcsBucket:
    def __init__(self, api: GoogleApi, address: str) -> None:
        """For `[gs://]BUCKET[/PREFIX]`."""
        self._api = api
        self._bucket, _, path = address.removeprefix("gs://").partition("/")
        self._prefix = path and f"{path.rstrip('/')}/"
        self._objects = f"/storage/v1/b/{quote(self._bucket, safe='')}/o"

    def location(self, name: str) -> str:
        return f"gs://{self._bucket}/{self._prefix}{name}"

    def write(self, name: str, data: bytes) -> None:
        query = {"uploadType": "media", "name": self._prefix + name}
        self._call("write", name, "POST", f"/upload{self._objects}", data, query)

    def entries(self, prefix: str, after: str = "") -> Iterator[Entry]:
        query = {"prefix": self._prefix + prefix, "startOffset": after and self._prefix + after}
        while True:
            page = self._call("list", prefix, "GET", self._objects, None, query)
            for item in page.get("items", ()):
                if (name := item["name"].removeprefix(self._prefix)) != after:
                    modified = datetime.fromisoformat(item["updated"]).timestamp()
                    yield Entry(name, int(item["size"]), item["etag"], modified)
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]

    def delete(self, name: str) -> None:
        """Deleting what is not there is no error."""
        path = f"{self._objects}/{quote(self._prefix + name, safe='')}"
        self._call("delete", name, "DELETE", path, None, {})

    def _call(
        self, action: str, name: str, method: str, path: str, body: object, query: dict[str, str]
    ) -> Any:
        try:
            return self._api.call(method, path, body, **query)
        except GoogleError as error:
            if (method, error.status) == ("DELETE", HTTPStatus.NOT_FOUND):
                return None
            raise error_for(error.status)(
                f"cannot {action} {self.location(name)}: {error}",
                "Check the bucket, the key and its roles, then try again",
            ) from None
