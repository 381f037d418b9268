"""Carries one request to one of the cluster's nodes, and knows which of them answer."""

import logging
import ssl
import time
from base64 import b64encode
from itertools import count
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.exceptions import (
    ConnectTimeoutError,
    HTTPError,
    InsecureRequestWarning,
    ProxyError,
    SSLError,
)

from trailfold.config.search import SearchSettings
from trailfold.config.secrets import reveal
from trailfold.errors import OutageError, SettingsError, needing_extra
from trailfold.search.tls import tls_context

logger = logging.getLogger("trailfold")

_REST_SECONDS = 30
_GATEWAY_FAULTS = (502, 503, 504)
_PERHAPS_PASSED_ON = (502, 504)


class NoAnswerError(Exception):
    """The request may or may not have arrived."""


class NotSentError(NoAnswerError):
    """There was no connection."""


class Reply(NamedTuple):
    status: int
    body: bytes


class _Node:
    def __init__(self, url: str, setting: str, username: str | None, password: str | None) -> None:
        self.address, login = _split_login(url, setting)
        """Without the credentials, for requests and messages."""
        if username is not None or password is not None:
            login = (
                login[0] if username is None and login else reveal(username or ""),
                login[1] if password is None and login else reveal(password or ""),
            )
            if not login[0]:
                raise SettingsError(f"{setting} has a password and no user", "Set its `username`")
        self.authorization = login and f"Basic {b64encode(':'.join(login).encode()).decode()}"
        self.failed_at: float | None = None


class Nodes:
    """Requests take turns among the nodes. One that fails rests, as long as another answers."""

    def __init__(self, settings: SearchSettings) -> None:
        self._nodes = [
            _Node(url, "the OpenSearch address", settings.username, settings.password)
            for url in listed_urls(settings)
        ]
        self.address = ", ".join(node.address for node in self._nodes)
        self._turns = count()
        self.lost_creates = 0
        """Requests that got no answer, and may yet create a document after its delete. Any other
        late write only conflicts."""
        self._pool = _open_pool(settings, uses_tls="https://" in self.address)
        self._signer = None
        if settings.sigv4.region:
            if any(node.authorization for node in self._nodes):
                raise SettingsError("OpenSearch has both a password and sigv4", "Remove one")
            with needing_extra("aws"):
                from trailfold.search.sigv4 import Signer
            self._signer = Signer(settings.sigv4.region)

    def send(self, method: str, path: str, body: bytes) -> Reply:
        """Tries each node at most once. The request must be safe to repeat."""
        *others, last = self._in_order()
        for node in others:
            try:
                if (reply := self._try(node, method, path, body)).status not in _GATEWAY_FAULTS:
                    return reply
            except (NoAnswerError, OutageError) as error:
                logger.warning("%s is left out for a while: %s", node.address, error)
        return self._try(last, method, path, body)

    def _try(self, node: _Node, method: str, path: str, body: bytes) -> Reply:
        is_lost = False
        try:
            reply = self._send_to(node, method, path, body)
            is_lost = reply.status in _PERHAPS_PASSED_ON
            return reply
        except NoAnswerError as error:
            is_lost = not isinstance(error, NotSentError)
            raise
        finally:
            if is_lost and b'{"create":' in body:
                self.lost_creates += 1

    def _in_order(self) -> list[_Node]:
        turn, rested = next(self._turns) % len(self._nodes), time.monotonic() - _REST_SECONDS
        nodes = self._nodes[turn:] + self._nodes[:turn]
        return sorted(nodes, key=lambda node: max(node.failed_at or rested, rested))

    def _send_to(self, node: _Node, method: str, path: str, body: bytes) -> Reply:
        url = node.address + path
        headers = {"Content-Type": "application/json"}
        if node.authorization:
            headers["Authorization"] = node.authorization
        if self._signer:
            headers = self._signer.signed(method, url, headers, body)
        try:
            response = self._pool.urlopen(
                method, url, body=body or None, headers=headers, redirect=False
            )
        except HTTPError as error:
            node.failed_at = time.monotonic()
            raise _explained(error, node.address) from None
        node.failed_at = time.monotonic() if response.status in _GATEWAY_FAULTS else None
        return Reply(response.status, response.data)


