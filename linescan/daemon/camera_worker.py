"""One camera's thread: receive a message, inspect it, and hand on what came of it."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Full, Queue
from threading import Event

from linescan.acquire.transport.receiver import Link, Message, Receiver
from linescan.acquire.wire.coalesce import Coalescer
from linescan.acquire.wire.messages import Dialect, encode
from linescan.console.live import LiveView
from linescan.core.errors import BackendError, FrameError, LinkError, StoreError
from linescan.core.frame import Channel, Control, Frame
from linescan.core.notice import Notice
from linescan.core.progress import Progress
from linescan.daemon.metrics import CameraMetrics
from linescan.daemon.shadow import Shadow
from linescan.daemon.tape import Tape
from linescan.pipeline.notices import MAX_WAITING
from linescan.pipeline.pipeline import Choose, Pipeline
from linescan.pipeline.report import Report
from linescan.store.store import StoreReader
from linescan.threads.health import Health
from linescan.threads.throttle import Throttle

IDLE_SECONDS = 0.1
FLUSH_SECONDS = 0.005  # The longest that lines wait for a full block, once nothing else waits.
BUSY_FLUSH_SECONDS = 1.0  # The same, when messages are waiting all the time.
LULL_SECONDS = 0.001  # This much waiting since the last block shows that there is time to spare.
QUIET_SECONDS = 2.0  # After this long without a frame, a missing channel is not coming.
PAUSE_SECONDS = 1.0  # The longest that one socket is left unread while another is silent.
DRAIN_SECONDS = 2.0  # For what is already on its way when the daemon is told to stop.
FAILING_SECONDS = 10.0  # A backend that fails for this long needs a new process.
SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Surroundings:
    """What a station works with, for as long as the daemon runs."""

    links: list[Link]
    receiver: Receiver
    state_dir: Path
    deliver: Callable[[Report, float], None]
    metrics: CameraMetrics
    health: Health
    view: LiveView
    tape: Tape | None
    show_alarm: Callable[[Frame | Control], None] | None = None


class CameraWorker:
    def __init__(self, around: Surroundings, choose: Choose, shadow: Shadow | None) -> None:
        self._around, self._metrics = around, around.metrics
        self._choose, self._shadow = choose, shadow
        scorer, camera = choose(None, None)
        self._camera, self._name = camera.name, f"camera {camera.name}"
        self._inspector = Pipeline(
            scorer, camera, self._report, self._recall, lambda *asked: self._choose(*asked)
        )
        self._errands: Queue[Callable[[], None]] = Queue(MAX_WAITING)
        self._throttle, self._coalescer = Throttle(self._name), Coalescer()
        self._unflushed_since = self._quiet_at = math.inf
        self._received_at = self._reported_at = self._lagging_heard_at = time.monotonic()
        self._waited = 0.0
        self._sampled_at: dict[tuple[Channel, ...], float] = {}
        self._failing: tuple[float, str] | None = None

    def notify(self, notice: Notice) -> None:
        """From any thread. It becomes a message like any other, and is recorded in its place."""
        message = Message(encode(Control("notice", notice=notice)), Dialect(), time.time_ns())
        self._ask(partial(self._inspect, message))

    def equip(self, choose: Choose, shadow: Shadow | None) -> Future[None]:
        """From any thread. The old backends are free once the future is done."""
        done: Future[None] = Future()

        def change() -> None:
            self._push_gathered()
            self._coalescer.follow(None)
            self._choose, self._shadow = choose, shadow
            self._inspector.choose_again()
            if self._around.tape:
                self._around.tape.recorder.folder.describe(choose(None, None)[1])
            done.set_result(None)

        self._ask(change)
        return done

    def run(self, stopping: Event) -> None:
        try:
            while not stopping.is_set():
                self._turn()
            deadline = time.monotonic() + DRAIN_SECONDS
            self._flush()
            while time.monotonic() < deadline and (self._turn() or self._turn()):
                pass
        finally:
            self._push_gathered()
            self._inspector.finish()
            if self._around.tape:
                self._around.tape.keep_defects()

    def _ask(self, errand: Callable[[], None]) -> None:
        try:
            self._errands.put_nowait(errand)
        except Full:
            raise LinkError(f"{self._name} is too far behind to be told anything") from None

    def _turn(self) -> bool:
        """Say whether a message came."""
        around, message = self._around, None
        around.health.beat(self._name)
        started = time.monotonic()
        patience = FLUSH_SECONDS - (started - self._unflushed_since)
        timeout = min(max(patience, LULL_SECONDS), IDLE_SECONDS)
        try:
            while self._errands.queue:
                self._errands.get()()
            message = around.receiver.receive(0, paused := self._paused())
            if message is None:
                message = around.receiver.receive(timeout, paused)
                self._waited += time.monotonic() - started
            started = self._reported_at = time.monotonic()
            if message:
                self._inspect(message)
        except FrameError as error:
            self._metrics.rejected[error.reason].inc()
            self._throttle.warn(error.reason, f"rejected a message: {error}")
        patience = FLUSH_SECONDS if self._waited >= LULL_SECONDS else BUSY_FLUSH_SECONDS
        if started - self._unflushed_since >= patience or started >= self._quiet_at:
            self._flush()
        if around.tape:
            around.tape.keep_defects()
        self._metrics.busy_seconds.inc(time.monotonic() - started)
        if self._failing and started - self._failing[0] > FAILING_SECONDS:
            raise BackendError(f"{self._name}: {self._failing[1]}")
        return message is not None

    def _inspect(self, message: Message) -> None:
        now = self._received_at = time.monotonic()
        self._metrics.messages.inc()
        content = message.decode()
        self._unflushed_since = min(self._unflushed_since, now)
        if not (isinstance(content, Frame) and self._coalescer.add(content)):
            self._push_gathered()
            self._push(content, message)
            # A recording needs each message in its place.
            recorded = self._around.tape is not None
            self._coalescer.follow(None if recorded or isinstance(content, Control) else content)
        elif self._coalescer.is_full:
            self._push_gathered()

    def _push_gathered(self) -> None:
        if frame := self._coalescer.take():
            self._push(frame, None)

    def _push(self, content: Frame | Control, message: Message | None) -> None:
        now = self._received_at
        self._inspector.push(content)
        line = None
        if isinstance(content, Frame):
            self._note_frame(content, now)
            line = (arrival := self._inspector.stitcher.arrival) and arrival.line
        else:
            self._note_control(content, now)
        self._around.view.see(content, line)
        if self._around.show_alarm:
            self._around.show_alarm(content)
        if self._around.tape and message:
            self._around.tape.add(message, content, self._inspector)
        if self._shadow:
            self._shadow.see(content, line)

    def _note_frame(self, frame: Frame, now: float) -> None:
        self._quiet_at = now + QUIET_SECONDS
        if now - self._sampled_at.get(frame.channels, -math.inf) > SAMPLE_SECONDS:
            self._sampled_at[frame.channels] = now
            self._metrics.sample(frame)
        is_apart = len(self._around.links) > 1
        if is_apart and self._inspector.stitcher.leading.isdisjoint(frame.channels):
            self._lagging_heard_at = now

    def _note_control(self, control: Control, now: float) -> None:
        self._quiet_at = min(self._quiet_at, now + QUIET_SECONDS)
        if control.kind == "heartbeat":
            self._metrics.last_heartbeat.set_to_current_time()
        if control.moving is not None:
            self._metrics.moving.set(control.moving)
        if control.moving is False:
            self._metrics.last_standstill.set_to_current_time()

    def _flush(self) -> None:
        self._push_gathered()
        quiet = time.monotonic() >= self._quiet_at
        self._inspector.flush(quiet=quiet)
        if self._shadow:
            self._shadow.flush()
        self._unflushed_since, self._waited = math.inf, 0.0
        if quiet:
            self._quiet_at = math.inf

    def _paused(self) -> list[Link]:
        """Let a lagging channel catch up, where it has a socket of its own and is alive."""
        links = self._around.links
        if len(links) == 1 or time.monotonic() - self._lagging_heard_at > PAUSE_SECONDS:
            return []
        leading = self._inspector.stitcher.leading
        return [link for link in links if leading.intersection(link.dialect.channels or ())]

    def _report(self, report: Report) -> None:
        around, now = self._around, time.monotonic()
        around.health.beat(self._name)
        if report.lines["inspected"]:
            self._waited = 0.0
            self._metrics.stages["inspect"].observe(now - self._reported_at)
        if report.failure:
            self._failing = self._failing[0] if self._failing else now, report.failure
            self._throttle.warn("engine", report.failure)
            around.health.set_fault(self._name, report.failure)
        elif self._failing and report.lines["inspected"]:
            self._failing = None
            around.health.set_fault(self._name, None)
        for observer in (around.view, around.tape, self._shadow):
            if observer:
                observer.note(report)
        around.deliver(report, self._received_at)
        self._reported_at = time.monotonic()

    def _recall(self, stream: str) -> Progress | None:
        try:
            with StoreReader(self._around.state_dir) as store:  # It may have been replaced.
                return store.mark(self._camera, stream)
        except StoreError as error:  # The stream then counts as new, and its past as lost.
            self._throttle.warn("store", str(error))
            return None
