"""Start the daemon's parts in order, watch them, and stop them in the reverse order."""

import gc
import logging
import shutil
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import partial
from threading import Event as Flag
from threading import Thread
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import cv2

from linescan.acquire.gnss.reader import read_fixes
from linescan.acquire.recording.folder import RecordingFolder
from linescan.acquire.recording.recorder import Recorder
from linescan.acquire.transport.access import Refused
from linescan.acquire.transport.receiver import Receiver
from linescan.console.live import DaemonHandle, LiveView
from linescan.core.errors import InputError, LinescanError, LinkError
from linescan.core.fix import Fix
from linescan.core.notice import Notice
from linescan.core.times import timestamp
from linescan.daemon.camera_worker import CameraWorker, Surroundings
from linescan.daemon.http import application, serving
from linescan.daemon.metrics import CameraMetrics, Metrics
from linescan.daemon.shadow import Shadow
from linescan.daemon.tape import Tape
from linescan.daemon.writer import Outlet, Writer
from linescan.pieces.ledger import Ledger
from linescan.pieces.locator import Locator
from linescan.pieces.pending import Journal
from linescan.pieces.sightings import Sightings
from linescan.pieces.tracker import Clerk
from linescan.pipeline.pipeline import Choose
from linescan.plant.publisher import Publisher
from linescan.settings.cameras import CameraConfig, configure, limits_of, read_tables
from linescan.settings.reload import check_reloadable
from linescan.settings.schema import Settings
from linescan.store.lock import locked
from linescan.store.retention import Retention
from linescan.store.store import DAMAGED, Store
from linescan.threads.health import Health, tell_systemd
from linescan.threads.throttle import Throttle

if TYPE_CHECKING:
    from linescan.plant.mqtt.service import MqttService

JOIN_SECONDS = 10
HUNG_SECONDS = 60  # A supervisor's watchdog should act sooner, where there is one.

log = logging.getLogger(__name__)


