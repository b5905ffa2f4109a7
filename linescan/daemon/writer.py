"""The one thread that stores events, then publishes them, then counts them.

If the store fails, events still go out, marked as not stored, and wait here for it to recover.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from linescan.core.errors import DamagedStoreError, LinescanError, StoreError
from linescan.core.events import Event, Piece
from linescan.core.frame import Channel
from linescan.daemon.metrics import CameraMetrics, Metrics
from linescan.export.pictures import to_png
from linescan.pieces.ledger import Ledger
from linescan.pieces.pending import withheld
from linescan.pieces.tracker import Clerk
from linescan.pipeline.report import Report
from linescan.plant.publisher import Publisher
from linescan.store.retention import Retention
from linescan.threads.backlog import Backlog
from linescan.threads.health import Health
from linescan.threads.throttle import Throttle

QUEUED_BYTES = 16 << 20
EVENT_BYTES = 1024
COMMIT_SECONDS = 0.1  # For progress with no event in it. An event is committed at once.
RETRY_SECONDS = 1.0

Task = Callable[[], Callable[[], None]]  # Changes the ledger, and gives what follows the commit.

log = logging.getLogger(__name__)


class Outlet(NamedTuple):
    """What the writer needs to know of a camera."""

    clerk: Clerk
    channels: Sequence[Channel]
    metrics: CameraMetrics


class Writer:
    def __init__(
        self,
        ledger: Ledger,
        publisher: Publisher,
        retention: Retention,
        metrics: Metrics,
        health: Health,
    ) -> None:
        self._retention = retention
        self._ledger, self._journal, self._publisher = ledger, ledger.journal, publisher
        self._metrics, self._health = metrics, health
        self.outlets: dict[str, Outlet] = {}  # By camera.
        self._queue: Backlog[Task] = Backlog(QUEUED_BYTES)
        self._throttle = Throttle("store")
        self._retry_at: float | None = None
        self._published = 0  # Of the events that wait for the store.
        metrics.gauges["queue_fill_ratio"].set_function(lambda: self._queue.fill)

    def deliver(self, camera: str, report: Report, received: float) -> None:
        """Called by the cameras' threads, with the time of their last message. It may wait."""
        pictures = sum(picture.nbytes for picture in report.pictures.values())
        size = EVENT_BYTES * (1 + len(report.events)) + 256 * len(report.runs) + pictures
        urgent = bool(report.events or report.ending or report.notice)
        task = partial(self._take, self.outlets[camera], report, received, time.monotonic())
        self._queue.put(task, size, wake=urgent)

    def submit[Result](self, change: Callable[[Ledger], Result]) -> Future[Result]:
        """Change the ledger from another thread. The result comes once it is on disk."""
        future: Future[Result] = Future()

        def conclude(result: Result) -> None:
            if self._retry_at is None:
                future.set_result(result)
            else:
                future.set_exception(StoreError("the store is failing; the change waits for it"))

        def task() -> Callable[[], None]:
            try:
                return partial(conclude, change(self._ledger))
            except LinescanError as error:
                return partial(future.set_exception, error)

        self._queue.put(task, EVENT_BYTES)
        return future

    def run(self) -> None:
        with closing(self._queue):  # Should this thread die, no camera may wait for it.
            while not self._queue.closed:
                self._health.beat("writer")
                self._write(self._queue.take_all(COMMIT_SECONDS))
                self._tidy()
        self._write(self._queue.take_all(0))
        for outlet in self.outlets.values():
            outlet.clerk.suspend()
        self._retry_at = self._retry_at and time.monotonic()
        self._write([])
        if unstored := len(self._journal.changes.events):
            raise StoreError(f"{unstored} events were published and never stored")

    def stop(self) -> None:
        self._queue.close()

    def _take(
        self, outlet: Outlet, report: Report, received: float, queued: float
    ) -> Callable[[], None]:
        taken, stages = time.monotonic(), self._metrics.stages
        outlet.clerk.take(report, taken)
        for event_id, planes in report.pictures.items():
            self._journal.changes.pictures[event_id] = to_png(planes, outlet.channels)

        def count() -> None:
            if report.events:
                stages["queue"].observe(taken - queued)
                stages["total"].observe(time.monotonic() - received)
            outlet.metrics.count(report)

        return count

    def _tidy(self) -> None:
        try:
            self._retention.step()
        except StoreError as error:
            self._throttle.warn("retention", str(error))
        for what, size in self._retention.used.items():
            self._metrics.gauges["disk_used_bytes"].labels(what).set(size)
        while self._retention.dropped:
            what, count = self._retention.dropped.popitem()
            self._metrics.counters["retention_dropped"].labels(what).inc(count)

    def _write(self, tasks: list[Task]) -> None:
        sequels = [task() for task in tasks]
        if (stored := self._commit()) is None:
            self._journal.withhold_passes()
            fresh = self._journal.changes.events[self._published :]
            self._publisher.publish(map(_unstored, fresh))
            self._metrics.counters["events_never_stored"].inc(self._journal.shed())
            self._published = len(self._journal.changes.events)
        else:
            self._publisher.publish(stored)
            fresh, self._published = stored[self._published :], 0
        self._metrics.gauges["unstored_events"].set(self._published)
        for event in fresh:
            if outlet := self.outlets.get(event.camera):
                outlet.metrics.count_conclusion(event)
        for sequel in sequels:
            sequel()

    def _commit(self) -> list[Event] | None:
        if not self._journal.changes:
            return []
        if self._retry_at is not None and time.monotonic() < self._retry_at:
            return None
        try:
            with self._metrics.stages["commit"].time():
                stored = self._journal.commit()
        except StoreError as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self._throttle.warn("store", f"{error}; events go out unstored")
            self._health.set_fault("store", str(error))
            self._metrics.counters["store_failures"].inc()
            if isinstance(error, DamagedStoreError):
                self._replace_store()
            return None
        if self._retry_at is not None:
            log.info("store: working again, and %d waiting events are in it", len(stored))
            self._health.set_fault("store", None)
            self._retry_at = None
        return stored

    def _replace_store(self) -> None:
        with suppress(StoreError):  # The next commit will say what is wrong.
            self._journal.store.start_afresh()


def _unstored(event: Event) -> Event:
    return replace(withheld(event) if isinstance(event, Piece) else event, stored=False)
