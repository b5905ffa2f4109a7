"""What the daemon records replays to the events that it gave."""

import threading

import numpy as np
import pytest
from mcap.reader import make_reader

from linescan import Sender
from linescan.acquire.recording import recorder
from linescan.acquire.recording.format import RecordingWriter
from linescan.core.errors import InputError
from tests.rig import frame_parts, linescan, printed, until, without
from tests.toy import read_source, strip

SPOTS = [(top, top + 10, 9, 19) for top in range(301, 20_000, 4999)]


def recordings(rig):
    return sorted((rig.state / "recordings" / "left").iterdir())


def replayed(rig, *paths, model="grey.onnx"):
    return printed("inspect", *paths, "--model", rig.folder / model)


def assert_defects_replay(rig, first=0):
    defects = [event for event in replayed(rig, *recordings(rig)) if event["type"] == "defect"]
    assert defects == without(rig.events(type="defect")[first:], "seq") != []


def feed(rig, pixels, height=250):
    with Sender(rig.endpoints[0], timeout=60) as sender:
        for top in range(0, len(pixels), height):
            sender.send(pixels[top : top + height], piece="coil")
    rig.wait_for_lines(len(pixels))


def test_a_recording_replays_to_identical_events(rig):
    settings = {"model": "red-blue.onnx", "bits": 12, "channels": ["blue", "red"], "mm_per_line": 2}
    rig.start(settings | {"record": {"keep": "always"}})
    pixels = strip(640, 64, 2, [(60, 68, 8, 16), (600, 608, 8, 16)])[:, :, ::-1].astype("u2") * 16
    with Sender(rig.endpoints[0], stream="s") as sender:
        for piece in ("first", "second"):
            sender.skip(3)
            for top in range(0, 640, 64):
                sender.send(pixels[top : top + 64], piece=piece)
            sender.end()
            sender.restart("s")
    rig.wait_for_lines(2 * 643)
    rig.stop()
    live = without(rig.events(), "seq")
    assert len(live) == 8
    first, second = recordings(rig)
    assert replayed(rig, first.parent, model="red-blue.onnx") == live
    assert replayed(rig, second, model="red-blue.onnx") == live[4:]
    with first.open("rb") as file:
        assert make_reader(file).get_summary().statistics.message_count == 11

    rig.state.rename(rig.folder / "yesterday")
    rig.start({"model": "red-blue.onnx", "mm_per_line": 2})
    assert linescan("send", rig.folder / "yesterday", "--to", rig.endpoints[0]).returncode == 0
    rig.wait_for_lines(2 * 643)
    assert without(rig.events(), "seq") == live


def test_the_quota_holds_and_what_is_left_replays_alike(rig):
    rig.start({"record": {"keep": "always", "quota_gb": 0.001}})
    feed(rig, strip(20_000, 100, spots=SPOTS))
    rig.stop()
    assert 0.6e6 < sum(path.stat().st_size for path in recordings(rig)) <= 1e6
    assert_defects_replay(rig, first=-1)


def test_clips_around_defects_replay_alike(rig):
    rig.start({"record": {"keep": "defects"}})
    feed(rig, strip(20_000, 100, spots=SPOTS))
    rig.stop()
    assert len(recordings(rig)) == len(SPOTS)
    assert sum(path.stat().st_size for path in recordings(rig)) < 1.6e6
    assert_defects_replay(rig)


def test_frames_without_numbers_replay_alike(rig):
    pusher = rig.start({"record": {"keep": "defects"}}).pusher()
    for part in np.split(strip(6000, 64, spots=[SPOTS[1]]), 24):
        pusher.send_multipart(frame_parts(part))
    until(lambda: rig.metric("messages_total") == 24)
    rig.stop()
    assert_defects_replay(rig)


def test_a_recording_cut_at_any_byte_is_read_up_to_there(rig):
    rig.start({"record": {"keep": "always"}})
    feed(rig, strip(40, 16), height=8)
    rig.stop()
    [path] = recordings(rig)
    whole, counts = path.read_bytes(), []
    for size in range(whole.index(b"array-1.0"), len(whole), 7):
        path.write_bytes(whole[:size])
        counts.append(len(list(read_source(path))))
    assert (counts, set(counts)) == (sorted(counts), set(range(7)))
    path.write_bytes(whole.replace(b'"shape"', b'"shope"'))
    with pytest.raises(InputError, match="is damaged"):
        list(read_source(path))


def test_a_stalled_disk_does_not_stall_inspection(rig, monkeypatch):
    unstuck, write = threading.Event(), RecordingWriter.write
    monkeypatch.setattr(RecordingWriter, "write", lambda *both: unstuck.wait() and write(*both))
    monkeypatch.setattr(recorder, "QUEUED_BYTES", 100_000)
    rig.start({"record": {"keep": "always"}})
    try:
        feed(rig, strip(20_000, 100, spots=SPOTS))
        assert len(rig.boxes()) == len(SPOTS)
        assert rig.metric("messages_unrecorded_total") > 0
    finally:
        unstuck.set()
