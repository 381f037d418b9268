"""The state bucket, where the two jobs keep all that they must remember."""

from trailfold.config.settings import Settings
from trailfold.errors import SettingsError
from trailfold.storage.base import Storage
from trailfold.storage.layout import HISTORY
from trailfold.storage.locations import open_storage
from trailfold.storage.shared_record import object_name


def history_prefix(table: str) -> str:
    return f"{HISTORY}{object_name(table)}/"


def open_state(settings: Settings) -> Storage:
    # A function's own disk does not outlive it, so there can be no default here.
    if not settings.state:
        raise SettingsError(
            "there is no state bucket", "Set TRAILFOLD_STATE, or `state` in the settings file"
        )
    return open_storage(settings.state)
