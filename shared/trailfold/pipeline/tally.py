"""Logs how far an apply has come, as often as the settings ask."""

import logging
import time

from trailfold.config.settings import ReportSettings

logger = logging.getLogger("trailfold.report")
logger.setLevel(logging.INFO)


class Tally:
    def __init__(self, settings: ReportSettings) -> None:
        self._every_seconds = settings.every_seconds or float("inf")
        self._every_changes = settings.every_changes or float("inf")
        self._time, self._changes = time.monotonic(), 0

    def note(self, changes: int) -> None:
        now = time.monotonic()
        seconds, more = now - self._time, changes - self._changes
        if seconds >= self._every_seconds or more >= self._every_changes:
            logger.info(f"{changes:,} changes read, {more / max(seconds, 1e-6):,.0f} a second")
            self._time, self._changes = now, changes
