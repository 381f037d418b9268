"""Java's own key store format, for which no maintained library installs without a compiler."""

from hashlib import sha1
from hmac import compare_digest
from io import BytesIO

JKS_MAGIC = b"\xfe\xed\xfe\xed"

_KEY_ENTRY = 1
_DIGEST_BYTES = 20
# A constant of the format, which Java mixes into the store's checksum.
_WHITENER = b"Mighty Aphrodite"


def read_jks(
    file: BytesIO, password: str | None, key_password: str | None
) -> tuple[bytes | None, list[bytes]]:
    """The first key and its chain or, without `key_password`, all certificates. In DER.

    Raises ValueError for damage or a wrong password.
    """
    data = file.getvalue()
    if password is not None:
        _require_digest(_utf16(password) + _WHITENER + data[:-_DIGEST_BYTES], data[-_DIGEST_BYTES:])
    file.seek(len(JKS_MAGIC))
    if _number(file, 4) != 2:
        raise ValueError
    trusted = []
    for _ in range(_number(file, 4)):
        is_key = _number(file, 4) == _KEY_ENTRY
        _alias, _created = _sized(file, 2), _number(file, 8)
        protected = _sized(file, 4) if is_key else None
        chain = [_certificate(file) for _ in range(_number(file, 4) if is_key else 1)]
        if protected and key_password is not None:
            return _unprotect(protected, _utf16(key_password)), chain
        trusted += chain[:1]
    return None, trusted


def _unprotect(info: bytes, password: bytes) -> bytes:
    """From an EncryptedPrivateKeyInfo, whose cipher is a stream of chained SHA-1 digests."""
    fields = BytesIO(_der_value(BytesIO(info)))
    _algorithm, sealed = _der_value(fields), _der_value(fields)
    block, body = sealed[:_DIGEST_BYTES], sealed[_DIGEST_BYTES:-_DIGEST_BYTES]
    stream = b""
    while len(stream) < len(body):
        block = sha1(password + block).digest()
        stream += block
    key = bytes(a ^ b for a, b in zip(body, stream, strict=False))
    _require_digest(password + key, sealed[-_DIGEST_BYTES:])
    return key


def _require_digest(data: bytes, digest: bytes) -> None:
    if not compare_digest(sha1(data).digest(), digest):
        raise ValueError


def _utf16(password: str) -> bytes:
    return password.encode("utf-16-be")


def _certificate(file: BytesIO) -> bytes:
    _kind = _sized(file, 2)
    return _sized(file, 4)


def _der_value(file: BytesIO) -> bytes:
    _tag, length = _number(file, 1), _number(file, 1)
    return _exactly(file, length) if length < 0x80 else _sized(file, min(length & 0x7F, 4))


def _sized(file: BytesIO, length_bytes: int) -> bytes:
    return _exactly(file, _number(file, length_bytes))


def _number(file: BytesIO, size: int) -> int:
    return int.from_bytes(_exactly(file, size))


def _exactly(file: BytesIO, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise ValueError
    return data
