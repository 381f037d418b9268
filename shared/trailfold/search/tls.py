"""A TLS context from the stores that a site already has."""

import ssl
from secrets import token_bytes
from tempfile import NamedTemporaryFile

from trailfold.config.secrets import reveal, reveal_file
from trailfold.config.targets import TlsSettings
from trailfold.errors import SettingsError


def tls_context(settings: TlsSettings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if settings.accept_invalid_certificate:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif settings.trust_store:
        _trust(context, settings.trust_store, settings.trust_store_password)
    else:
        context.load_default_certs()
    if settings.key_store:
        _present(context, settings.key_store, settings.key_store_password, settings.key_password)
    return context


def _trust(context: ssl.SSLContext, place: str, password: str | None) -> None:
    from trailfold.search.key_stores import read_store

    store = read_store("trust_store", reveal_file(place), _revealed(password), wants_key=False)
    # As Java does, trust whatever the store holds, even if it is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=store.certificates_pem().decode())


def _present(
    context: ssl.SSLContext, place: str, password: str | None, key_password: str | None
) -> None:
    from trailfold.search.key_stores import read_store

    store = read_store(
        "key_store",
        reveal_file(place),
        _revealed(password),
        _revealed(key_password),
        wants_key=True,
    )
    # The ssl module takes a key only from a file. This one is useless without `seal`.
    seal = token_bytes(32).hex().encode()
    with NamedTemporaryFile() as file:
        file.write(store.key_pem(seal) + store.certificates_pem())
        file.flush()
        try:
            context.load_cert_chain(file.name, password=seal)
        except ssl.SSLError as error:
            raise SettingsError(
                f"opensearch.tls.key_store cannot be used ({error.reason})",
                "Give a private key of today's strength, with its own certificate first",
            ) from None


def _revealed(secret: str | None) -> str | None:
    return None if secret is None else reveal(secret)
