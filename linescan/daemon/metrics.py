"""Prometheus metrics: see docs/metrics.md. Every series exists before the first frame."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import get_args

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from linescan.core.camera_state import CameraState, StateReason
from linescan.core.errors import RejectReason
from linescan.core.events import Agreement, Defect, Event, Outcome, Periodic, Piece, Storm, Verdict
from linescan.core.frame import Channel, Control, Frame
from linescan.daemon.disagreement import ShadowAgreement
from linescan.pieces.counting import counts
from linescan.pipeline.detect.cells import Stage
from linescan.pipeline.report import Report
from linescan.pipeline.surface.faults import SATURATED_LEVEL
from linescan.pipeline.tiles.preprocess import planes_of

_COUNTERS = {
    "lines": ("Lines accounted for.", "camera", "outcome"),
    "messages": ("Messages received, rejected ones included.", "camera"),
    "messages_rejected": ("Messages that could not be used.", "camera", "reason"),
    "messages_unrecorded": ("Messages that should have been recorded, and were not.", "camera"),
    "disconnects": ("Times that a sender's link closed.", "camera"),
    "peers_refused": ("Handshakes refused, by a camera's socket or the publisher.", "socket"),
    "busy_seconds": ("Time spent inspecting. A rate of 1 is the camera's limit.", "camera"),
    "defects": ("Defects closed, without second sightings and nuisances.", "camera", "class"),
    "scored_pixels": ("The area that the screen, and the verifier, scored.", "camera", "stage"),
    "detections": ("What the CNN and the threshold detector saw.", "camera", "agreement"),
    "shadow_detections": ("What the live and the shadow model saw.", "camera", "agreement"),
    "pieces": ("Pieces finished, by their first verdict.", "camera", "verdict"),
    "periodic_marks": ("Repeating marks found.", "camera"),
    "storms": ("Times that defects were too many to report separately.", "camera"),
    "store_failures": ("Commits that failed.",),
    "events_never_stored": ("Events published, and given up on before the store recovered.",),
    "retention_dropped": ("Files, pictures and records that retention deleted.", "what"),
}
_GAUGES = {
    "camera_info": ("What inspects.", "camera", "model", "backend", "engine"),
    "loss_visible": ("0 if frames have no line or frame number to show a loss by.", "camera"),
    "moving": ("1 if the last heartbeat said that the surface moves.", "camera"),
    "last_frame_timestamp_seconds": ("When the last usable frame came.", "camera"),
    "last_heartbeat_timestamp_seconds": ("When the last heartbeat came.", "camera"),
    "last_standstill_timestamp_seconds": ("When one last said that the surface stands.", "camera"),
    "lag_seconds": ("From a recent frame's `time_ns` to its inspection.", "camera"),
    "brightness_ratio": ("Mean level of a recent frame, over full scale.", "camera", "channel"),
    "saturation_ratio": ("Saturated share of a recent frame.", "camera", "channel"),
    "queue_fill_ratio": ("How full the queue of events for the store is.",),
    "unstored_events": ("Events waiting for a failed store.",),
    "damaged_stores": ("Damaged stores that were set aside, and lie in the state folder.",),
    "disk_used_bytes": ("What the state folder holds.", "what"),
    "disk_free_bytes": ("Left on the state folder's disk.",),
    "disk_size_bytes": ("Of the state folder's disk.",),
    "reload_ok": ("0 if the last reload was refused, so that the old settings still run.",),
    "ready": ("1 if /readyz passes.",),
}
_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_SAMPLED_LINES, _SAMPLE_SECONDS = 16, 0.25


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.counters = {
            name: Counter(f"linescan_{name}_total", text, labels, registry=registry)
            for name, (text, *labels) in _COUNTERS.items()
        }
        self.gauges = {
            name: Gauge(f"linescan_{name}", text, labels, registry=registry)
            for name, (text, *labels) in _GAUGES.items()
        }
        stages = Histogram(
            "linescan_stage_seconds",
            "How long a block takes to inspect, an event to queue, and a batch to commit; "
            "and the total, from the message that showed an event to its publication.",
            ["stage"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.stages = {
            name: stages.labels(name) for name in ("inspect", "queue", "commit", "total")
        }
        for what in ("recordings", "pictures", "events", "undelivered_events"):
            self.counters["retention_dropped"].labels(what)
        for what in ("store", "recordings"):
            self.gauges["disk_used_bytes"].labels(what)
        self.gauges["reload_ok"].set(1)

    def show_states(self, states: Callable[[], Mapping[str, CameraState]]) -> None:
        self.registry.register(_States(states))


class _States(Collector):
    """Asked once a scrape, so that exactly one of a camera's series is 1."""

    def __init__(self, states: Callable[[], Mapping[str, CameraState]]) -> None:
        self._states = states

    def collect(self) -> Iterator[GaugeMetricFamily]:
        text, labels = "1 for what the camera is doing, and why.", ("camera", "state", "reason")
        family = GaugeMetricFamily("linescan_camera_state", text, labels=labels)
        for camera, state in self._states().items():
            for each in map(CameraState, get_args(StateReason)):
                family.add_metric((camera, each.activity, each.reason), each == state)
        yield family


