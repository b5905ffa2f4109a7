"""Put the parts of MQTT together. Nothing here ever makes a camera or the writer wait."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from threading import Thread

from prometheus_client import CollectorRegistry, Counter, Gauge

from linescan.core.camera_state import CameraState
from linescan.core.events import Event, Piece
from linescan.plant.alarm import Alarm
from linescan.plant.mqtt.alarm_link import AlarmLink
from linescan.plant.mqtt.connection import FAREWELL_SECONDS
from linescan.plant.mqtt.event_link import EventLink
from linescan.plant.mqtt.notices import RESULTS, NoticeFilter, Notify
from linescan.plant.mqtt.outbox import Outbox
from linescan.settings.broker import broker_of
from linescan.settings.schema import MqttSettings
from linescan.threads.health import Health
from linescan.threads.supervisor import Supervisor


class MqttService:
    def __init__(
        self,
        settings: MqttSettings,
        state_dir: Path,
        states: Callable[[], Mapping[str, CameraState]],
        notify: Notify,
        health: Health,
        registry: CollectorRegistry,
    ) -> None:
        broker = broker_of(settings)
        self._outbox = Outbox(state_dir)
        self._alarm = Alarm(settings.alarm_seconds)
        notices = Counter(
            "linescan_mqtt_notices_total", "Notices that came.", ["result"], registry=registry
        )
        counts = {result: notices.labels(result) for result in RESULTS}
        self._events = EventLink(broker, self._outbox)
        self._alarm_link = AlarmLink(
            broker,
            self._alarm,
            states,
            health,
            NoticeFilter(notify),
            lambda result: counts[result].inc(),
        )
        self._links = self._events, self._alarm_link
        self._threads: list[Thread] = []
        self._measure(registry)

    def remember(self, piece: Piece) -> None:
        self._alarm.remember(piece)

    def add_event(self, event: Event) -> None:
        self._alarm.add_event(event, time.monotonic())
        self._events.add_event(event)

    def delivered(self) -> int:
        """The last `seq` that the broker has."""
        return self._outbox.cursor.seq

    def start(self, threads: Supervisor) -> None:
        self._threads = [threads.start(f"mqtt {link.name}", link.run) for link in self._links]
        self._threads.append(threads.start("mqtt causes", self._alarm_link.watch))

    def close(self) -> None:
        """A thread that still waits for a broker is left behind. Its events are in the store."""
        for link in self._links:
            link.stop()
        deadline = time.monotonic() + FAREWELL_SECONDS + 0.5
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _measure(self, registry: CollectorRegistry) -> None:
        gauge = partial(Gauge, namespace="linescan", registry=registry)
        connected = gauge("mqtt_connected", "1 while the broker has let the daemon in.")
        connected.set_function(lambda: all(link.connected for link in self._links))
        backlog = gauge("delivery_backlog_events", "Stored events that the broker does not have.")
        backlog.set_function(self._outbox.backlog)
        age = gauge("delivery_backlog_age_seconds", "The age of the oldest of them.")
        age.set_function(self._outbox.backlog_age)
