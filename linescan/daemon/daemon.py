"""Start the daemon's parts in order, watch them, and stop them in the reverse order."""

import gc
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from functools import partial
from threading import Event as Flag
from threading import Lock
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

import cv2

from linescan.acquire.gnss.reader import read_fixes
from linescan.acquire.recording.folder import RecordingFolder
from linescan.acquire.recording.recorder import Recorder
from linescan.acquire.transport.access import Refused
from linescan.acquire.transport.receiver import Receiver
from linescan.console.live import LiveView
from linescan.core.camera_state import CameraState
from linescan.core.errors import InputError, LinescanError, LinkError, StoreError
from linescan.core.frame import Control
from linescan.core.notice import Notice
from linescan.daemon.camera_watch import CameraWatch
from linescan.daemon.camera_worker import CameraWorker, Models, Observers, thread_name
from linescan.daemon.http import application, serving
from linescan.daemon.metrics import CameraMetrics, Metrics
from linescan.daemon.shadow import Shadow
from linescan.daemon.systemd import notify_systemd
from linescan.daemon.writer import Reconfiguration, Writer
from linescan.pieces.machine import Pieces, Viewpoint
from linescan.pieces.reviews import Decision
from linescan.plant.publisher import Publisher
from linescan.settings.cameras import CameraConfig
from linescan.settings.config import configure
from linescan.settings.reload import check_reloadable
from linescan.settings.schema import Settings
from linescan.store.lock import locked
from linescan.store.retention import Retention
from linescan.store.store import Store
from linescan.threads.health import Health
from linescan.threads.supervisor import JOIN_SECONDS, Supervisor
from linescan.threads.throttle import Throttle

if TYPE_CHECKING:
    from linescan.plant.mqtt.service import MqttService

HUNG_SECONDS = 60  # A supervisor's watchdog should act sooner, where there is one.

log = logging.getLogger(__name__)


