"""Log a recurring fault at a limited rate."""

import logging
import time
from collections import Counter

QUIET_SECONDS = 10

log = logging.getLogger(__name__)


class Throttle:
    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._quiet_until: dict[str, float] = {}
        self._unlogged: Counter[str] = Counter()

    def warn(self, kind: str, message: str) -> None:
        """`kind` comes from a fixed list, never from the wire."""
        now = time.monotonic()
        if now < self._quiet_until.get(kind, 0):
            self._unlogged[kind] += 1
            return
        self._quiet_until[kind] = now + QUIET_SECONDS
        more = self._unlogged.pop(kind, 0)
        log.warning("%s: %s%s", self._subject, message, f" (and {more} like it)" if more else "")
