"""The properties of the OCI Search handler."""

from trailfold.replicat.properties import Properties
from trailfold.replicat.translation import Line

_TLS = ("opensearch", "tls")
_PROXY = ("opensearch", "proxy")
_STORES = {"trustStore": "trust_store", "keyStore": "key_store"}
_STORE_PASSWORDS = {
    "trustStorePassword": "trust_store_password",
    "keyStorePassword": "key_store_password",
    "keyPassword": "key_password",
}
_STORE_TYPES = "trustStoreType|keyStoreType"
_SCHEMES = {"none": "http", "basic": "http", "ssl": "https", "basicssl": "https"}


def read_search_handler(handler: Properties, line: Line) -> None:
    out = handler.out
    auth = handler.take("authType")
    scheme = _SCHEMES.get(auth.value.lower() if auth else "none")
    if auth and not scheme:
        out.refuse(auth.line, "is neither basic nor ssl. Correct it")

    def urls(listed: str) -> list[str]:
        nodes = [node.strip().rstrip("/") for node in listed.split(",") if node.strip()]
        if not nodes or "@" in listed:
            raise ValueError
        return [_url(scheme or "http", node) for node in nodes]

    if not handler.carry("serverAddressList", ("opensearch", "url"), urls):
        out.refuse(line, "names a handler with no ServerAddressList. Add one")
    handler.carry("basicAuthUsername|username", ("opensearch", "username"))
    handler.carry_secret("basicAuthPassword|password", ("opensearch", "password"))
    handler.carry("maxConnectTimeout", ("opensearch", "connect_timeout_seconds"), _seconds)
    handler.carry("maxSocketTimeout", ("opensearch", "timeout_seconds"), _seconds)
    handler.skip("bulkWrite", "writes are always in bulk, and a bad row stops no other")
    if scheme == "https":
        for name, setting in _STORES.items():
            handler.carry(name, (*_TLS, setting))
        for name, setting in _STORE_PASSWORDS.items():
            handler.carry_secret(name, (*_TLS, setting))
        handler.skip(_STORE_TYPES, "a store's content shows its type")
    else:
        handler.skip("|".join([*_STORES, *_STORE_PASSWORDS, _STORE_TYPES]), "authType is not ssl")
    _read_proxy(handler)


def _url(scheme: str, node: str) -> str:
    """An address that asks for TLS keeps it."""
    if node.startswith("https://"):
        return node
    host = node.removeprefix("http://")
    return f"{scheme}://{host if ':' in host else f'{host}:9200'}"


def _read_proxy(handler: Properties) -> None:
    if not (server := handler.take("proxyServer")):
        return
    protocol, port = handler.text("proxyProtocol", "http").lower(), handler.text("proxyPort")
    url = f"{protocol}://{server.value.rpartition('://')[2]}{':' if port else ''}{port}"
    if "@" in url:
        handler.out.put_secret(server.line, (*_PROXY, "url"))
    else:
        handler.out.put(server.line, (*_PROXY, "url"), url)
    handler.carry("proxyUsername", (*_PROXY, "username"))
    handler.carry_secret("proxyPassword", (*_PROXY, "password"))


def _seconds(milliseconds: str) -> float:
    if int(milliseconds) <= 0:
        raise ValueError
    return int(milliseconds) / 1000
