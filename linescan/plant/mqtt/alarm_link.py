"""The alarm, its heartbeat and notices. No backlog of events can come before them.

They have a connection of their own because each has one will, and this one's raises the alarm.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping

import msgspec
from paho.mqtt.client import MQTTMessage

from linescan.core.camera_state import CameraState
from linescan.plant.alarm import Alarm, Cause, Untold
from linescan.plant.mqtt.connection import BrokerConnection
from linescan.plant.mqtt.notices import Answer, NoticeFilter
from linescan.settings.broker import Broker
from linescan.threads.health import Health

HEARTBEAT_SECONDS = 1.0
HEARTBEAT_WRAP = 1 << 15  # It fits a PLC's INT.
MAX_WAITING_ANSWERS = 1000
WATCH_SECONDS = 0.1


class AlarmLink(BrokerConnection):
    def __init__(
        self,
        broker: Broker,
        alarm: Alarm,
        states: Callable[[], Mapping[str, CameraState]],
        health: Health,
        notices: NoticeFilter,
        count_notice: Callable[[str], None],
    ) -> None:
        super().__init__(broker, "alarm", will=(broker.topic("alarm"), "1"))
        self._alarm, self._states, self._health = alarm, states, health
        self._notices, self._count_notice = notices, count_notice
        self._retained: dict[str, bytes] = {}  # What the retained topics hold.
        self._answers: deque[Answer] = deque(maxlen=MAX_WAITING_ANSWERS)
        self._beats, self._beat_at = 0, 0.0
        self._untold = Untold()
        self._unacknowledged: dict[int, list[Cause]] = {}  # By message id.
        self._late: list[Cause] = []  # Those that arose while the broker was away.
        self._late_until = 0.0

    def watch(self) -> None:
        """For a thread of its own, since a broker that is away keeps the other one waiting."""
        while not self._stopping.wait(WATCH_SECONDS):
            if not self.connected:
                self._observe(time.monotonic())

    def _observe(self, now: float) -> list[Cause]:
        causes = self._alarm.causes(self._states(), now)
        stalls = self._health.stalls
        causes += [Cause("blind", None, None, f"{each.thread}: {each.problem}") for each in stalls]
        self._untold.observe(causes)
        return causes

    def _begin(self) -> None:
        self._late, self._late_until = self._untold.causes, time.monotonic() + self._alarm.hold
        self._unacknowledged.clear()
        self._retained.clear()
        self._client.subscribe(self._broker.topic("notices"), qos=1)

    def _turn(self) -> None:
        now, stalls = time.monotonic(), self._health.stalls
        causes = [*dict.fromkeys(self._late * (now < self._late_until) + self._observe(now))]
        if sent := self._retain("causes", msgspec.json.encode([each._asdict() for each in causes])):
            self._unacknowledged[sent] = causes
        self._retain("alarm", b"1" if causes else b"0")
        if now >= self._beat_at and not stalls and self._room > 0:
            self._beats, self._beat_at = (self._beats + 1) % HEARTBEAT_WRAP, now + HEARTBEAT_SECONDS
            # At QoS 0, so that no broker saves it up for a gateway that is away.
            self._client.publish(self._broker.topic("heartbeat"), self._beats)
        while self._answers and self._room > 0:
            self._send(self._broker.topic("answers"), msgspec.json.encode(self._answers.popleft()))

    def _retain(self, level: str, payload: bytes) -> int | None:
        """Give the message's id, if one was sent."""
        if self._retained.get(level) == payload or self._room <= 0:
            return None
        self._retained[level] = payload
        return self._send(self._broker.topic(level), payload, retain=True)

    def _acknowledged(self, message_id: int) -> None:
        self._untold.acknowledge(self._unacknowledged.pop(message_id, ()))

    def _received(self, message: MQTTMessage) -> None:
        if not message.payload:  # This is how a retained message is deleted.
            return
        answer = self._notices.take(bytes(message.payload), bool(message.retain), time.monotonic())
        self._count_notice(answer.result)
        if answer.result == "refused":
            self._throttle.warn("notice", f"refused a notice: {answer.reason!r}")
        self._answers.append(answer)
