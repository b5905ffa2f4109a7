"""Send lines to a daemon, as a camera's grabber would."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, Unpack

import zmq
from numpy.typing import NDArray

from linescan.acquire.transport.connection import SILENT_SECONDS, Connection
from linescan.acquire.transport.keys import read_peer_key
from linescan.acquire.transport.receiver import check_frame_size
from linescan.acquire.wire.framing import Framing, Keys
from linescan.acquire.wire.messages import Part
from linescan.core.errors import LinkError

QUEUED_MESSAGES = 16
LOOK_SECONDS = 0.1  # Between looks at the link, while waiting for room.


class Sender:
    """Numbers the lines of one stream and sends them. Use it from one thread at a time.

    When the daemon is away or behind, `send` waits up to `timeout` seconds. Then it raises
    `LinkError` or, with `drop`, gives the frame up, and the daemon reports those lines as lost.
    `key` is a file made by `linescan keys`.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        stream: str | None = None,
        timeout: float = 10,
        drop: bool = False,
        key: str | Path | None = None,
    ) -> None:
        self.endpoint, self._timeout, self._drop = endpoint, timeout, drop
        self.dropped_lines = 0
        self._framing = Framing(stream)
        peer_key = read_peer_key(Path(key)) if key is not None else None
        self._has_key = peer_key is not None
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = self._context.socket(zmq.PUSH)
        self._socket.setsockopt(zmq.SNDHWM, QUEUED_MESSAGES)
        # Keepalive does not watch a link on which something waits to be acknowledged.
        self._socket.setsockopt(zmq.TCP_MAXRT, round(1000 * max(timeout, SILENT_SECONDS)))
        try:
            if peer_key:
                peer_key.present_on(self._socket)
            self._connection = Connection(self._socket, "connect", endpoint)
        except BaseException:
            self._context.destroy(linger=0)
            raise

    @property
    def stream(self) -> str:
        return self._framing.stream

    @property
    def line(self) -> int:
        """The number of the next line."""
        return self._framing.line

    def send(self, pixels: NDArray[Any], **keys: Unpack[Keys]) -> None:
        """Send [lines, width] or [lines, width, channels]. The array may be reused at once."""
        parts = self._framing.frame(pixels, **keys)
        check_frame_size(parts)
        if not self._hand_over(parts):
            self.dropped_lines += keys.get("valid_lines") or (keys.get("shape") or pixels.shape)[0]

    def skip(self, lines: int) -> None:
        """Count lines that the camera took and the grabber lost."""
        self._framing.skip(lines)

    def heartbeat(self, moving: bool | None = None) -> None:
        self._hand_over(self._framing.control("heartbeat", moving))

    def end(self, *, complete: bool = True) -> None:
        """Finish the piece, so that all its events are emitted. Only a complete one can pass."""
        self._hand_over(self._framing.control("end", complete=complete))

    def forward(self, parts: Sequence[Part]) -> None:
        """Send a message that is already numbered."""
        self._hand_over(parts)

    def restart(self, stream: str | None = None) -> None:
        """Begin a new stream, at line 0."""
        self._framing.restart(stream)

    def close(self) -> None:
        """Wait until all is sent. Call `end` first, unless the piece is to go on."""
        if self._context.closed:
            return
        started = time.monotonic()
        self._close(self._timeout)
        is_late = time.monotonic() - started >= 0.98 * self._timeout > 0
        if not self._drop and (is_late or self._is_refused):
            raise self._not_taken()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """End the piece and close. After an error the piece is left open: it may be cut short."""
        try:
            if error_type is None and not self._context.closed:
                self.end()
                self.close()
        finally:
            self._close(0 if error_type is LinkError else 1)

    def _close(self, linger_seconds: float) -> None:
        self._connection.close(linger_seconds)
        self._context.destroy(linger=0)

    def _hand_over(self, parts: Sequence[Part]) -> bool:
        if self._has_room(self._timeout):
            try:
                # It copies, since the caller owns the pixels.
                self._socket.send_multipart(parts, zmq.NOBLOCK)
            except zmq.Again:
                pass
            else:
                self._connection.moved()
                return True
        if not self._drop:
            raise self._not_taken()
        return False

    def _has_room(self, patience: float) -> bool:
        connection, deadline = self._connection, time.monotonic() + patience
        while True:
            connection.news()
            if connection.is_abandoned:
                connection.reconnect()
            left = max(deadline - time.monotonic(), 0)
            wait = min(left, LOOK_SECONDS)
            if self._is_refused:  # ZeroMQ would take the message, and then throw it away.
                time.sleep(wait)
            elif self._socket.poll(math.ceil(1000 * wait), zmq.POLLOUT):
                return True
            if not left:
                if connection.is_silent:  # For the next message.
                    connection.reconnect()
                return False

    @property
    def _is_refused(self) -> bool:
        return self._connection.failed_handshake in ("denied", "mismatched")

    @property
    def _key_hint(self) -> str | None:
        if self._connection.failed_handshake is None:
            return None
        if self._connection.failed_handshake == "denied":
            return "it admits only the keys in its folder `keys` and the addresses in `allow`"
        if self._has_key:
            return "was this key made in the folder that its setting `keys` names?"
        return "if its settings name `keys`, give this sender its key (--key FILE)"

    def _not_taken(self) -> LinkError:
        if hint := self._key_hint:
            doubt = "" if self._is_refused else ", or hangs"
            return LinkError(f"{self.endpoint} refused this sender{doubt}; {hint}")
        return LinkError(
            f"{self.endpoint} took nothing for {self._timeout:g} s; is `linescan run` listening?"
        )