def listed_urls(settings: SearchSettings) -> list[str]:
    """They may hold passwords."""
    listed = [settings.url] if isinstance(settings.url, str) else settings.url or []
    return [url for urls in listed for url in _split_list(reveal(urls))]


def _open_pool(settings: SearchSettings, *, uses_tls: bool) -> urllib3.PoolManager:
    given = settings.proxy
    proxy = given.url and _Node(reveal(given.url), "the proxy", given.username, given.password)
    is_tls_proxy = proxy and proxy.address.startswith("https://")
    if settings.tls.accept_invalid_certificate:
        urllib3.disable_warnings(InsecureRequestWarning)
    options = {
        "num_pools": 64,
        "maxsize": settings.connections + 1,
        "retries": False,
        "timeout": urllib3.Timeout(
            connect=settings.connect_timeout_seconds, read=settings.timeout_seconds
        ),
        "ssl_context": tls_context(settings.tls) if uses_tls or is_tls_proxy else None,
        "cert_reqs": ssl.CERT_NONE if settings.tls.accept_invalid_certificate else None,
    }
    if not proxy:
        return urllib3.PoolManager(**options)  # type: ignore[arg-type]
    return urllib3.ProxyManager(
        proxy.address,
        proxy_headers={"Proxy-Authorization": proxy.authorization} if proxy.authorization else None,
        proxy_ssl_context=options["ssl_context"] if is_tls_proxy else None,  # type: ignore[arg-type]
        **options,  # type: ignore[arg-type]
    )


def _explained(error: HTTPError, address: str) -> Exception:
    cause = error.original_error if isinstance(error, ProxyError) else error
    if isinstance(error, ProxyError) and ("407" in str(cause) or "403" in str(cause)):
        return proxy_refusal(address)
    # A connection that is dropped halfway shows as a TLS error too, and that can pass.
    if isinstance(cause, SSLError) and not isinstance(cause.args[0], ssl.SSLEOFError):
        return OutageError(
            f"no TLS connection to {'the proxy' if cause is not error else address}: {cause}",
            "Check the scheme. Name the certificate's authority in opensearch.tls.trust_store, "
            "and a client certificate in opensearch.tls.key_store",
        )
    where = " from the proxy" if cause is not error else ""
    kind = NotSentError if isinstance(cause, ConnectTimeoutError) else NoAnswerError
    return kind(f"no answer{where} ({type(cause).__name__})")


def proxy_refusal(address: str) -> OutageError:
    return OutageError(
        f"the proxy refuses to connect to {address}",
        "Check `username` and `password` under [opensearch.proxy]",
    )


def _split_list(urls: str) -> list[str]:
    """A password can hold a comma too."""
    first, *rest = urls.replace(", http", ",http").split(",http")
    return [first.strip(), *(f"http{url.strip()}" for url in rest)]


def _split_login(url: str, setting: str) -> tuple[str, tuple[str, str] | None]:
    try:
        parts = urlsplit(url)
        complete = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        # A password with a slash in it would otherwise be taken for a path, and be printed.
        if complete and "@" not in parts.path and not (parts.query or parts.fragment):
            host = parts.netloc.rpartition("@")[2]
            address = urllib3.util.parse_url(f"{parts.scheme}://{host}{parts.path}").url
            login = unquote(parts.username or ""), unquote(parts.password or "")
            return address.rstrip("/"), login if parts.username else None
    except ValueError:
        pass
    raise SettingsError(
        f"{setting} is not a URL",
        "Write it as http[s]://[USER:PASSWORD@]HOST:PORT, with the password percent-encoded",
    )
