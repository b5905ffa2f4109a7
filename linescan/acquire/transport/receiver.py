"""Receive one camera's messages, from one socket or from one for each channel.

There is no queue here but ZeroMQ's own, which is kept short. While the caller is busy nothing is
read, so a PUSH sender blocks or drops and a PUB sender drops, and line numbers show the loss.
"""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import zmq

from linescan.acquire.transport.access import Gate, Refused, SocketAccess
from linescan.acquire.transport.connection import Connection
from linescan.acquire.transport.sockets import Role
from linescan.acquire.wire.messages import MAX_HEADER_BYTES, Dialect, Part, decode
from linescan.core.errors import FrameError
from linescan.core.frame import Control, Frame

QUEUED_MESSAGES = 4  # Fixed: lowering it on a live link can stall that link for ever.
MAX_FRAME_BYTES = 64 << 20
# ZeroMQ answers a part above this by dropping the link. Up to it, we can name the cause.
MAX_PART_BYTES = 2 * MAX_FRAME_BYTES
REPAIR_SECONDS = 0.1

Pattern = Literal["pull", "sub", "rep"]
_PATTERNS: dict[Pattern, int] = {"pull": zmq.PULL, "sub": zmq.SUB, "rep": zmq.REP}


@dataclass(frozen=True)
class Link:
    endpoint: str
    role: Role = "bind"
    pattern: Pattern = "pull"
    dialect: Dialect = Dialect()  # noqa: RUF009 - it is frozen


class Message(NamedTuple):
    parts: Sequence[Part]
    dialect: Dialect
    received_ns: int | None

    @property
    def is_control(self) -> bool:
        """Whether it was meant as one, even if it cannot be decoded."""
        return len(self.parts) == 1 and b'"control"' in bytes(self.parts[0][:MAX_HEADER_BYTES])

    def decode(self) -> Frame | Control:
        check_frame_size(self.parts)
        return decode(self.parts, self.dialect, self.received_ns)


def check_frame_size(parts: Sequence[Part]) -> None:
    if (size := max(map(len, parts))) > MAX_FRAME_BYTES:
        raise FrameError("too_large", f"the frame has {size} bytes; the limit is {MAX_FRAME_BYTES}")


class Receiver:
    def __init__(
        self,
        links: Sequence[Link],
        on_disconnect: Callable[[], None] = lambda: None,
        access: SocketAccess = SocketAccess(),  # noqa: B008 - it is frozen
        on_refusal: Refused = lambda message: None,
    ) -> None:
        self._on_disconnect = on_disconnect
        self._gate = Gate(access, on_refusal)
        self._inlets: list[_Inlet] = []
        self._repair_at = 0.0
        try:
            for link in links:
                self._inlets.append(_Inlet(link, self._gate))
        except BaseException:
            self.close()
            raise
        self.endpoints = [inlet.connection.endpoint for inlet in self._inlets]

    def receive(self, timeout: float, paused: Collection[Link] = ()) -> Message | None:
        """Wait up to `timeout` seconds. Raises `FrameError` for a message too large to take."""
        if time.monotonic() >= self._repair_at:
            self._repair_at = time.monotonic() + REPAIR_SECONDS
            for inlet in self._inlets:
                inlet.repair(self._on_disconnect)
        inlets = [inlet for inlet in self._inlets if inlet.link not in paused]
        if message := self._take(inlets):
            return message
        watched = [(inlet.socket, zmq.POLLIN) for inlet in inlets]
        zmq.zmq_poll(watched, round(timeout * 1000))
        return self._take(inlets)

    def close(self) -> None:
        for inlet in self._inlets:
            inlet.connection.close()
        self._gate.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take(self, inlets: list[_Inlet]) -> Message | None:
        for inlet in inlets:
            if message := inlet.take():
                self._inlets.remove(inlet)
                self._inlets.append(inlet)  # Sockets take turns.
                return message
        return None


class _Inlet:
    def __init__(self, link: Link, gate: Gate) -> None:
        self.link, self._gate = link, gate
        self.socket = gate.socket(_PATTERNS[link.pattern])
        self.socket.setsockopt(zmq.RCVHWM, QUEUED_MESSAGES)
        self.socket.setsockopt(zmq.MAXMSGSIZE, MAX_PART_BYTES)
        if link.pattern == "sub":
            self.socket.subscribe(b"")
        self.connection = Connection(self.socket, link.role, link.endpoint)

    def take(self) -> Message | None:
        try:
            parts = [self.socket.recv(zmq.NOBLOCK, copy=False)]
        except zmq.Again:
            return None
        self.connection.moved()
        while parts[-1].more:
            parts.append(self.socket.recv(copy=False))
        if self.link.pattern == "rep":
            self.socket.send(b"OK")
        return Message([part.buffer for part in parts], self.link.dialect, time.time_ns())

    def repair(self, on_disconnect: Callable[[], None]) -> None:
        news = self.connection.news()
        self._gate.report(news)
        for _ in range(news["closed"]):
            on_disconnect()
        is_abandoned = self.connection.is_abandoned
        # A dead link looks just like an idle sender, to whom a new link does no harm.
        if not (is_abandoned or self.connection.is_silent) or self.socket.poll(0):
            return
        self.connection.reconnect()
        if is_abandoned and not self.connection.failed_handshake:
            raise FrameError(
                "too_large",
                f"{self.link.endpoint} sent a part of over {MAX_PART_BYTES} bytes, "
                "or is not a socket that can send to this one",
            )
