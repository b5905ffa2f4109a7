"""Carry events to the broker, in the store's order, and say whether the daemon is there."""

import time
from collections import deque
from contextlib import suppress

import msgspec

from linescan.core.errors import StoreError
from linescan.core.events import Event
from linescan.plant.mqtt.connection import BrokerConnection
from linescan.plant.mqtt.outbox import Outbox
from linescan.settings.broker import Broker

MAX_UNSTORED_EVENTS = 10_000
REREAD_SECONDS = 1.0


class EventLink(BrokerConnection):
    def __init__(self, broker: Broker, outbox: Outbox) -> None:
        super().__init__(broker, "events", will=(broker.topic("status"), "offline"))
        self._outbox = outbox
        self._unstored: deque[Event] = deque(maxlen=MAX_UNSTORED_EVENTS)
        self._page: deque[Event] = deque()
        self._sent: dict[int, Event] = {}  # In order, by message id.
        self._taken: set[int] = set()  # Those of them that were acknowledged out of turn.
        self._has_more = True
        self._read_at = 0.0
        self._is_trusted = False

    def add_event(self, event: Event) -> None:
        """From the writer's thread. Only what the store could not take is kept in memory."""
        if event.seq is None:
            self._unstored.append(event)
        else:
            self._unstored.clear()  # The store has recovered, and has them now.
            self._outbox.grew_to(event.seq)
            self._has_more = True

    def run(self) -> None:
        self._while_away()
        super().run()

    def _begin(self) -> None:
        self._has_more, self._is_trusted = True, False
        self._send(self._broker.topic("status"), "online", retain=True)

    def _turn(self) -> None:
        # One at a time at first, or an event that the broker refuses would be overtaken each time.
        while self._room > 0 and (self._is_trusted or not self._sent) and (event := self._next()):
            topic = self._broker.topic("events", event.camera, event.type)
            self._sent[self._send(topic, msgspec.json.encode(event))] = event
        self._outbox.save()

    def _next(self) -> Event | None:
        if not self._page and self._has_more and time.monotonic() >= self._read_at:
            self._has_more = False  # Before reading, so that news that comes meanwhile counts.
            self._page += self._read(max((e.seq or 0 for e in self._sent.values()), default=0))
        with suppress(IndexError):
            return (self._page or self._unstored).popleft()
        return None

    def _read(self, after: int) -> list[Event]:
        try:
            page = self._outbox.read(after)
        except StoreError as error:
            self._throttle.warn("store", str(error))
            self._has_more, self._read_at = True, time.monotonic() + REREAD_SECONDS
            return []
        if page.more:
            self._has_more = True
        return page.events

    def _acknowledged(self, message_id: int) -> None:
        if message_id in self._sent:
            self._taken.add(message_id)
            self._is_trusted = True
        while (first := next(iter(self._sent), -1)) in self._taken:
            self._taken.remove(first)
            if (event := self._sent.pop(first)).seq is not None:
                self._outbox.delivered(event)

    def _refused(self, message: str) -> None:
        """Begin again from the cursor: an event is never skipped."""
        self._fault = message

    def _while_away(self) -> None:
        owed = [event for event in self._sent.values() if event.seq is None]
        self._unstored.extendleft(reversed(owed))
        for held in (self._page, self._sent, self._taken):
            held.clear()
        self._outbox.save(now=True)
        self._read(0)  # For the backlog's size and age.
