"""Promises under fault, with a real process."""

import json
import os
import resource
import sqlite3
import threading
import time
from contextlib import closing, suppress

import numpy as np
import pytest
import zmq

from linescan import Sender
from linescan.acquire.recording.folder import RecordingFolder
from linescan.core.errors import LinescanError
from linescan.daemon import daemon
from linescan.inference.scorer import Scorer
from linescan.store.reader import FILE_NAME
from linescan.store.store import Store
from linescan.threads import health
from tests.rig import by_id, control_parts, frame_parts, until
from tests.toy import strip

KILLS = int(os.environ.get("KILLS", "10"))
SPOTTED = strip(256, 64, spots=[(40, 48, 8, 16)])


def received(subscriber, kind="defect"):
    while True:
        topic, body = subscriber.recv_multipart()
        if topic.decode() == kind:
            return json.loads(body)


def test_sigkill_at_random_moments_loses_nothing_in_silence(rig):
    rng, seen, line = np.random.default_rng(0), [], 0
    for _ in range(KILLS):
        subscriber, pusher = rig.spawn().subscriber(), rig.pusher()
        pusher.sndtimeo = 20
        killer = threading.Timer(rng.uniform(0.02, 0.3), rig.process.kill)
        killer.start()
        while rig.process.poll() is None:
            with suppress(zmq.Again):
                pusher.send_multipart(frame_parts(SPOTTED, line=line, piece="coil"))
                line += 256
        while subscriber.poll(50):
            seen.append(json.loads(subscriber.recv_multipart()[1]))
        subscriber.close(), pusher.close(linger=0)
    rig.start().pusher().send_multipart(control_parts("end", line=line + 1))
    until(lambda: any(gap[2] == line + 1 for gap in rig.gaps()))
    rig.stop()

    log = rig.events(every_revision=True)
    by_seq = {event["seq"]: event for event in log}
    assert len(seen) > KILLS
    assert all(by_seq[event["seq"]] == event for event in seen)
    assert len({(event["id"], event["revision"]) for event in log}) == len(log)
    covered = np.zeros(line + 1, int)
    for _, start, stop in rig.gaps():
        covered[start:stop] += 1
    found = {box[0] for box in rig.boxes()}
    assert (covered.max(), len(found)) == (1, len(rig.boxes()))
    assert all(top in found or covered[top] for top in range(40, line, 256))
    [piece] = rig.events(type="piece")
    assert piece["line_counts"]["lost"] == covered.sum()


def test_on_a_full_disk_events_go_out_and_are_stored_later(rig):
    subscriber = rig.spawn({"record": {"keep": "always"}}).subscriber()
    limits = resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE)
    with Sender(rig.endpoints[0]) as sender:
        sender.send(SPOTTED)
        assert "stored" not in received(subscriber)
        resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        sender.send(SPOTTED)
        unstored = received(subscriber)
        assert (unstored["stored"], rig.get("/readyz")[0], rig.get("/healthz")[0]) == (
            False,
            503,
            200,
        )
        until(lambda: rig.metric("messages_unrecorded_total") > 0)
        resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, limits)
        until(lambda: rig.get("/readyz")[0] == 200)
    assert (unstored["id"] in by_id(rig.events()), rig.stop()) == (True, 0)


def test_a_slow_disk_delays_events_and_not_inspection(rig, monkeypatch):
    released, append = threading.Event(), Store.append
    monkeypatch.setattr(Store, "append", lambda *both: released.wait() and append(*both))
    monkeypatch.setattr(health, "STALL_SECONDS", 0.5)
    rig.start()
    try:
        with Sender(rig.endpoints[0]) as sender:
            for _ in range(300):
                sender.send(SPOTTED)
        until(lambda: rig.metric("messages_total") == 301 and "writer" in rig.get("/healthz")[1])
        assert rig.metric("queue_fill_ratio") > 0
    finally:
        released.set()
    rig.wait_for_lines(300 * 256, outcome="inspected")
    assert len(rig.boxes()) == 300


