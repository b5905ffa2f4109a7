"""Publish events on a PUB socket. A subscriber that falls behind loses some, and slows nothing."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
import zmq

from linescan.acquire.transport.access import Gate, Refused, SocketAccess
from linescan.acquire.transport.connection import Connection
from linescan.core.events import Event

QUEUED_EVENTS = 20_000  # For each subscriber.


class Publisher:
    def __init__(
        self,
        endpoint: str,
        access: SocketAccess = SocketAccess(),  # noqa: B008 - it is frozen
        on_refusal: Refused = lambda message: None,
        listeners: Sequence[Callable[[Event], None]] = (),
    ) -> None:
        """`listeners` are in this process, and must not wait."""
        self._listeners = listeners
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._gate = Gate(self._context, access, on_refusal)
        self._socket = self._context.socket(zmq.PUB)
        self._socket.setsockopt(zmq.SNDHWM, QUEUED_EVENTS)
        self._socket.setsockopt(zmq.MAXMSGSIZE, 1024)  # Only keys and subscriptions come this way.
        try:
            self._gate.guard(self._socket)
            self._connection = Connection(self._socket, "bind", endpoint)
        except BaseException:
            self._gate.stop()
            self._context.destroy(linger=0)
            raise
        self.endpoint = self._connection.endpoint

    def publish(self, events: Iterable[Event]) -> None:
        """Call it regularly, with or without events."""
        self._gate.report(self._connection.news())
        for event in events:
            self._socket.send_multipart([event.type.encode(), msgspec.json.encode(event)])
            for listener in self._listeners:
                listener(event)

    def close(self) -> None:
        self._connection.close(linger_seconds=1)
        self._gate.stop()
        self._context.destroy(linger=0)
