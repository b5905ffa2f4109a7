"""The bridge's side of the link to the daemon. A camera cannot wait, so neither can this."""

from collections.abc import Callable, Sequence
from pathlib import Path

from linescan.acquire.transport.sender import Sender
from linescan.acquire.wire.framing import Keys
from linescan.acquire.wire.messages import Part
from linescan.core.frame import Bytes

PATIENCE_SECONDS = 0.5
CLOSING_SECONDS = 2.0

Warn = Callable[[str, str], None]  # Takes the kind of a fault and a message, at any rate.


class Uplink(Sender):
    """Waits briefly for a busy daemon, and not at all for one that missed the last message."""

    def __init__(
        self, endpoint: str, stream: str | None, warn: Warn, key: Path | None = None
    ) -> None:
        super().__init__(endpoint, stream=stream, timeout=CLOSING_SECONDS, drop=True, key=key)
        self.patience = PATIENCE_SECONDS
        self._warn = warn
        self._taken = True
        self._said_at_rest = False

    def send_at(self, line: int, pixels: Bytes, moving: bool, keys: Keys) -> None:
        if moving and self._said_at_rest:
            self.heartbeat_at(line, moving)
            if self._said_at_rest:  # The daemon would excuse a dark or frozen frame as idle.
                return
        self.skip(line - self.line)
        self.send(pixels, **keys)

    def heartbeat_at(self, line: int, moving: bool | None) -> None:
        self.skip(line - self.line)
        self.heartbeat(moving)
        if self._taken:
            self._said_at_rest = moving is False

    def end_at(self, line: int) -> None:
        """The bridge cannot know that the piece ends where it is stopped."""
        self.skip(line - self.line)
        self.patience, self._taken = CLOSING_SECONDS, True
        self.end(complete=False)

    def _hand_over(self, parts: Sequence[Part]) -> bool:
        patience = self.patience if self._taken else 0
        self._taken = self._has_room(patience) and super()._hand_over(parts)
        if not self._taken:
            fault = f"refused this sender ({self._key_hint})" if self._key_hint else None
            fault = fault or "is away or behind"
            self._warn("daemon", f"{self.endpoint} {fault}, so lines are being lost")
        return self._taken
