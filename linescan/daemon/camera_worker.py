"""One camera's thread: receive a message, inspect it, and hand on what came of it."""

import time
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Event as Flag
from typing import NamedTuple

from linescan.acquire.recording.format import Entry
from linescan.acquire.recording.recorder import Recorder
from linescan.acquire.transport.receiver import Link, Message, Receiver
from linescan.acquire.wire.coalesce import Coalescer
from linescan.console.live import LiveView
from linescan.core.errors import BackendError, FrameError, StoreError
from linescan.core.frame import Control, Frame
from linescan.core.progress import Progress
from linescan.daemon.camera_watch import CameraWatch
from linescan.daemon.flush_timer import FlushTimer
from linescan.daemon.metrics import CameraMetrics
from linescan.daemon.shadow import Shadow
from linescan.daemon.writer import Writer
from linescan.pipeline.boundaries import MAX_WAITING_NOTICES
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.report import Output, Report, SavedKind
from linescan.store.reader import StoreReader
from linescan.threads.health import Health
from linescan.threads.throttle import Throttle

PAUSE_SECONDS = 1.0  # The longest that one socket is left unread while another is silent.
DRAIN_SECONDS = 2.0  # For what is already on its way when the daemon is told to stop.
FAILING_SECONDS = 10.0  # A backend that fails for this long needs a new process.


class Models(NamedTuple):
    """What a reload replaces."""

    recipes: list[LoadedRecipe]
    shadow: Shadow | None
    engines: ExitStack  # Closes them.


class _Reload(NamedTuple):
    models: Models
    done: Future[None]


@dataclass(frozen=True)
class Observers:
    """Those that follow a camera for as long as the daemon runs."""

    metrics: CameraMetrics
    health: Health
    watch: CameraWatch
    view: LiveView
    recorder: Recorder | None


def thread_name(camera: str) -> str:
    return f"camera {camera}"


