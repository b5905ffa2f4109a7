"""Decide when to score the lines that wait for a full block. Each call is given the time."""

import math

IDLE_SECONDS = 0.1
FLUSH_SECONDS = 0.005  # The longest that lines wait for a full block, once nothing else waits.
BUSY_FLUSH_SECONDS = 1.0  # The same, when messages are waiting all the time.
LULL_SECONDS = 0.001  # This much waiting since the last block shows that there is time to spare.
QUIET_SECONDS = 2.0  # After this long without a frame, a missing channel is not coming.


class FlushTimer:
    def __init__(self) -> None:
        self._unflushed_since = self._quiet_at = math.inf
        self.waited = 0.0  # For messages, since the last block.

    def add_message(self, now: float, *, is_frame: bool) -> None:
        self._unflushed_since = min(self._unflushed_since, now)
        if is_frame or self._quiet_at == math.inf:
            self._quiet_at = now + QUIET_SECONDS

    def timeout(self, now: float) -> float:
        """How long to wait for the next message."""
        return min(max(FLUSH_SECONDS - (now - self._unflushed_since), LULL_SECONDS), IDLE_SECONDS)

    def is_due(self, now: float) -> bool:
        patience = FLUSH_SECONDS if self.waited >= LULL_SECONDS else BUSY_FLUSH_SECONDS
        return now - self._unflushed_since >= patience or self.is_quiet(now)

    def is_quiet(self, now: float) -> bool:
        return now >= self._quiet_at

    def flushed(self, now: float) -> None:
        self._unflushed_since, self.waited = math.inf, 0.0
        if self.is_quiet(now):
            self._quiet_at = math.inf
