"""Trust and key stores as PEM, PKCS12 or JKS. As in Java, the content says which."""

import re
from io import BytesIO
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from trailfold.errors import SettingsError
from trailfold.search.jks import JKS_MAGIC, read_jks

_JCEKS_MAGIC = b"\xce\xce\xce\xce"


class Store(NamedTuple):
    key: Any
    certificates: list[x509.Certificate]
    """The key's own comes first."""

    def certificates_pem(self) -> bytes:
        return b"".join(c.public_bytes(serialization.Encoding.PEM) for c in self.certificates)

    def key_pem(self, password: bytes) -> bytes:
        pem: bytes = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        return pem


def read_store(
    setting: str,
    data: bytes,
    password: str | None,
    key_password: str | None = None,
    *,
    wants_key: bool,
) -> Store:
    name = f"opensearch.tls.{setting}"
    if data.startswith(_JCEKS_MAGIC):
        raise SettingsError(f"{name} is a JCEKS store", "Convert it to PKCS12 with keytool")
    try:
        store = _read(data, password, (key_password or password or "") if wants_key else None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise SettingsError(
            f"{name} does not open: a password is wrong, or it is not PEM, PKCS12 or JKS",
            f"Check it and `{setting}_password`" + (" and `key_password`" if wants_key else ""),
        ) from None
    if not store.certificates or (wants_key and store.key is None):
        raise SettingsError(
            f"{name} holds no {'private key with its ' if wants_key else ''}certificate",
            "Give a store that does",
        )
    return store


def _read(data: bytes, password: str | None, key_password: str | None) -> Store:
    """With no `key_password`, no key is wanted."""
    if data.startswith(JKS_MAGIC):
        key, chain = read_jks(BytesIO(data), password, key_password)
        return Store(
            key and serialization.load_der_private_key(key, None),
            list(map(x509.load_der_x509_certificate, chain)),
        )
    if b"-----BEGIN" in data:
        has_key = b"PRIVATE KEY-----" in data
        lock = (key_password or "").encode() if re.search(b"[ ,]ENCRYPTED", data) else None
        return Store(
            serialization.load_pem_private_key(data, lock) if has_key else None,
            x509.load_pem_x509_certificates(data) if b"CERTIFICATE-----" in data else [],
        )
    if data.startswith(b"\x30") and b"\x02\x01\x03" not in data[:10]:
        return Store(None, [x509.load_der_x509_certificate(data)])
    secret = password or key_password
    own_key, own, others = pkcs12.load_key_and_certificates(
        data, secret.encode() if secret else None
    )
    return Store(own_key, [own, *others] if own else others)
