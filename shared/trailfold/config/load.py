"""Settings from a TOML file and the environment."""

import os
import tomllib
from pathlib import Path

import msgspec

from trailfold.config.settings import Settings
from trailfold.errors import SettingsError


def load_settings(config: str | None = None) -> Settings:
    """Read `config`, or the file in TRAILFOLD_CONFIG, and let the environment override it."""
    config = config or os.environ.get("TRAILFOLD_CONFIG")
    settings = _read_file(Path(config)) if config else Settings()
    override_places(
        settings,
        state=os.environ.get("TRAILFOLD_STATE"),
        opensearch=os.environ.get("TRAILFOLD_OPENSEARCH_URL"),
        warehouse=os.environ.get("TRAILFOLD_WAREHOUSE_PATH"),
    )
    return settings


def override_places(
    settings: Settings, *, state: str | None, opensearch: str | None, warehouse: str | None
) -> None:
    settings.state = state or settings.state
    settings.opensearch.url = opensearch or settings.opensearch.url
    settings.warehouse.path = warehouse or settings.warehouse.path


def _read_file(path: Path) -> Settings:
    try:
        settings = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Settings)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}", "Check the path") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: not UTF-8 text", "Save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SettingsError(
            f"{path}: {error}",
            'See docs/settings.md, and quote a table\'s name, as in [tables."SCHEMA.TABLE"]',
        ) from None
    settings.state = settings.state and _beside(path, settings.state)
    settings.warehouse.path = settings.warehouse.path and _beside(path, settings.warehouse.path)
    for source in settings.sources:
        source.prefix = _beside(path, source.prefix)
    return settings


def _beside(config: Path, place: str) -> str:
    """A folder in a file means the same wherever the command is run from."""
    if "://" in place:
        return place
    return str(config.parent / Path(place).expanduser())
