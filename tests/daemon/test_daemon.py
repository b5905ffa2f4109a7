"""The daemon's behaviour, through real sockets."""

import json
import logging
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest

from linescan import Sender
from linescan.core.errors import BackendError, LinkError, StoreError
from linescan.daemon import camera_worker as station
from linescan.daemon.daemon import Daemon
from linescan.inference.engine import Engine
from linescan.settings.file import load_settings
from linescan.store.reader import FILE_NAME, StoreReader
from tests.rig import control_parts, frame_parts, until
from tests.toy import strip

SPOT = (40, 48, 8, 16)


def test_a_defect_is_stored_then_published_then_counted(rig):
    subscriber = rig.start().subscriber()
    pixels = strip(512, 64, spots=[SPOT])
    rig.pusher().send_multipart(frame_parts(pixels, line=0, piece="coil", time_ns=10**18))
    topic, body = subscriber.recv_multipart()  # With no `end`: a pause is enough.
    event = json.loads(body)
    assert (topic, rig.events()) == (b"defect", [event])
    assert (event["camera"], event["piece"], event["class"]) == ("left", "coil", "spot")
    assert (event["seq"], event["time"]) == (1, "2001-09-09T01:46:40.000000Z")
    with StoreReader(rig.state) as store:
        picture = cv2.imdecode(np.frombuffer(store.picture(event["id"]), np.uint8), -1)
    assert np.array_equal(picture, pixels[16:72, :40, 0])
    until(lambda: rig.metric("defects_total", camera="left", **{"class": "spot"}) == 1)


def test_every_series_exists_at_zero_and_no_frame_adds_one(rig):
    def series():
        return {(s.name, *s.labels.values()): s.value for s in rig.samples() if "line" in s.name}

    before = rig.start() and series()
    assert (rig.get("/healthz"), rig.get("/readyz")) == ((200, "ok\n"), (200, "ok\n"))
    for outcome in ("inspected", "idle", "lost", "unpaired", "engine", "frozen", "overspeed"):
        assert before["linescan_lines_total", "left", outcome] == 0
    with Sender(rig.endpoints[0]) as sender:
        for index in range(50):
            sender.restart()
            sender.send(strip(64, 64, spots=[SPOT]), piece=f"coil {index}")
    rig.wait_for_lines(50 * 64)
    assert series().keys() == before.keys()


def test_lost_frames_and_a_lost_tail_are_gaps(rig):
    pusher = rig.start().pusher()
    for line in (64, 128, 256):
        pusher.send_multipart(frame_parts(strip(64, 64), line=line))
    pusher.send_multipart(control_parts("end", line=400))
    rig.wait_for_lines(400)
    assert rig.gaps() == [("lost", 0, 64), ("lost", 192, 256), ("lost", 320, 400)]
    assert rig.metric("lines_total", outcome="inspected") == 192


def test_bad_messages_are_counted_and_cost_nothing_else(rig, caplog):
    pusher, pixels = rig.start().pusher(), strip(128, 64, spots=[(60, 68, 8, 16)])
    pusher.send_multipart(frame_parts(pixels[:64], line=0))
    header, payload = frame_parts(pixels, line=0, stream="other")
    for _ in range(500):
        for parts in ([b"junk"], [header, payload[1:]], [header, payload, b""]):
            pusher.send_multipart(parts)
    pusher.send_multipart([header, bytes(65 << 20)])
    pusher.send_multipart(frame_parts(pixels[64:], line=64))
    pusher.send_multipart(control_parts("end", line=128))
    rig.wait_for_lines(128)
    assert (rig.boxes(), rig.gaps()) == ([(60, 68, 8, 16)], [])
    counts = {"header": 500, "size": 500, "parts": 500, "too_large": 1, "channels": 0}
    assert {r: rig.metric("messages_rejected_total", reason=r) for r in counts} == counts
    assert 4 <= sum(record.levelno >= logging.WARNING for record in caplog.records) < 20


def test_a_dead_camera_does_not_stop_the_others(rig):
    rig.start({"name": "dead"}, {"name": "alive"})
    with Sender(rig.endpoints[1]) as sender:
        sender.send(strip(128, 64, spots=[SPOT]))
    rig.wait_for_lines(128, camera="alive")
    assert [event["camera"] for event in rig.events(type="defect")] == ["alive"]


