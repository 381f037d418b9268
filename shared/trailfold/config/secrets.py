"""Secrets by reference: `${env:NAME}`, `${file:PATH}`, `${aws:SECRET_ID}` and `${oci:OCID}`.

`#field` after the name picks one field of a secret that is a JSON object.
"""

import binascii
import json
import os
import re
from base64 import b64decode
from pathlib import Path

from trailfold.errors import SettingsError, StorageError, needing_extra
from trailfold.storage.locations import open_storage

MAX_SETTINGS_BYTES = 4 * 1024 * 1024

_REFERENCE = re.compile(r"\$\{(\w+):([^#]+)(?:#(.+))?\}")
# PEM, or how PKCS12 and JKS start in base64.
_STORE_CONTENT = re.compile(r"-----BEGIN|\A(MI[IA]|/u3\+7Q)[\w+/=\s]{100,}\Z")
_NEARLY_A_REFERENCE = re.compile(r"\A\$\{\??\w+\}\Z|\$\{(env|file|aws|oci):")


def is_reference(value: str) -> bool:
    return _REFERENCE.fullmatch(value) is not None


def is_inline(value: str) -> bool:
    """Whether a setting that can name a file gives the content instead."""
    return is_reference(value) or _STORE_CONTENT.search(value) is not None


def reveal(value: str) -> str:
    if not is_reference(value):
        if _NEARLY_A_REFERENCE.search(value):
            raise SettingsError(
                "a setting has ${...} in it, and is not a reference",
                "Write ${env:NAME} as the whole value. A password has a setting of its own",
            )
        return value
    try:
        # An editor or `echo` ends a secret with a line break that is no part of it.
        return _follow(value).decode().rstrip("\r\n")
    except UnicodeDecodeError:
        raise SettingsError(f"{value} is not UTF-8 text", "Store the secret as text") from None


def reveal_file(value: str) -> bytes:
    """The content of a file or a bucket object, or of a secret that holds it, maybe as base64."""
    if not is_inline(value):
        return read_place(value)
    data = _follow(value) if is_reference(value) else value.encode()
    try:
        return b64decode(b"".join(data.split()), validate=True)
    except binascii.Error:
        return data


def at_home(path: str) -> Path:
    """Unlike Path's own, this leaves the `~user` of another machine as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_place(place: str) -> bytes:
    """A small file or bucket object."""
    parent, _, name = place.rpartition("/")
    storage = open_storage(parent if "://" in place else str(at_home(place).parent))
    data = b""
    try:
        for piece in storage.stream(name):
            data += piece.data
            if len(data) > MAX_SETTINGS_BYTES:
                raise SettingsError(
                    f"{place} is larger than {MAX_SETTINGS_BYTES >> 20} MiB", "Check the path"
                )
    except StorageError as error:
        raise SettingsError(error.cause, error.remedy) from None
    return data


def _follow(reference: str) -> bytes:
    kind, name, field = _REFERENCE.findall(reference)[0]
    data = _fetch(kind, name)
    if not field:
        return data
    try:
        return str(json.loads(data)[field]).encode()
    except (ValueError, KeyError, TypeError):
        raise SettingsError(
            f"the secret {name} is not a JSON object with the field {field}",
            "Correct the reference",
        ) from None


def _fetch(kind: str, name: str) -> bytes:
    if kind == "env":
        if name not in os.environ:
            raise SettingsError(f"{name} is not in the environment", "Set it to the secret")
        return os.fsencode(os.environ[name])
    if kind == "file":
        return read_place(name)
    if kind == "aws":
        with needing_extra("aws"):
            from trailfold.cloud.secrets_manager import read_secret
        return read_secret(name)
    if kind == "oci":
        with needing_extra("oci"):
            from trailfold.cloud.vault import read_vault_secret
        return read_vault_secret(name)
    raise SettingsError(
        f"${{{kind}:...}} is no kind of reference", "Write ${env:, ${file:, ${aws: or ${oci:"
    )
