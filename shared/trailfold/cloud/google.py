"""Google's JSON APIs, as a service account. Its client libraries would double the layer's size."""

import json
from http import HTTPStatus
from threading import Lock
from typing import Any
from urllib.parse import urlencode

import urllib3
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.urllib3 import Request
from google.oauth2.service_account import Credentials

from trailfold.config.secrets import is_reference, read_place, reveal
from trailfold.errors import SettingsError

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
# Each of our calls is safe to repeat: a job has a fixed id, and an object a fixed content.
_RETRIES = urllib3.Retry(
    4,
    redirect=False,
    allowed_methods=None,
    status_forcelist=(429, 500, 502, 503, 504),
    backoff_factor=0.25,
    raise_on_status=False,
    respect_retry_after_header=False,
)
_TIMEOUT = urllib3.Timeout(connect=10, read=60)
_CONNECTIONS = 16


class GoogleError(Exception):
    def __init__(self, status: int | None, message: str) -> None:
        """With no status, there was no answer."""
        super().__init__(f"{status} {message}" if status else message)
        self.status = status


class GoogleApi:
    def __init__(self, key: str | None, url: str) -> None:
        self._url = url.rstrip("/")
        self._http = urllib3.PoolManager(retries=_RETRIES, timeout=_TIMEOUT, maxsize=_CONNECTIONS)
        self._credentials = _credentials(key)
        self._refreshing = Lock()
        self.project: str | None = self._credentials.project_id

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        is_media = isinstance(body, bytes)
        given = urlencode({name: value for name, value in query.items() if value})
        try:
            headers = {"Authorization": f"Bearer {self._token()}"}
            reply = self._http.request(
                method,
                f"{self._url}{path}{given and '?'}{given}",
                headers=headers
                | ({"Content-Type": "application/octet-stream"} if is_media else {}),
                body=body if isinstance(body, bytes) else None,
                json=None if is_media else body,
            )
        except (urllib3.exceptions.HTTPError, TransportError) as error:
            raise GoogleError(None, str(error)) from None
        except GoogleAuthError as error:
            raise GoogleError(HTTPStatus.UNAUTHORIZED, str(error.args[0])) from None
        if reply.status == HTTPStatus.NO_CONTENT:
            return None
        try:
            answer = reply.json()
            if reply.status < HTTPStatus.MULTIPLE_CHOICES:
                return answer
            raise GoogleError(reply.status, answer["error"]["message"])
        except (ValueError, KeyError, TypeError):
            raise GoogleError(reply.status, "and not an answer of Google's API") from None

    def _token(self) -> str:
        with self._refreshing:
            if not self._credentials.valid:
                self._credentials.refresh(Request(self._http))  # type: ignore[no-untyped-call]
            return str(self._credentials.token)


def _credentials(key: str | None) -> Any:
    remedy = "Set warehouse.bigquery.credentials to a service account's JSON key"
    if not key:
        raise SettingsError("there is no key for Google Cloud", remedy)
    if not (is_reference(key) or "{" in key or key.endswith(".json")):
        # It may be the key in some encoding, which an error about a file would print.
        raise SettingsError("the key for Google Cloud is no reference and no .json file", remedy)
    text = read_place(key) if key.endswith(".json") else reveal(key)
    try:
        return Credentials.from_service_account_info(json.loads(text), scopes=_SCOPES)  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, AttributeError):
        raise SettingsError("the key for Google Cloud is not a service account's", remedy) from None
