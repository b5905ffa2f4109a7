"""Log lines on standard error: plain for people, or JSON for a collector."""

import json
import logging
from datetime import UTC, datetime

from linescan.export.printable import printable

_handler = logging.StreamHandler()


def start_logging(*, as_json: bool = False) -> None:
    _handler.setFormatter(_Json() if as_json else _Plain())
    logging.root.addHandler(_handler)
    logging.getLogger("linescan").setLevel(logging.INFO)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return level + "\n".join(map(printable, super().format(record).split("\n")))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "thread": record.threadName,
            "message": super().format(record),
        }
        return json.dumps(fields)