class CameraWorker:
    def __init__(
        self,
        links: list[Link],
        receiver: Receiver,
        models: Models,
        writer: Writer,
        observers: Observers,
        state_dir: Path,
    ) -> None:
        self._links, self._receiver, self._models = links, receiver, models
        self._writer, self._state_dir = writer, state_dir
        self._observers, self._metrics = observers, observers.metrics
        self._camera = models.recipes[0].camera.name
        self.name = thread_name(self._camera)
        self._pipeline = Pipeline(models.recipes, self._deliver, self._recall)
        self._requests: SimpleQueue[Control | _Reload] = SimpleQueue()
        self._throttle, self._coalescer, self._timer = (
            Throttle(self.name),
            Coalescer(),
            FlushTimer(),
        )
        self._received_at = self._reported_at = self._lagging_heard_at = time.monotonic()
        self._failing: tuple[float, str] | None = None

    @property
    def is_behind(self) -> bool:
        return self._requests.qsize() >= MAX_WAITING_NOTICES

    def notify(self, notice: Control) -> None:
        """From any thread. It takes its place among the messages, and is recorded there."""
        self._requests.put(notice)

    def reload(self, models: Models) -> Future[None]:
        """From any thread. It cannot fail."""
        self._requests.put(request := _Reload(models, Future()))
        return request.done

    def run(self, stopping: Flag) -> None:
        try:
            self._pipeline.resume(self._saved())
            while not stopping.is_set():
                self._turn()
            deadline = time.monotonic() + DRAIN_SECONDS
            self._flush()
            while time.monotonic() < deadline and (self._turn() or self._turn()):
                pass
        finally:
            self._push_coalesced()
            self._pipeline.stop()
            if recorder := self._observers.recorder:
                recorder.keep_defects()

    def close(self) -> None:
        self._models.engines.close()

    def _turn(self) -> bool:
        """Say whether a message came."""
        self._observers.health.beat(self.name)
        message, started = None, time.monotonic()
        try:
            message = self._receive(started)
            started = self._reported_at = time.monotonic()
            # Only now, so that a frame that is sent once a notice is answered comes after it.
            self._take_requests()
            if message:
                self._metrics.messages.inc()
                self._inspect(message.decode(), message)
        except FrameError as error:
            if message is None or not message.is_control:
                self._push_coalesced()  # Those frames came before it.
                self._coalescer.follow(None)
                self._pipeline.add_rejected()
            self._observers.watch.add_rejected(error)
            self._metrics.rejected[error.reason].inc()
            self._throttle.warn(error.reason, f"rejected a message: {error}")
        if self._timer.is_due(started):
            self._flush()
        if recorder := self._observers.recorder:
            recorder.keep_defects()
        self._metrics.busy_seconds.inc(time.monotonic() - started)
        if self._failing and started - self._failing[0] > FAILING_SECONDS:
            raise BackendError(f"{self.name}: {self._failing[1]}")
        return message is not None

    def _receive(self, now: float) -> Message | None:
        paused = []
        # A lagging channel may catch up, where it has a socket of its own and is alive.
        if len(self._links) > 1 and now - self._lagging_heard_at <= PAUSE_SECONDS:
            leading = self._pipeline.leading
            paused = [link for link in self._links if leading & {*(link.dialect.channels or ())}]
        if (message := self._receiver.receive(0, paused)) is None:
            message = self._receiver.receive(self._timer.timeout(now), paused)
            self._timer.waited += time.monotonic() - now
        return message

    def _take_requests(self) -> None:
        while not self._requests.empty():
            match self._requests.get():
                case Control() as notice:
                    self._inspect(notice, None)
                case _Reload(models, done):
                    self._push_coalesced()
                    self._coalescer.follow(None)
                    self._pipeline.change(models.recipes)
                    if recorder := self._observers.recorder:
                        recorder.folder.describe(models.recipes[0].camera)
                    self.close()
                    self._models = models
                    done.set_result(None)

    def _inspect(self, content: Frame | Control, message: Message | None) -> None:
        self._received_at = time.monotonic()
        self._timer.add_message(self._received_at, is_frame=isinstance(content, Frame))
        if not (isinstance(content, Frame) and self._coalescer.add(content)):
            self._push_coalesced()
            self._push(content, message)
            # A recording needs each message in its place.
            recorded = self._observers.recorder is not None
            self._coalescer.follow(None if recorded or isinstance(content, Control) else content)
        elif self._coalescer.is_full:
            self._push_coalesced()

    def _push_coalesced(self) -> None:
        if frame := self._coalescer.take():
            self._push(frame, None)

    def _push(self, content: Frame | Control, message: Message | None) -> None:
        observers, receipt = self._observers, self._pipeline.push(content)
        line, resume, is_whole = receipt or (None, None, False)
        if isinstance(content, Control):
            observers.watch.add_control(content)
            self._metrics.note_control(content)
        else:
            observers.watch.add_frame(is_whole=is_whole)
            observers.view.add_frame(content, line)
            self._metrics.sample(content, self._received_at)
            if len(self._links) > 1 and self._pipeline.leading.isdisjoint(content.channels):
                self._lagging_heard_at = self._received_at
        if observers.recorder:
            observers.recorder.add(Entry(message, content, line, resume))
        if self._models.shadow:
            self._models.shadow.push(content, line)

    def _flush(self) -> None:
        self._push_coalesced()
        now = time.monotonic()
        self._pipeline.flush(quiet=self._timer.is_quiet(now))
        if self._models.shadow:
            self._models.shadow.flush()
        self._timer.flushed(now)

    def _deliver(self, output: Output) -> None:
        self._observers.health.beat(self.name)
        if isinstance(output, Report):
            self._observe(output)
        self._writer.deliver(self._camera, output, self._received_at)
        self._reported_at = time.monotonic()

    def _observe(self, report: Report) -> None:
        observers, now = self._observers, time.monotonic()
        if has_inspected := any(each.outcome == "inspected" for each in report.accounted):
            self._timer.waited = 0.0
            self._metrics.stages["inspect"].observe(now - self._reported_at)
        if report.failure:
            self._failing = self._failing[0] if self._failing else now, report.failure
            self._throttle.warn("engine", report.failure)
            observers.health.set_fault(self.name, report.failure)
        elif self._failing and has_inspected:
            self._failing = None
            observers.health.set_fault(self.name, None)
        observers.watch.add_lines(report.accounted)
        observers.view.add_report(report)
        if observers.recorder:
            observers.recorder.add_events(report.events, report.progress)
        if self._models.shadow:
            self._models.shadow.add_live(report)

    def _saved(self) -> dict[SavedKind, bytes]:
        try:
            with StoreReader(self._state_dir) as store:
                return store.saved(self._camera)
        except StoreError as error:
            self._throttle.warn("store", str(error))
            return {"seams": b""}

    def _recall(self, stream: str) -> Progress | None:
        try:
            with StoreReader(self._state_dir) as store:  # It may have been replaced.
                return store.progress(self._camera, stream)
        except StoreError as error:  # The stream then counts as new, and its past as lost.
            self._throttle.warn("store", str(error))
            return None