def test_a_reader_cannot_keep_the_daemon_from_starting(rig):
    rig.start().stop()
    with closing(sqlite3.connect(rig.state / FILE_NAME)) as reader:
        reader.executescript("BEGIN; SELECT * FROM events")
        subscriber = rig.start().subscriber()
        rig.pusher().send_multipart(frame_parts(SPOTTED, line=0))
        assert received(subscriber)["stored"] is False
    until(rig.boxes)


def test_a_store_found_damaged_while_running_is_set_aside(rig):
    with Sender(rig.start().endpoints[0]) as sender:
        sender.send(SPOTTED)
    rig.wait_for_lines(256)
    rig.stop()
    with closing(sqlite3.connect(path := rig.state / FILE_NAME)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'pictures'")
    with path.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)
    subscriber = rig.start().subscriber()
    rig.pusher().send_multipart(frame_parts(SPOTTED, line=0))
    unstored, stored = received(subscriber), received(subscriber)
    assert (unstored["stored"], rig.events(), stored["id"]) == (False, [stored], unstored["id"])
    assert (rig.metric("damaged_stores"), rig.get("/readyz")[0]) == (1, 200)


def test_a_backend_that_hangs_fails_the_health_check_and_then_the_daemon(rig, monkeypatch):
    released, score = threading.Event(), Scorer.score
    rig.start()
    monkeypatch.setattr(Scorer, "score", lambda *given: released.wait() and score(*given))
    monkeypatch.setattr(health, "STALL_SECONDS", 0.3)
    monkeypatch.setattr(daemon, "HUNG_SECONDS", 0.5)
    rig.pusher().send_multipart(frame_parts(SPOTTED, line=0))
    until(lambda: "camera left: stalled" in rig.get("/healthz")[1])
    rig.daemon.wait()
    released.set()
    with pytest.raises(LinescanError, match="stalled"):
        rig.stop()


def test_scores_that_are_not_numbers_are_a_gap_and_it_recovers(rig, monkeypatch):
    score, pusher = Scorer.score, rig.start().pusher()
    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "score", lambda *given: score(*given) * np.nan)
        pusher.send_multipart(frame_parts(SPOTTED, line=0, piece="a"))
        pusher.send_multipart(control_parts("end"))
        rig.wait_for_lines(256, outcome="engine")
    assert (rig.get("/readyz")[0], rig.events(type="piece")[0]["verdict"]) == (503, "unknown")
    pusher.send_multipart(frame_parts(SPOTTED, line=256))
    until(rig.boxes)
    assert rig.get("/readyz")[0] == 200


def test_frames_stamped_with_any_time_change_only_the_times(rig):
    pixels, now = strip(768, 64, spots=[(250, 262, 8, 16), (506, 518, 8, 16)]), time.time_ns()
    with Sender(rig.start().endpoints[0]) as sender:
        for part, when in zip(np.split(pixels, 3), (now, 0, 2**63 - 1), strict=True):
            sender.send(part, time_ns=when)
    rig.wait_for_lines(768, outcome="inspected")
    times = [event["time"][:4] for event in rig.events(type="defect")]
    assert (times, rig.get("/readyz")[0]) == ([time.strftime("%Y", time.gmtime()), "1970"], 200)


def test_logs_can_be_json(rig):
    rig.spawn(log="json").stop()
    assert json.loads(rig.log.splitlines()[-1])["message"] == "stopped"


@pytest.mark.parametrize("thread", ["recorder left", "writer", "camera left"])
def test_a_thread_that_dies_fails_the_health_check(rig, monkeypatch, thread):
    rig.start({"record": {"keep": "always"}})
    place = {"r": (RecordingFolder, "write"), "w": (Store, "append"), "c": (Scorer, "score")}
    monkeypatch.setattr(*place[thread[0]], lambda *_, **__: 1 / 0)
    rig.pusher().send_multipart(frame_parts(SPOTTED, line=0))
    until(lambda: f"{thread}: dead" in rig.get("/healthz")[1])
    with pytest.raises(ZeroDivisionError):
        rig.stop()
