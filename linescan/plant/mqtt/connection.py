"""One connection to the broker, kept up by a thread of its own.

Each attempt has a new client, so paho never holds or resends anything: what is owed after an
outage is for the subclass to know.
"""

import logging
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from threading import Event as Flag
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, error_string
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from linescan.settings.broker import Broker
from linescan.threads.throttle import Throttle

KEEPALIVE_SECONDS = 5  # The broker publishes the will after one and a half times this.
TURN_SECONDS = 0.05
RETRY_SECONDS = (0.25, 5.0)  # The first wait, which doubles, and the longest.
FAREWELL_SECONDS = 2.0
MAX_IN_FLIGHT = 20
MAX_INCOMING_BYTES = 1 << 20

log = logging.getLogger(__name__)


class BrokerConnection(ABC):
    """All but `connected` and `stop` is for the session's own thread."""

    def __init__(self, broker: Broker, name: str, will: tuple[str, str]) -> None:
        self._broker, self.name, self._will = broker, name, will
        self._throttle = Throttle(f"mqtt {name}")
        self._stopping = Flag()
        self._in_flight: dict[int, str] = {}  # Topics, by message id.
        self._window = MAX_IN_FLIGHT
        self._fault: str | None = None
        self.connected = False

    def run(self) -> None:
        wait = RETRY_SECONDS[0]
        while not self._stopping.is_set():
            started = time.monotonic()
            self._converse()
            if self._fault and not self._stopping.is_set():
                broker = self._broker
                self._throttle.warn("link", f"{broker.host} port {broker.port}: {self._fault}")
            self._while_away()
            has_lasted = time.monotonic() - started > RETRY_SECONDS[1]
            wait = RETRY_SECONDS[0] if has_lasted else min(2 * wait, RETRY_SECONDS[1])
            self._stopping.wait(wait)

    def stop(self) -> None:
        self._stopping.set()

    @abstractmethod
    def _begin(self) -> None:
        """The broker has let us in."""

    @abstractmethod
    def _turn(self) -> None:
        """Send what is due, as far as there is room."""

    def _acknowledged(self, message_id: int) -> None:  # noqa: B027 - optional
        pass

    def _received(self, message: MQTTMessage) -> None:  # noqa: B027 - optional
        pass

    def _while_away(self) -> None:  # noqa: B027 - optional
        pass

    @property
    def _room(self) -> int:
        return self._window - len(self._in_flight)

    def _send(self, topic: str, payload: bytes | str, *, retain: bool = False) -> int:
        message_id = self._client.publish(topic, payload, qos=1, retain=retain).mid
        self._in_flight[message_id] = topic
        return message_id

    def _converse(self) -> None:
        self._client, self._fault = self._new_client(), None
        self._in_flight.clear()
        try:
            self._connect()
            self._turn_until(self._stopping.is_set)
            deadline = time.monotonic() + FAREWELL_SECONDS
            self._turn_until(lambda: not self._in_flight or time.monotonic() > deadline)
        except OSError as error:
            self._fault = error.strerror or str(error)
        except Exception as error:  # Such as a bad packet. It must not stop inspection.
            self._fault = repr(error)
        finally:
            self.connected = False
            with suppress(OSError):
                self._client.disconnect(
                    ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message")
                )

    def _turn_until(self, is_done: Callable[[], bool]) -> None:
        while not self._fault:
            if self.connected:
                self._turn()
            if is_done():
                return
            if status := self._client.loop(TURN_SECONDS):
                self._fault = self._fault or error_string(status).rstrip(".").lower()

    def _new_client(self) -> Client:
        broker = self._broker
        client_id = f"{broker.client_id}-{self.name}"
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5)
        client.max_inflight_messages = 0  # We keep the window.
        client.will_set(*self._will, qos=1, retain=True)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_subscribe = self._on_publish, self._on_subscribe
        client.on_message = lambda _client, _data, message: self._received(message)
        return client

    def _connect(self) -> None:
        limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        limits.MaximumPacketSize = MAX_INCOMING_BYTES
        host, port = self._broker.host, self._broker.port
        self._client.connect(host, port, KEEPALIVE_SECONDS, clean_start=True, properties=limits)
        if isinstance(link := self._client.socket(), socket.socket):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(self, _c: Client, _d: Any, _f: Any, reason: ReasonCode, limits: Any) -> None:
        if reason.is_failure:
            self._fault = f"the broker refused to let us in: {reason}"
            return
        self._window = min(MAX_IN_FLIGHT, getattr(limits, "ReceiveMaximum", MAX_IN_FLIGHT))
        self._begin()
        self.connected = True
        log.info("mqtt %s: connected to %s", self.name, self._broker.host)

    def _on_disconnect(self, _c: Client, _d: Any, flags: Any, reason: ReasonCode, _p: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._fault = self._fault or f"the broker hung up: {reason}"

    def _on_publish(self, _c: Client, _d: Any, mid: int, reason: ReasonCode, _p: Any) -> None:
        if (topic := self._in_flight.pop(mid, None)) is None:
            return
        if reason.is_failure:
            self._refused(f"the broker refused a message on {topic}: {reason}")
        else:
            self._acknowledged(mid)

    def _on_subscribe(self, _c: Client, _d: Any, _m: int, codes: list[ReasonCode], _p: Any) -> None:
        if codes[0].is_failure:
            self._refused(f"the broker refused our subscription: {codes[0]}")

    def _refused(self, message: str) -> None:
        self._throttle.warn("refused", message)