class Daemon:
    """Inspects from entering the context until leaving it, which drains and closes everything."""

    def __init__(self, settings: Settings, stopping: Flag | None = None) -> None:
        self._settings, self._stopping = settings, stopping or Flag()
        self._metrics, self._health = Metrics(), Health()
        self._sightings: defaultdict[tuple[str, str | None], Sightings] = defaultdict(Sightings)
        self._views = {camera.name: LiveView() for camera in settings.cameras}
        self._failures: list[BaseException] = []
        self._stations: dict[str, CameraWorker] = {}
        self._backends = ExitStack()
        self._delivery: MqttService | None = None
        self.endpoints: dict[str, list[str]] = {}  # By camera, once they are open.

    def __enter__(self) -> Self:
        settings = self._settings
        self._cameras = configure(settings)
        cv2.setNumThreads(1)  # Each camera has a thread, and OpenCV's pool only adds CPU time.
        with ExitStack() as stack:
            stack.enter_context(locked(settings.state_dir))
            publisher = Publisher(
                settings.publish.bind, settings.publish.access, self._refusals_at("publish")
            )
            stack.callback(publisher.close)
            self._start_writer(publisher, stack)
            daemon = DaemonHandle(
                self.writer.submit, self.notify, lambda: self._health.faults, self._views
            )
            app = application(settings, self._metrics, self._health, daemon)
            self.url = stack.enter_context(serving(settings.http, app))
            stack.callback(lambda: self._backends.close())  # A reload replaces it.
            stations = {each.camera.name: self._station(each, stack) for each in self._cameras}
            gc.freeze()  # What was made at start-up need never be scanned again.
            for name, station in stations.items():
                stack.callback(self._join, self._start(name, partial(station.run, self._stopping)))
            if settings.gnss:
                stack.callback(
                    self._join, self._start("gnss", partial(self._follow, settings.gnss.source))
                )
            self._stations, self._stack = stations, stack.pop_all()
        if self._delivery:  # Only now, so that the first notice finds the cameras ready.
            self._delivery.start()
        self.events_endpoint = publisher.endpoint
        self._health.set_fault("daemon", None)
        tell_systemd("READY=1")
        log.info("ready: events on %s, the console at %s/", publisher.endpoint, self.url)
        return self

    def notify(self, notice: Notice) -> list[str]:
        """Pass a notice to the cameras that it is for, and name them."""
        cameras = self._settings.cameras
        names = [c.name for c in cameras if notice.camera in (None, c.name, c.group)]
        if not names:
            raise InputError(f"there is no camera or group {notice.camera!r}")
        if notice.recipe not in (None, "default", *self._settings.recipes):
            raise InputError(f"there is no recipe {notice.recipe!r}")
        if not self._stations or self._stopping.is_set():
            raise LinkError("the daemon is not inspecting")
        for name in names:
            self._stations[name].notify(notice)
        return names

    def reload(self, settings: Settings) -> None:
        """Take up all of the new settings, or raise and take up none."""
        cameras = configure(settings)
        check_reloadable(self._settings, settings, self._cameras, cameras)
        with ExitStack() as backends:
            opened = [self._open(each, backends) for each in cameras]
            old, self._backends = self._backends, backends.pop_all()
        self._backends.push(old)  # They stay open until every camera has let go of them.
        self._settings, self._cameras, self.retention.limits = (
            settings,
            cameras,
            limits_of(settings),
        )
        changes: list[Future[Any]] = [self.writer.submit(partial(read_tables, settings))]
        for each, (choose, shadow) in zip(cameras, opened, strict=True):
            changes.append(self._stations[each.camera.name].equip(choose, shadow))
            self._describe(each, choose)
        if not wait(changes, JOIN_SECONDS).not_done:
            old.close()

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

        self._start("reload", serve)  # Building an engine may take longer than the watchdog waits.

    def wait(self) -> None:
        """Return when told to stop, or when a part has failed."""
        while not self._stopping.wait(1):
            if hung := self._health.stalled_for(HUNG_SECONDS):
                self._failures.append(LinescanError(hung[0]))
                return
            if not self._health.stalls:
                tell_systemd("WATCHDOG=1")

    def __exit__(self, *_: object) -> None:
        tell_systemd("STOPPING=1")
        self._health.set_fault("daemon", "stopping")
        self._stopping.set()
        self._stack.close()
        if self._failures:
            raise self._failures[0]

    def _start_writer(self, publisher: Publisher, stack: ExitStack) -> None:
        settings, gauges = self._settings, self._metrics.gauges
        store = stack.enter_context(Store(folder := settings.state_dir))
        ledger = Ledger(Journal(store))
        read_tables(settings, ledger)
        ledger.close_abandoned()
        self.retention = retention = Retention(store, limits_of(settings))
        self._prepare_mqtt(publisher, stack)
        self.writer = Writer(ledger, publisher, retention, self._metrics, self._health)
        self.writer.outlets = {
            each.camera.name: self._outlet(each, ledger) for each in self._cameras
        }
        stack.callback(self._join, self._start("writer", self.writer.run))
        stack.callback(self.writer.stop)
        gauges["ready"].set_function(lambda: not self._health.faults)
        gauges["damaged_stores"].set_function(lambda: len([*folder.glob(DAMAGED)]))
        gauges["disk_free_bytes"].set_function(lambda: shutil.disk_usage(folder).free)
        gauges["disk_size_bytes"].set_function(lambda: shutil.disk_usage(folder).total)

    def _prepare_mqtt(self, publisher: Publisher, stack: ExitStack) -> None:
        """It closes after the writer, so that the last events go out too."""
        if self._settings.mqtt is None:
            return
        from linescan.plant.mqtt.service import MqttService  # It needs an extra.

        self._delivery = delivery = MqttService(
            self._settings.mqtt,
            self._settings.state_dir,
            [camera.name for camera in self._settings.cameras],
            self.notify,
            self._health,
            self._metrics.registry,
        )
        stack.callback(delivery.close)
        publisher.listeners.append(delivery.hear)
        self.retention.delivered = lambda: delivery.outbox.cursor.seq

    def _refusals_at(self, socket: str) -> Refused:
        counter, throttle = self._metrics.counters["peers_refused"].labels(socket), Throttle(socket)

        def note(message: str) -> None:
            counter.inc()
            throttle.warn("refused", message)

        return note

    def _outlet(self, equipment: CameraConfig, ledger: Ledger) -> Outlet:
        name, group, side = equipment.camera.name, equipment.settings.group, equipment.camera.side
        sightings = self._sightings[group, side] if group else None
        clerk = Clerk(name, ledger, sightings, Locator(ledger) if self._settings.gnss else None)
        channels = equipment.model.spec.channels
        return Outlet(clerk, channels, CameraMetrics(self._metrics, name, channels))

    def _station(self, equipment: CameraConfig, stack: ExitStack) -> CameraWorker:
        name, record = equipment.camera.name, equipment.settings.record
        metrics, state_dir = self.writer.outlets[name].metrics, self._settings.state_dir
        choose, shadow = self._open(equipment, self._backends)
        access, refused = equipment.settings.access, self._refusals_at(name)
        receiver = Receiver(equipment.links, metrics.disconnects.inc, access, refused)
        stack.callback(receiver.close)
        self.endpoints[name] = receiver.endpoints
        self._describe(equipment, choose)
        tape = None
        if record:
            folder = state_dir / "recordings" / quote(name, safe=" ").replace(".", "%2E")
            shelf = RecordingFolder(folder, round(record.quota_gb * 1e9), equipment.camera)
            tape = Tape(Recorder(shelf, record.keep, metrics.unrecorded.inc))
            stack.callback(tape.recorder.close)
        deliver, view = partial(self.writer.deliver, name), self._views[name]
        show = partial(self._delivery.see, name) if self._delivery else None
        around = Surroundings(
            equipment.links, receiver, state_dir, deliver, metrics, self._health, view, tape, show
        )
        return CameraWorker(around, choose, shadow)

    def _open(self, equipment: CameraConfig, backends: ExitStack) -> tuple[Choose, Shadow | None]:
        state_dir, camera = self._settings.state_dir, equipment.camera
        scorer = equipment.open_shadow(state_dir, backends)
        metrics = self.writer.outlets[camera.name].metrics
        shadow = Shadow(scorer, camera, metrics) if scorer else None
        return equipment.open(state_dir, backends), shadow

    def _describe(self, equipment: CameraConfig, choose: Choose) -> None:
        name, model, backend = equipment.camera.name, equipment.model, choose(None, None)[0].backend
        outlet = self.writer.outlets[name]
        outlet.metrics.describe(model.id, backend, equipment.classes)
        outlet.clerk.amendments.setup_for = equipment.setup_for
        frames = " and ".join(self.endpoints[name])
        log.info("camera %s: model %s, backend %s, on %s", name, model.id, backend, frames)

    def _follow(self, source: str) -> None:
        def enter(fix: Fix, ledger: Ledger) -> None:
            when = timestamp(fix.time_ns // 10**9 * 10**9) or ""  # One a second draws the trace.
            ledger.journal.changes.fixes.append((when, fix.latitude, fix.longitude))
            for outlet in self.writer.outlets.values():
                if outlet.clerk.locator:
                    outlet.clerk.locator.add_fix(fix)

        for fix in read_fixes(source, self._stopping):
            self.writer.submit(partial(enter, fix))

    def _start(self, name: str, work: Callable[[], None]) -> Thread:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._failures.append(error)
                self._stopping.set()

        thread = Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    def _join(self, thread: Thread) -> None:
        thread.join(JOIN_SECONDS)
        if thread.is_alive():
            self._failures.append(LinescanError(f"{thread.name} is stuck, and was left behind"))
