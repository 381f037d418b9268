"""The functions' log: one JSON object a line."""

import json
import logging
import sys
from collections.abc import Mapping
from datetime import UTC, datetime

logger = logging.getLogger("trailfold")


class _JsonLines(logging.Handler):
    call_id = ""

    def emit(self, record: logging.LogRecord) -> None:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "message": record.getMessage(),
            "call": self.call_id,
            **getattr(record, "fields", {}),
        }
        sys.stdout.write(json.dumps(line) + "\n")
        sys.stdout.flush()


_handler = _JsonLines()


def start_log(call_id: str) -> None:
    _handler.call_id = call_id
    root = logging.getLogger()
    root.handlers = [_handler]
    logger.setLevel(logging.INFO)
    # fdk turns on every library's debugging, which has each request's address in it.
    root.setLevel(logging.WARNING)


def log(message: str, fields: Mapping[str, object], level: int = logging.INFO) -> None:
    logger.log(level, "%s", message, extra={"fields": fields})
