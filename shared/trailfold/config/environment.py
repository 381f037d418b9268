"""Overrides from the environment: TRAILFOLD_ and a setting's path, in capitals."""

import os
import tomllib
from typing import Any

from msgspec import inspect

from trailfold.config.schema import branches, closest, leaves
from trailfold.errors import SettingsError

PREFIX = "TRAILFOLD_"
CONFIG = f"{PREFIX}CONFIG"
CONFIG_TEXT = f"{PREFIX}CONFIG_TEXT"
_NO_SETTINGS = (
    "CONFIG",
    "CONFIG_TEXT",
    "ROLE",
    *(f"OCI_{service}ENDPOINT" for service in ("", "VAULT_", "FUNCTIONS_", "MONITORING_")),
)

# Others use the prefix too: a user for a secret, Kubernetes for a service's address.
_SURELY_MISSPELT = 0.85


def environment_overrides(settings_text: str) -> dict[str, Any]:
    """A variable that `settings_text` refers to is the user's own."""
    settings = {"_".join(path).upper(): (path, kind) for path, kind in leaves()}
    known = [*settings, *_NO_SETTINGS]
    given = {name: text for name, text in os.environ.items() if name.startswith(PREFIX) and text}
    written = " ".join([settings_text, *given.values()])
    overrides: dict[str, Any] = {}
    for variable, text in given.items():
        name = variable.removeprefix(PREFIX)
        if name in settings:
            path, kind = settings[name]
            section = overrides
            for key in path[:-1]:
                section = section.setdefault(key, {})
            section[path[-1]] = _value(variable, text, kind)
            continue
        is_known = name in known or f"${{env:{variable}" in written
        if not is_known and (meant := closest(name, known, _SURELY_MISSPELT)):
            raise SettingsError(
                f"{variable} is no setting", f"Write {PREFIX}{meant}, if that is what you meant"
            )
    return overrides


def _value(variable: str, text: str, kind: inspect.Type) -> object:
    kinds = tuple(map(type, branches(kind)))
    is_list = inspect.ListType in kinds or inspect.VarTupleType in kinds
    if not (is_list and text.lstrip().startswith("[")):
        if inspect.StrType in kinds or inspect.LiteralType in kinds:
            return text
        if is_list:
            return [item.strip() for item in text.split(",")]
    try:
        return tomllib.loads(f"value = {text.lower() if inspect.BoolType in kinds else text}")[
            "value"
        ]
    except (tomllib.TOMLDecodeError, RecursionError):
        raise SettingsError(
            f"{variable} is not a TOML value",
            'Write a number, true or false, a ["list"] or a { "S.T" = { key = ["ID"] } }',
        ) from None