class Daemon:
    """Inspects from entering the context until leaving it, which drains and closes everything."""

    def __init__(self, settings: Settings, stopping: Flag | None = None) -> None:
        self._config, self._stopping = configure(settings), stopping or Flag()
        self._metrics, self._health = Metrics(), Health()
        self._threads = Supervisor(self._health, self._stopping)
        self._notifying = Lock()
        self._workers: dict[str, CameraWorker] = {}
        self._watches: dict[str, CameraWatch] = {}
        self._camera_metrics = {
            each.camera.name: CameraMetrics(
                self._metrics, each.camera.name, each.model.spec.channels
            )
            for each in self._config.cameras
        }
        self.views = {camera.name: LiveView() for camera in settings.cameras}
        self.endpoints: dict[str, list[str]] = {}  # By camera, once they are open.
        self._metrics.show_states(self.states)
        self._metrics.gauges["ready"].set_function(lambda: not self._health.faults)

    def __enter__(self) -> Self:
        settings = self._config.settings
        cv2.setNumThreads(1)  # Each camera has a thread, and OpenCV's pool only adds CPU time.
        with ExitStack() as stack:
            try:
                mqtt = self._open(stack)
            except BaseException:
                self._stopping.set()
                raise
            self._stack = stack.pop_all()
        if mqtt:  # Only now, so that the first notice finds the cameras ready.
            mqtt.start(self._threads)
        if settings.gnss:
            follow = partial(self._follow_gnss, settings.gnss.source)
            self._stack.callback(self._threads.join, self._threads.start("gnss", follow))
        self._health.set_fault("daemon", None)
        notify_systemd("READY=1")
        log.info("ready: events on %s, the console at %s/", self.events_endpoint, self.url)
        return self

    @property
    def codes(self) -> Mapping[str, str]:
        return self._config.tables.codes

    def faults(self) -> list[str]:
        return self._health.faults

    def states(self) -> dict[str, CameraState]:
        watches = {name: self._watches.get(name) for name in self.views}
        return {
            n: watch.state() if watch else CameraState("starting") for n, watch in watches.items()
        }

    def review(self, decisions: Sequence[Decision]) -> None:
        self._writer.review(decisions)

    def notify(self, notice: Notice) -> list[str]:
        """Pass a notice to all of the cameras that it is for, or to none, and name them."""
        settings = self._config.settings
        names = [c.name for c in settings.cameras if notice.camera in (None, c.name, c.group)]
        if not names:
            raise InputError(f"there is no camera or group {notice.camera!r}")
        if notice.recipe not in (None, "default", *settings.recipes):
            raise InputError(f"there is no recipe {notice.recipe!r}")
        if not self._workers or self._stopping.is_set():
            raise LinkError("the daemon is not inspecting")
        with self._notifying:
            if behind := [name for name in names if self._workers[name].is_behind]:
                raise LinkError(f"camera {behind[0]} is too far behind to take a notice")
            for name in names:
                self._workers[name].notify(Control("notice", time_ns=time.time_ns(), notice=notice))
        return names

    def reload(self, settings: Settings) -> None:
        """Take up all of the new settings, or raise and take up none."""
        config = configure(settings)
        check_reloadable(self._config, config)
        with ExitStack() as stack:
            models = [self._load(each, stack) for each in config.cameras]
            stack.pop_all()  # Each camera closes its own.
        self._config = config  # Nothing can fail from here on.
        self._writer.submit(Reconfiguration(config.tables, config.limits))
        changes = []
        for each, loaded in zip(config.cameras, models, strict=True):
            changes.append(self._workers[each.camera.name].reload(loaded))
            self._describe(each, loaded)
        wait(changes, JOIN_SECONDS)

    def reload_when(self, asked: Flag, load: Callable[[], Settings]) -> None:
        def serve() -> None:
            while asked.wait() and not self._stopping.is_set():
                asked.clear()
                try:
                    self.reload(load())
                except LinescanError as error:
                    log.error("not reloaded, and the old settings run on: %s", error)
                    self._metrics.gauges["reload_ok"].set(0)
                else:
                    log.info("reloaded")
                    self._metrics.gauges["reload_ok"].set(1)

        # Building an engine may take longer than the watchdog waits.
        self._threads.start("reload", serve)

    def wait(self) -> None:
        """Return when told to stop, or when a part has failed."""
        while not self._stopping.wait(1):
            stalls = self._health.stalls
            if hung := [stall for stall in stalls if stall.seconds > HUNG_SECONDS]:
                self._threads.errors.append(LinescanError(str(hung[0])))
                return
            if not stalls:
                notify_systemd("WATCHDOG=1")

    def __exit__(self, *_: object) -> None:
        notify_systemd("STOPPING=1")
        self._health.set_fault("daemon", "stopping")
        self._stopping.set()
        self._stack.close()
        if self._threads.errors:
            raise self._threads.errors[0]

    def _open(self, stack: ExitStack) -> MqttService | None:
        settings, threads = self._config.settings, self._threads
        stack.enter_context(locked(settings.state_dir))
        mqtt = self._prepare_mqtt(stack)
        self._start_writer(mqtt, stack)
        app = application(settings, self._metrics, self._health, self)
        self.url = stack.enter_context(serving(settings.http, app, threads))
        workers = {each.camera.name: self._worker(each, stack) for each in self._config.cameras}
        gc.freeze()  # What was made at start-up need never be scanned again.
        for worker in workers.values():
            run = partial(worker.run, self._stopping)
            stack.callback(threads.join, threads.start(worker.name, run, essential=True))
        self._workers = workers
        return mqtt

    def _prepare_mqtt(self, stack: ExitStack) -> MqttService | None:
        """It closes after the writer, so that the last events go out too."""
        if (settings := self._config.settings).mqtt is None:
            return None
        from linescan.plant.mqtt.service import MqttService  # It needs an extra.

        registry = self._metrics.registry
        mqtt = MqttService(
            settings.mqtt, settings.state_dir, self.states, self.notify, self._health, registry
        )
        stack.callback(mqtt.close)
        return mqtt

    def _start_writer(self, mqtt: MqttService | None, stack: ExitStack) -> None:
        settings, _, tables, limits = self._config
        folder, publish = settings.state_dir, settings.publish
        refused, listeners = self._refusals_at("publish"), [mqtt.add_event] if mqtt else []
        publisher = Publisher(publish.bind, publish.access, refused, listeners)
        stack.callback(publisher.close)
        self.events_endpoint = publisher.endpoint
        store = stack.enter_context(Store(folder))
        cameras = [
            Viewpoint(c.name, c.group, c.side, bool(settings.gnss)) for c in settings.cameras
        ]
        with suppress(StoreError):  # The first commit will say what is wrong.
            for camera in cameras:
                if mqtt and (piece := store.last_piece(camera.camera)):
                    mqtt.remember(piece)
        retention = Retention(store, limits, mqtt.delivered if mqtt else lambda: math.inf)
        self._writer = writer = Writer(
            Pieces(store, cameras, tables),
            store,
            publisher,
            retention,
            self._metrics,
            self._camera_metrics,
            self._health,
        )
        stack.callback(
            self._threads.join, self._threads.start("writer", writer.run, essential=True)
        )
        stack.callback(writer.stop)

    def _worker(self, config: CameraConfig, stack: ExitStack) -> CameraWorker:
        name, settings = config.camera.name, self._config.settings
        metrics, health = self._camera_metrics[name], self._health
        models = self._load(config, stack)
        access, refused = config.settings.access, self._refusals_at(name)
        receiver = Receiver(config.links, metrics.disconnects.inc, access, refused)
        stack.callback(receiver.close)
        self.endpoints[name] = receiver.endpoints
        self._describe(config, models)
        self._watches[name] = watch = CameraWatch(
            time.monotonic,
            settings.silent_seconds,
            lambda: any(stall.thread == thread_name(name) for stall in health.stalls),
        )
        observers = Observers(
            metrics, health, watch, self.views[name], self._recorder(config, stack)
        )
        worker = CameraWorker(
            config.links, receiver, models, self._writer, observers, settings.state_dir
        )
        stack.callback(worker.close)
        return worker

    def _recorder(self, config: CameraConfig, stack: ExitStack) -> Recorder | None:
        if (record := config.settings.record) is None:
            return None
        name, state_dir = config.camera.name, self._config.settings.state_dir
        path = state_dir / "recordings" / quote(name, safe=" ").replace(".", "%2E")
        folder = RecordingFolder(path, round(record.quota_gb * 1e9), config.camera)
        recorder = Recorder(folder, record.keep, self._camera_metrics[name].unrecorded.inc)
        stack.callback(self._threads.start(f"recorder {name}", recorder.run).join, 5)
        stack.callback(recorder.stop)
        return recorder

    def _load(self, config: CameraConfig, stack: ExitStack) -> Models:
        """The engines close with the stack, unless their camera has closed them before."""
        engines, state_dir = stack.enter_context(ExitStack()), self._config.settings.state_dir
        scorer = config.open_shadow(state_dir, engines)
        metrics = self._camera_metrics[config.camera.name]
        shadow = Shadow(scorer, config.camera, metrics) if scorer else None
        return Models(config.open(state_dir, engines), shadow, engines)

    def _describe(self, config: CameraConfig, models: Models) -> None:
        name, scorer = config.camera.name, models.recipes[0].scorer
        model, backend, engine = scorer.model.id, scorer.backend, scorer.engine_name
        self._camera_metrics[name].describe(model, backend, engine, config.classes)
        where = " and ".join(self.endpoints[name])
        log.info(
            "camera %s: model %s, backend %s, engine %s, on %s", name, model, backend, engine, where
        )

    def _refusals_at(self, socket: str) -> Refused:
        counter, throttle = self._metrics.counters["peers_refused"].labels(socket), Throttle(socket)

        def note(message: str) -> None:
            counter.inc()
            throttle.warn("refused", message)

        return note

    def _follow_gnss(self, source: str) -> None:
        for fix in read_fixes(source, self._stopping):
            self._writer.submit(fix)