def test_a_defect_in_the_overlap_counts_once(rig):
    shared = {"group": "top", "mm_per_line": 1, "mm_per_column": 1}
    rig.start(
        shared | {"name": "a"},
        shared | {"name": "b", "offset_mm": 112, "mirrored": True},
        shared | {"name": "below", "group": "bottom"},
    )
    pixels = strip(128, 112, spots=[(40, 48, 52, 60), (80, 88, 100, 108)])
    pixels[::2, -1] += 1
    views = pixels[:, :64], pixels[:, :47:-1], pixels[:, :64]
    for endpoint, view in zip(rig.endpoints, views, strict=True):
        with Sender(endpoint) as sender:
            sender.send(view, piece="coil")
    rig.wait_for_lines(3 * 128)
    events = {event["id"]: event for event in rig.events(type="defect")}
    [second] = [event for event in events.values() if "same_as" in event]
    assert {second["camera"], events[second["same_as"]]["camera"]} == {"a", "b"}
    assert (len(events), rig.metric("defects_total"), second["across_mm"]) == (4, 3, [52, 60])


def test_a_failed_store_is_loud_and_loses_nothing(rig):
    subscriber = rig.start().subscriber()
    with closing(sqlite3.connect(rig.state / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        rig.pusher().send_multipart(frame_parts(strip(256, 64, spots=[SPOT]), line=0))
        unstored = json.loads(subscriber.recv_multipart()[1])
        assert (unstored["stored"], rig.get("/readyz")[0]) == (False, 503)
        assert "locked" in rig.get("/readyz")[1]
    stored = json.loads(subscriber.recv_multipart()[1])
    assert (stored["id"], rig.events(), rig.get("/readyz")[0]) == (unstored["id"], [stored], 200)


def test_a_failing_backend_is_a_gap_and_then_the_end(rig, monkeypatch):
    def fail(self, block, first_row):
        raise BackendError("out of order")

    pusher = rig.start().pusher()
    monkeypatch.setattr(Engine, "logits", fail)
    pusher.send_multipart(frame_parts(strip(128, 64, spots=[SPOT]), line=0))
    pusher.send_multipart(control_parts("end"))
    rig.wait_for_lines(128, outcome="engine")
    assert rig.get("/readyz") == (503, "camera left: out of order\n")
    monkeypatch.setattr(station, "FAILING_SECONDS", 0)
    rig.daemon.wait()
    with pytest.raises(BackendError, match="camera left: out of order"):
        rig.stop()
    assert (rig.gaps(), rig.boxes()) == ([("engine", 0, 128)], [])


def test_after_a_restart_a_gap_runs_from_the_last_line(rig):
    rig.start().pusher().send_multipart(frame_parts(strip(128, 64, spots=[SPOT]), line=0))
    until(rig.events)
    rig.stop()
    pusher = rig.start().pusher()
    pusher.send_multipart(frame_parts(strip(64, 64), line=512))
    pusher.send_multipart(frame_parts(strip(128, 64, spots=[SPOT]), line=0))
    pusher.send_multipart(control_parts("end"))
    rig.wait_for_lines(576)
    assert (rig.gaps(), rig.boxes()) == ([("lost", 128, 512)], [SPOT, SPOT])


def test_two_daemons_cannot_share_a_store_or_a_port(rig):
    rig.start()
    with pytest.raises(StoreError, match="another daemon"):
        Daemon(load_settings(rig.config)).__enter__()
    other = load_settings(rig.configure({"bind": rig.endpoints[0]}))
    with pytest.raises(LinkError, match="already in use"):
        Daemon(other.model_copy(update={"state_dir": rig.folder / "other"})).__enter__()
    assert rig.get("/readyz")[0] == 200


def test_low_frames_keep_their_own_times_and_positions(rig):
    pixels = strip(2000, 64, spots=[(top, top + 8, 8, 16) for top in (204, 1000, 1700)])
    positions = np.cumsum([0, *[2.0] * 100, *[0.0] * 20, *[4.0] * 130])
    with Sender(rig.start().endpoints[0], timeout=60) as sender:
        for index, part in enumerate(np.split(pixels, 250)):
            sender.send(part, time_ns=index * 10**9, position_mm=positions[index : index + 2])
    rig.wait_for_lines(2000)
    found = [(event["time"][14:19], event["along_mm"]) for event in rig.events(type="defect")]
    assert found == [("00:25", [51, 53]), ("02:05", [220, 224]), ("03:32", [570, 574])]
    assert rig.metric("lines_total", outcome="idle") == 160
