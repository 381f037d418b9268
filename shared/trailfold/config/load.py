"""Settings from a TOML document, overridden by the environment and then by options."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from trailfold.config.environment import CONFIG, CONFIG_TEXT, environment_overrides
from trailfold.config.schema import unknown_keys
from trailfold.config.secrets import at_home, is_inline, read_place
from trailfold.config.section import Section
from trailfold.config.settings import Settings
from trailfold.config.source import Source
from trailfold.config.table import TableSettings
from trailfold.config.view import MAX_DEPTH, Child, Lookup, ViewSettings
from trailfold.config.warehouse import ENGINE_SECTIONS, MergeRules
from trailfold.errors import SettingsError

_PLACES = (
    ("state",),
    ("warehouse", "path"),
    ("warehouse", "aidp", "api_key", "private_key"),
    ("opensearch", "tls", "trust_store"),
    ("opensearch", "tls", "key_store"),
)
_NAMED_ENTRIES: dict[str, type[Section]] = {
    "tables": TableSettings,
    "views": ViewSettings,
    "children": Child,
    "lookups": Lookup,
}


def load_settings(config: str | None = None, options: Mapping[str, Any] = {}) -> Settings:
    """`config` is a file or a bucket object. Without it, the environment names or holds one."""
    config = config or os.environ.get(CONFIG)
    if config and os.environ.get(CONFIG_TEXT) and config == os.environ.get(CONFIG):
        raise SettingsError(f"both {CONFIG} and {CONFIG_TEXT} are set", "Unset one of them")
    text = _read_text(config) if config else os.environ.get(CONFIG_TEXT, "")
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
    _require_sane_depth(document.get("views"), origin)
    for key, suggestion in unknown_keys(document):
        raise SettingsError(f"{origin}: `{key}` is no setting", suggestion)
    try:
        # First as it was written, so that a message points at the line that is wrong.
        settings = msgspec.convert(document, Settings)
        if settings.sources or settings.warehouse.remote():
            sources = [
                _with_inherited(source, document, settings)
                for source in document.get("sources", ())
            ]
            warehouse = _with_rules_handed_down(document.get("warehouse", {}))
            whole = {**document, "sources": sources, "warehouse": warehouse}
            settings = msgspec.convert(whole, Settings)
    except msgspec.ValidationError as error:
        cause = _with_names(str(error).replace("`$.", "`"), document)
        page = "views" if "`views" in cause else "settings"
        raise SettingsError(f"{origin}: {cause}", f"See docs/{page}.md") from None
    return settings


def _require_sane_depth(views: object, origin: str) -> None:
    level = [views]
    # A level of a view takes two of TOML's, and so does its mapping.
    for _ in range(2 * MAX_DEPTH + 4):
        level = [inner for outer in level if isinstance(outer, dict) for inner in outer.values()]
    if level:
        raise SettingsError(
            f"{origin}: a view is more than {MAX_DEPTH} levels deep", "Split it into several"
        )


def _with_names(cause: str, section: Mapping[str, Any]) -> str:
    """The validator writes `[...]` for the name of the entry that is at fault."""
    for key in re.findall(rf"[`.]({'|'.join(_NAMED_ENTRIES)})\[\.\.\.\]", cause):
        entries = section[key].items()
        name = next((n for n, entry in entries if _is_faulty(entry, _NAMED_ENTRIES[key])), None)
        if name is None:
            break
        cause, section = cause.replace(f"{key}[...]", f'{key}."{name}"', 1), section[key][name]
    return cause


def _with_inherited(
    source: Mapping[str, Any], document: Mapping[str, Any], settings: Settings
) -> dict[str, Any]:
    inherited = {key: document[key] for key in Source.__struct_fields__ if key in document}
    # A position means nothing in another epoch.
    if source.get("epoch", settings.epoch) != settings.epoch:
        inherited.pop("start_position", None)
    return merged(inherited, source)


def _with_rules_handed_down(warehouse: Mapping[str, Any]) -> dict[str, Any]:
    rules = {key: warehouse[key] for key in MergeRules.__struct_fields__ if key in warehouse}
    return {k: rules | v if k in ENGINE_SECTIONS else v for k, v in warehouse.items()}


def _is_faulty(entry: object, kind: type[Section]) -> bool:
    try:
        msgspec.convert(entry, kind)
    except msgspec.ValidationError:
        return True
    return False


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_tables else value
        # No override brings back a column that was to stay out.
        if key == "drop" and isinstance(value, list) and isinstance(base.get(key), list):
            result[key] = base[key] + value
    return result


def _read_text(config: str) -> str:
    try:
        return read_place(config).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{config}: not UTF-8 text", "Save it as UTF-8") from None


def _anchor_places(document: dict[str, Any], folder: Path) -> bool:
    """A path in a file means the same wherever the command is run from. False if it has none."""
    holders = [(source, "prefix") for source in document.get("sources", ())]
    for view in document.get("views", {}).values():
        view.setdefault("python_path", ".")
        holders.append((view, "python_path"))
    for *sections, key in _PLACES:
        holder = document
        for section in sections:
            holder = holder.get(section, {})
        holders.append((holder, key))
    paths = [(h, key) for h, key in holders if h.get(key) and "://" not in h[key]]
    for holder, key in paths:
        if not is_inline(holder[key]):
            holder[key] = str(folder / at_home(holder[key]))
    return bool(paths)
