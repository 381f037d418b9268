"""Settings from a TOML document, overridden by the environment and then by options."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from trailfold.config.environment import CONFIG, CONFIG_TEXT, environment_overrides
from trailfold.config.schema import unknown_keys
from trailfold.config.secrets import is_inline, read_place
from trailfold.config.settings import Settings
from trailfold.config.source import Source
from trailfold.errors import SettingsError

_PLACES = (
    ("state",),
    ("warehouse", "path"),
    ("opensearch", "tls", "trust_store"),
    ("opensearch", "tls", "key_store"),
)


def load_settings(config: str | None = None, options: Mapping[str, Any] = {}) -> Settings:
    """`config` is a file or a bucket object. Without it, the environment names or holds one."""
    config = config or os.environ.get(CONFIG)
    if config and os.environ.get(CONFIG_TEXT) and config == os.environ.get(CONFIG):
        raise SettingsError(f"both {CONFIG} and {CONFIG_TEXT} are set", "Unset one of them")
    text = read_text(config) if config else os.environ.get(CONFIG_TEXT, "")
    origin = config or CONFIG_TEXT
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{origin}: {error}", "Correct the TOML") from None
    settings = validated(document, origin)
    if config and "://" not in config and _anchor_places(document, Path(config).parent):
        settings = validated(document, origin)
    for origin, overrides in (
        ("the TRAILFOLD_ variables", environment_overrides(text)),
        ("the options", options),
    ):
        if overrides:
            document = merged(document, overrides)
            settings = validated(document, origin)
    return settings


def validated(document: Mapping[str, Any], origin: str) -> Settings:
    for key, suggestion in unknown_keys(document):
        raise SettingsError(f"{origin}: `{key}` is no setting", suggestion)
    inherited = {key: document[key] for key in Source.__struct_fields__ if key in document}
    try:
        # First as it was written, so that a message points at the line that is wrong.
        settings = msgspec.convert(document, Settings)
        if settings.sources:
            sources = [merged(inherited, source) for source in document["sources"]]
            settings = msgspec.convert({**document, "sources": sources}, Settings)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`")
        raise SettingsError(f"{origin}: {cause}", "See docs/settings.md") from None
    return settings


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
    return result


def read_text(config: str) -> str:
    try:
        return read_place(config).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{config}: not UTF-8 text", "Save it as UTF-8") from None


def _anchor_places(document: dict[str, Any], folder: Path) -> bool:
    """A path in a file means the same wherever the command is run from. False if it has none."""
    holders = [(source, "prefix") for source in document.get("sources", ())]
    for *sections, key in _PLACES:
        holder = document
        for section in sections:
            holder = holder.get(section, {})
        holders.append((holder, key))
    paths = [(h, key) for h, key in holders if h.get(key) and "://" not in h[key]]
    for holder, key in paths:
        if not is_inline(holder[key]):
            holder[key] = str(folder / Path(holder[key]).expanduser())
    return bool(paths)
