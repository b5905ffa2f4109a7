"""Follow what becomes of a socket's links, and reconnect where ZeroMQ will not.

ZeroMQ's own heartbeats cannot serve to find a dead link: libzmq 4.3.5 aborts the process if a peer
closes while a socket that sends them has a full queue, and ours are often full.
"""

import fcntl
import os
import termios
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Literal

import zmq
from zmq.utils.monitor import recv_monitor_message

from linescan.acquire.transport.sockets import Role, Socket, attach

SILENT_SECONDS = 10.0  # After this long, a link through which nothing moves is taken for dead.
RETRY_SECONDS = 0.5

News = Literal["closed", "denied", "mismatched", "hung_up"]
_FAILED_HANDSHAKES: dict[int, News] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "denied",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "mismatched",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "hung_up",
}
_monitor_numbers = count()


class Connection:
    """Call `news` regularly, from the socket's thread. Its state is for a socket that connects."""

    def __init__(self, socket: Socket, role: Role, endpoint: str) -> None:
        self._socket, self._remote = socket, endpoint if role == "connect" else None
        address = f"inproc://monitor-{next(_monitor_numbers)}"
        socket.monitor(address)
        self._monitor = socket.context.socket(zmq.PAIR)
        self._monitor.rcvhwm = 0  # A full monitor would stop all of the socket's traffic.
        self._monitor.connect(address)
        self.failed_handshake: News | None = None  # Since the last one that succeeded.
        self._is_up = self._is_refusing = self._is_finished = False
        self._dropped_at: float | None = None
        self._moved_at, self._descriptor = time.monotonic(), -1
        self.endpoint = attach(socket, role, endpoint)

    def moved(self) -> None:
        """Call it when a message has got through."""
        self._moved_at = time.monotonic()

    @property
    def is_silent(self) -> bool:
        is_ours = self._is_up and (self._remote or "").startswith("tcp://")
        return is_ours and time.monotonic() - self._moved_at > SILENT_SECONDS

    @property
    def is_abandoned(self) -> bool:
        """ZeroMQ does not try again after a refusal, or after a part that is too large."""
        if self._remote is None or self._dropped_at is None:
            return False
        return time.monotonic() - self._dropped_at > RETRY_SECONDS

    def reconnect(self) -> None:
        """What is still queued for the old link is lost."""
        if self._remote:
            self._socket.linger = 0
            self._socket.disconnect(self._remote)
            self._socket.connect(self._remote)
            self._is_up, self._dropped_at = False, None

    def news(self) -> Counter[News]:
        news: Counter[News] = Counter()
        while self._monitor.poll(0):
            message = recv_monitor_message(self._monitor)
            if item := self._handle(message["event"], message["value"]):
                news[item] += 1
        return news

    def close(self, linger_seconds: float = 0) -> None:
        """Return when the socket is gone, so that its last handshake is known and was guarded."""
        if self._socket.closed:
            return
        deadline = time.monotonic() + linger_seconds
        with self._held_open_until_read(deadline):
            self._socket.close(round(1000 * max(deadline - time.monotonic(), 0)))
            while not self._is_finished and self._monitor.poll(1000 * (linger_seconds + 1)):
                self.news()
        self._monitor.close(0)

    @contextmanager
    def _held_open_until_read(self, deadline: float) -> Iterator[None]:
        """Over ipc://, a reader that is behind throws away the rest when its peer hangs up."""
        held = None
        if (self._remote or "").startswith("ipc://"):
            self.news()
            given_up_at = min(deadline, time.monotonic() + RETRY_SECONDS)
            while not self._is_up and time.monotonic() < given_up_at:
                self._monitor.poll(10)
                self.news()
            with suppress(OSError):
                held = os.dup(self._descriptor) if self._is_up else None
        try:
            yield
            while held is not None and _is_unread(held) and time.monotonic() < deadline:
                time.sleep(0.005)
        finally:
            if held is not None:
                os.close(held)

    def _handle(self, event: int, value: int) -> News | None:
        if event in _FAILED_HANDSHAKES:
            self.failed_handshake, self._is_refusing = _FAILED_HANDSHAKES[event], True
            return self.failed_handshake
        match event:
            case zmq.EVENT_CONNECTED:
                self._descriptor = value
            case zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._is_up, self.failed_handshake = True, None
                self.moved()
            case zmq.EVENT_CONNECT_RETRIED:
                self._dropped_at = None
            case zmq.EVENT_MONITOR_STOPPED:
                self._is_finished = True
            case zmq.EVENT_DISCONNECTED:
                was_refused, self._is_refusing = self._is_refusing, False
                self._is_up, self._dropped_at = False, time.monotonic()
                return None if was_refused else "closed"
        return None


def _is_unread(descriptor: int) -> bool:
    with suppress(OSError):  # Only Linux can say.
        return any(fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4)))
    return False