class CameraMetrics:
    def __init__(self, metrics: Metrics, camera: str, channels: Sequence[Channel]) -> None:
        self._metrics, self._camera, self.channels = metrics, camera, channels
        self._sampled_at: dict[tuple[Channel, ...], float] = {}
        counters, gauges = metrics.counters, metrics.gauges
        self.stages = metrics.stages
        self._lines = self._by_label("lines", get_args(Outcome))
        self._detections = self._by_label("detections", get_args(Agreement))
        self._area = self._by_label("scored_pixels", get_args(Stage))
        self._pieces = self._by_label("pieces", get_args(Verdict))
        self.rejected = self._by_label("messages_rejected", get_args(RejectReason))
        self.shadow = self._by_label("shadow_detections", get_args(ShadowAgreement))
        self._periodic_marks = counters["periodic_marks"].labels(camera)
        self._storms = counters["storms"].labels(camera)
        self.messages = counters["messages"].labels(camera)
        self.disconnects = counters["disconnects"].labels(camera)
        self.busy_seconds = counters["busy_seconds"].labels(camera)
        self.unrecorded = counters["messages_unrecorded"].labels(camera)
        self._moving = gauges["moving"].labels(camera)
        self._last_heartbeat = gauges["last_heartbeat_timestamp_seconds"].labels(camera)
        self._last_standstill = gauges["last_standstill_timestamp_seconds"].labels(camera)
        self._last_frame = gauges["last_frame_timestamp_seconds"].labels(camera)
        self._lag = gauges["lag_seconds"].labels(camera)
        self._loss_visible = gauges["loss_visible"].labels(camera)
        self._loss_visible.set(1)
        self._light = {
            channel: [
                gauges[f"{name}_ratio"].labels(camera, channel)
                for name in ("brightness", "saturation")
            ]
            for channel in channels
        }
        self._info: tuple[str, ...] | None = None

    def describe(self, model: str, backend: str, engine: str, classes: Iterable[str]) -> None:
        info = self._metrics.gauges["camera_info"]
        if self._info:
            info.remove(*self._info)
        self._info = self._camera, model, backend, engine
        info.labels(*self._info).set(1)
        self._by_label("defects", sorted(classes))

    def note_control(self, control: Control) -> None:
        if control.kind == "heartbeat":
            self._last_heartbeat.set_to_current_time()
        if control.moving is not None:
            self._moving.set(control.moving)
        if control.moving is False:
            self._last_standstill.set_to_current_time()

    def sample(self, frame: Frame, received: float) -> None:
        """It looks at a frame now and then."""
        if received - self._sampled_at.get(frame.channels, -math.inf) <= _SAMPLE_SECONDS:
            return
        self._sampled_at[frame.channels] = received
        now = time.time()
        self._last_frame.set(now)
        self._lag.set(max(0, now - frame.time_ns / 1e9) if frame.time_ns else 0)
        self._loss_visible.set(frame.line is not None or frame.counter is not None)
        planes = (
            planes_of(frame.part(0, _SAMPLED_LINES), [*self._light]) if frame.pixels.size else {}
        )
        for channel, plane in planes.items():
            brightness, saturation = self._light[channel]
            brightness.set(plane.mean() / 255)
            saturation.set(float(np.mean(plane >= SATURATED_LEVEL)))

    def count_conclusion(self, event: Event) -> None:
        if event.revision == 0 and isinstance(event, Piece):
            self._pieces[event.verdict].inc()
        elif event.revision == 0 and isinstance(event, Periodic | Storm):
            (self._storms if isinstance(event, Storm) else self._periodic_marks).inc()

    def count(self, report: Report, events: Iterable[Event]) -> None:
        for defect in (event for event in events if isinstance(event, Defect)):
            if defect.state == "closed" and counts(defect):
                self._metrics.counters["defects"].labels(self._camera, defect.label).inc()
        for agreement, count in report.agreement.items():
            self._detections[agreement].inc(count)
        for stage, pixels in report.area.items():
            self._area[stage].inc(pixels)
        for outcome, count in report.lines.items():
            self._lines[outcome].inc(count)

    def _by_label(self, name: str, values: Iterable[str]) -> dict[str, Counter]:
        return {value: self._metrics.counters[name].labels(self._camera, value) for value in values}
