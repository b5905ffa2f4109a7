"""Put the parts of MQTT together. Nothing here ever makes a camera or the writer wait."""

import time
from functools import partial
from pathlib import Path
from threading import Thread

from prometheus_client import CollectorRegistry, Counter, Gauge

from linescan.core.events import Event
from linescan.core.frame import Control, Frame
from linescan.plant.alarm import Alarm
from linescan.plant.mqtt.alarm_link import AlarmLink
from linescan.plant.mqtt.connection import FAREWELL_SECONDS
from linescan.plant.mqtt.event_link import EventLink
from linescan.plant.mqtt.notices import RESULTS, NoticeFilter, Notify
from linescan.plant.mqtt.outbox import Outbox
from linescan.settings.broker import broker_of
from linescan.settings.schema import MqttSettings
from linescan.threads.health import Health


class MqttService:
    def __init__(
        self,
        settings: MqttSettings,
        state_dir: Path,
        cameras: list[str],
        notify: Notify,
        health: Health,
        registry: CollectorRegistry,
    ) -> None:
        broker = broker_of(settings)
        self.outbox = Outbox(state_dir)
        self._alarm = Alarm(
            cameras, settings.alarm_seconds, settings.silent_seconds, time.monotonic()
        )
        notices = Counter(
            "linescan_mqtt_notices_total", "Notices that came.", ["result"], registry=registry
        )
        counts = {result: notices.labels(result) for result in RESULTS}
        self._events = EventLink(broker, self.outbox)
        signals = AlarmLink(
            broker, self._alarm, health, NoticeFilter(notify), lambda result: counts[result].inc()
        )
        self._sessions = self._events, signals
        self._threads: list[Thread] = []
        self._measure(registry)

    def hear(self, event: Event) -> None:
        self._alarm.hear(event, time.monotonic())
        self._events.hear(event)

    def see(self, camera: str, message: Frame | Control) -> None:
        self._alarm.see(camera, message, time.monotonic())

    def start(self) -> None:
        for session in self._sessions:
            thread = Thread(target=session.run, name=f"mqtt {session.name}", daemon=True)
            thread.start()
            self._threads.append(thread)

    def close(self) -> None:
        """A thread that still waits for a broker is left behind. Its events are in the store."""
        for session in self._sessions:
            session.stop()
        deadline = time.monotonic() + FAREWELL_SECONDS + 0.5
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _measure(self, registry: CollectorRegistry) -> None:
        gauge = partial(Gauge, namespace="linescan", registry=registry)
        connected = gauge("mqtt_connected", "1 while the broker has let the daemon in.")
        connected.set_function(lambda: all(session.connected for session in self._sessions))
        backlog = gauge("delivery_backlog_events", "Stored events that the broker does not have.")
        backlog.set_function(self.outbox.backlog)
        age = gauge("delivery_backlog_age_seconds", "The age of the oldest of them.")
        age.set_function(self.outbox.backlog_age)
