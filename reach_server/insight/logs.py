"""The server's log: a line of text for a person, or of JSON for a collector."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from reach_server.settings.insight import TelemetrySettings

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def configure_logging(settings: TelemetrySettings) -> None:
    """For a process that is the server. Whatever a call passes as `extra` becomes a field."""
    as_json = settings.log_format == "json" if settings.log_format else not sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    # Below a warning, HTTP libraries log URLs and headers, which may hold credentials.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("reach_server").setLevel(level)
    logging.captureWarnings(True)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line | _fields(record) | line, ensure_ascii=False, default=str)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record) + "".join(f" {name}={value!r}" for name, value in _fields(record).items())
        # A caller's text must not start a line of its own or steer the terminal.
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
