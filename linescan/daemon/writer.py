"""The one thread that drives the state machine of pieces: it commits, then publishes, then counts.

If the store fails, events still go out, marked as not stored, and wait here for it to recover.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from queue import ShutDown
from typing import NamedTuple

from msgspec.structs import replace

from linescan.core.errors import DamagedStoreError, InputError, StoreError
from linescan.core.events import Event
from linescan.core.fix import Fix
from linescan.core.tables import Tables
from linescan.daemon.metrics import CameraMetrics, Metrics
from linescan.export.pictures import to_png
from linescan.pieces.history import Changes
from linescan.pieces.machine import Pieces
from linescan.pieces.reviews import Decision
from linescan.pipeline.report import Output, Report, Saved
from linescan.plant.publisher import Publisher
from linescan.store.retention import Limits, Retention
from linescan.store.store import DAMAGED, Store
from linescan.threads.backlog import Backlog
from linescan.threads.health import Health
from linescan.threads.throttle import Throttle

QUEUED_BYTES = 16 << 20
EVENT_BYTES = 1024
COMMIT_SECONDS = 0.1  # For progress with no event in it. An event is committed at once.
JUDGING_PAUSE_SECONDS = 0.001  # Between two steps, so that the cameras get Python's lock.
RETRY_SECONDS = 1.0
REVIEW_SECONDS = 60  # For its turn to come.
LAST_JUDGING_SECONDS = 5  # What is left then is judged at the next start.

log = logging.getLogger(__name__)


class Delivery(NamedTuple):
    camera: str
    output: Output
    received: float  # When the message that led to it came.
    queued: float


class ReviewRequest(NamedTuple):
    decisions: Sequence[Decision]
    done: Future[None]


class Reconfiguration(NamedTuple):
    tables: Tables
    limits: Limits


Command = Delivery | ReviewRequest | Reconfiguration | Fix


class Writer:
    def __init__(
        self,
        pieces: Pieces,
        store: Store,
        publisher: Publisher,
        retention: Retention,
        metrics: Metrics,
        cameras: Mapping[str, CameraMetrics],
        health: Health,
    ) -> None:
        self._pieces, self._store, self._retention = pieces, store, retention
        self._publisher, self._metrics, self._cameras = publisher, metrics, cameras
        self._health, self._throttle = health, Throttle("store")
        self._queue: Backlog[Command] = Backlog(QUEUED_BYTES)
        self._retry_at: float | None = None  # While the store is failing.
        self._published = 0  # Of the events that wait for the store.
        self._uncounted: list[tuple[Delivery, list[Event]]] = []
        self._unanswered: list[tuple[Future[None], list[str]]] = []  # With the pieces to judge.
        metrics.gauges["queue_fill_ratio"].set_function(lambda: self._queue.fill)
        metrics.gauges["damaged_stores"].set_function(
            lambda: len([*store.path.parent.glob(DAMAGED)])
        )
        metrics.gauges["disk_free_bytes"].set_function(lambda: retention.free_bytes)
        metrics.gauges["disk_size_bytes"].set_function(lambda: retention.disk_bytes)

    def deliver(self, camera: str, output: Output, received: float) -> None:
        """From a camera's thread. It may wait."""
        size, urgent = EVENT_BYTES, True
        if isinstance(output, Report):
            size += EVENT_BYTES * len(output.events) + 512 * len(output.accounted)
            size += sum(picture.nbytes for picture in output.pictures.values())
            urgent = bool(output.events)
        elif isinstance(output, Saved):
            size += len(output.content)
        with suppress(ShutDown):  # This thread has died, and that is stopping the daemon.
            self._queue.put(Delivery(camera, output, received, time.monotonic()), size, wake=urgent)

    def submit(self, command: Reconfiguration | Fix) -> None:
        with suppress(ShutDown):
            self._queue.put(command, EVENT_BYTES)

    def review(self, decisions: Sequence[Decision]) -> None:
        """Return once the reviews are on disk and their pieces are judged, or else drop them."""
        request = ReviewRequest(decisions, Future())
        with suppress(ShutDown, TimeoutError):
            if self._queue.put(request, EVENT_BYTES, wait=False):
                return request.done.result(REVIEW_SECONDS)
        if request.done.cancel():
            raise StoreError("the store is busy or closing, so the review was not saved")
        return request.done.result()

    def run(self) -> None:
        try:
            with closing(self._queue):  # Should this thread die, no camera may wait for it.
                while not self._queue.closed:
                    self._turn(JUDGING_PAUSE_SECONDS if self._pieces.is_judging else COMMIT_SECONDS)
                    self._tidy()
            self._turn(0)
            self._pieces.stop()
            deadline = time.monotonic() + LAST_JUDGING_SECONDS
            while self._pieces.is_judging and time.monotonic() < deadline:
                self._turn(0)
            self._retry_at = self._retry_at and time.monotonic()
            self._write()
        finally:
            for done, _ in self._unanswered:
                done.set_result(None)
        if unstored := len(self._pieces.changes.events):
            raise StoreError(f"{unstored} events were published and never stored")

    def stop(self) -> None:
        self._queue.close()

    def _turn(self, timeout: float) -> None:
        self._health.beat("writer")
        commands = self._queue.take_all(timeout)
        self._follow_store()
        for command in commands:
            match command:
                case Delivery():
                    self._take(command)
                case ReviewRequest():
                    self._review(command)
                case Reconfiguration(tables, limits):
                    self._pieces.tables, self._retention.limits = tables, limits
                case Fix():
                    self._pieces.add_fix(command)
        self._pieces.judge()
        self._write()

    def _take(self, delivery: Delivery) -> None:
        camera, output, _, queued = delivery
        now = time.monotonic()
        events = self._pieces.handle(camera, output, now)
        if isinstance(output, Report):
            channels = self._cameras[camera].channels
            for event_id, planes in output.pictures.items():
                if self._pieces.has_waiting(event_id):  # A storm may have taken it.
                    self._pieces.changes.pictures[event_id] = to_png(planes, channels)
            if events:
                self._metrics.stages["queue"].observe(now - queued)
            self._uncounted.append((delivery, events))

    def _review(self, request: ReviewRequest) -> None:
        """It has a commit of its own, so that one that fails leaves nothing behind."""
        if not request.done.set_running_or_notify_cancel():
            return
        try:
            self._write()
            if self._pieces.changes:
                raise StoreError("it is failing")
            changes = self._pieces.reviewed(request.decisions)
            stored = self._store.append(changes)
        except InputError as error:
            request.done.set_exception(error)
        except StoreError as error:
            request.done.set_exception(StoreError(f"the store did not save the review: {error}"))
        except BaseException as error:
            request.done.set_exception(error)
            raise
        else:
            self._unanswered.append((request.done, [*changes.unjudged]))
            self._publisher.publish(stored)
            self._pieces.accept(changes)

    def _write(self) -> None:
        pieces = self._pieces
        if (stored := self._commit(pieces.changes)) is None:
            pieces.store_failed()
            fresh = pieces.changes.events[self._published :]
            self._publisher.publish(replace(event, stored=False) for event in fresh)
            self._metrics.counters["events_never_stored"].inc(pieces.shed())
            self._published = len(pieces.changes.events)
        else:
            pieces.committed()
            self._publisher.publish(stored)
            fresh, self._published = stored[self._published :], 0
        self._count(fresh)
        for waiting in list(self._unanswered):
            if not any(map(pieces.awaits_verdict, waiting[1])):
                self._unanswered.remove(waiting)
                waiting[0].set_result(None)

    def _commit(self, changes: Changes) -> list[Event] | None:
        if not changes:
            return []
        if self._retry_at is not None and time.monotonic() < self._retry_at:
            return None
        try:
            with self._metrics.stages["commit"].time():
                stored = self._store.append(changes)
        except StoreError as error:
            self._fail(error)
            return None
        if self._retry_at is not None:
            log.info("store: working again, and %d waiting events are in it", len(stored))
            self._recover()
        return stored

    def _follow_store(self) -> None:
        if self._retry_at is None or time.monotonic() >= self._retry_at:
            try:
                if self._store.reopen_if_replaced():
                    self._metrics.counters["store_failures"].inc()
                    self._pieces.store_failed()
                    self._recover()
            except StoreError as error:
                self._fail(error)

    def _fail(self, error: StoreError) -> None:
        self._retry_at = time.monotonic() + RETRY_SECONDS
        self._throttle.warn("store", f"{error}; events go out unstored")
        self._health.set_fault("store", str(error))
        self._metrics.counters["store_failures"].inc()
        if isinstance(error, DamagedStoreError):
            with suppress(StoreError):  # The next commit will say what is wrong.
                self._store.start_afresh()

    def _recover(self) -> None:
        self._health.set_fault("store", None)
        self._retry_at = None

    def _count(self, published: list[Event]) -> None:
        self._metrics.gauges["unstored_events"].set(self._published)
        for event in published:
            if metrics := self._cameras.get(event.camera):
                metrics.count_conclusion(event)
        for (camera, report, received, _), events in self._uncounted:
            if events:
                self._metrics.stages["total"].observe(time.monotonic() - received)
            if isinstance(report, Report):
                self._cameras[camera].count(report, events)
        self._uncounted.clear()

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
