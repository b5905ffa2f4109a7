"""Made-up buffers through the real relay, link and daemon."""

import json
from dataclasses import replace

import pytest
import zmq

from linescan.acquire.bridge.encoder import TickCounter
from linescan.acquire.bridge.grab import Grab, Incomplete
from linescan.acquire.bridge.relay import Relay
from linescan.acquire.bridge.uplink import Uplink
from tests.rig import ANY_PORT, until
from tests.toy import strip

SECOND = 10**9
UTC = 1_800_000_000 * SECOND
SPOT = (24, 32, 8, 16)


def grab(block_id, spots=(), **more):
    return Grab(strip(64, 64, spots=spots).tobytes(), "Mono8", 64, 64, block_id=block_id, **more)


class Bench:
    def __init__(self, endpoint, odometer=None, triggered=True, stream=None, **keys):
        self.warnings, self.now = [], 0
        self.uplink = Uplink(endpoint, stream, self._warn)
        self.relay = Relay(
            self.uplink, odometer, self._warn, keys, frame_lines=64, triggered=triggered, now_ns=0
        )

    def _warn(self, kind, _):
        self.warnings.append(kind)

    def take(self, *grabs):
        for item in grabs:
            self.relay.take(item, self.now, UTC + self.now)
        return self

    def wait(self, seconds):
        self.now += seconds * SECOND
        self.relay.tick(self.now)
        return self

    def end(self):
        self.relay.end()
        self.uplink.close()
        return self


class Listener:
    def __init__(self, rig):
        self.socket = rig.socket(zmq.PULL)
        self.socket.bind(ANY_PORT)
        self.endpoint = self.socket.last_endpoint.decode()

    def headers(self):
        found = []
        while not found or found[-1].get("control") != "end":
            found.append(json.loads(self.socket.recv_multipart()[0]))
        return found[:-1]

    def story(self):
        return [h.get("moving") if "control" in h else "frame" for h in self.headers()]


@pytest.mark.parametrize(
    "middle",
    [[], [Incomplete()], [replace(grab(65535), payload=b"short")]],
    ids=["absent", "incomplete", "short"],
)
def test_a_missing_frame_is_one_gap_and_later_lines_keep_their_numbers(rig, middle):
    bench = Bench(rig.start().endpoints[0])
    bench.take(grab(65533), grab(65534), *middle, grab(1, [SPOT])).end()
    rig.wait_for_lines(256)
    assert (rig.gaps(), until(rig.boxes)) == ([("lost", 128, 192)], [(216, 224, 8, 16)])
    assert len(bench.warnings) == 1


def test_frames_lost_first_and_last_are_gaps_of_the_piece(rig):
    Bench(rig.start().endpoints[0], piece="coil").take(Incomplete(), grab(2), Incomplete()).end()
    until(lambda: rig.gaps() == [("lost", 0, 64), ("lost", 128, 192)])
    assert rig.events(type="gap")[-1]["piece"] == "coil"


def test_an_old_defect_in_the_unfilled_rows_is_not_seen(rig):
    partial = grab(2, [(40, 48, 8, 16)], delivered_lines=20)
    Bench(rig.start().endpoints[0]).take(grab(1), partial, grab(3, [SPOT])).end()
    rig.wait_for_lines(148, outcome="inspected")
    assert (rig.gaps(), until(rig.boxes)) == ([], [(108, 116, 8, 16)])


@pytest.mark.parametrize("height", [1, 7, 16, 1000])
def test_the_height_of_frames_does_not_matter(rig, height):
    pixels, bench = strip(128, 64, spots=[(60, 68, 8, 16)]), Bench(rig.start().endpoints[0])
    bench.take(Grab(b"", "Mono8", 64, 0, block_id=0))
    for block_id, top in enumerate(range(0, 128, height), 1):
        rows = pixels[top : top + height]
        bench.take(Grab(rows.tobytes(), "Mono8", 64, len(rows), block_id=block_id))
    bench.end()
    rig.wait_for_lines(128)
    assert (rig.gaps(), until(rig.boxes)) == ([], [(60, 68, 8, 16)])


def test_ids_that_begin_anew_leave_a_gap_and_begin_a_stream(rig):
    Bench(rig.start().endpoints[0]).take(grab(500, [SPOT]), grab(1, [SPOT])).end()
    until(lambda: rig.boxes() == [SPOT, SPOT])
    assert rig.gaps() == [("lost", 64, 128)]
    assert len({event["stream"] for event in rig.events(type="defect")}) == 2


def test_encoder_counts_place_defects_forwards_at_rest_and_backwards(rig):
    bench = Bench(rig.start().endpoints[0], TickCounter(0.25, 15))
    counts = [32600, 88, 344, 343, 344, 88]
    for block_id, count in enumerate(counts):
        bench.take(grab(block_id, [SPOT] if block_id in (1, 4) else [], encoder_count=count))
    bench.end()
    rig.wait_for_lines(384)
    until(lambda: len(rig.boxes()) == 2)
    assert [event["along_mm"] for event in rig.events(type="defect")] == [[88, 96], [96, 104]]
    assert (rig.gaps(), rig.metric("lines_total", outcome="idle")) == ([], 128)


def test_a_frame_that_waits_for_the_next_count_is_not_called_lost(rig):
    listener = Listener(rig)
    bench = Bench(listener.endpoint, TickCounter(1, 32))
    bench.take(grab(1, encoder_count=0), grab(2, encoder_count=-64), Incomplete())
    bench.wait(1).wait(1).end()
    assert [(h["line"], h.get("position_mm"), h.get("direction")) for h in listener.headers()] == [
        (0, [0, -64], -1),
        (64, None, None),
        (64, [-64, -128], -1),
        (192, None, None),
    ]


def test_no_frame_is_called_idle_on_a_guess(rig):
    listener = Listener(rig)
    bench = Bench(listener.endpoint, TickCounter(1, 32))
    bench.take(grab(1, encoder_count=5), grab(2, encoder_count=5)).wait(2).take(grab(3)).end()
    frames = [header for header in listener.headers() if "control" not in header]
    assert [frame.get("position_mm") for frame in frames] == [[0, 0], None, None]
    assert bench.warnings == ["encoder"]


def test_after_a_standstill_motion_is_announced_before_the_frame(rig):
    listener = Listener(rig)
    Bench(listener.endpoint).wait(0).take(grab(1)).wait(1).wait(1).take(grab(2)).end()
    assert listener.story() == [None, "frame", True, False, True, "frame"]


def test_no_frame_goes_ahead_of_an_announcement_that_was_not_taken(rig, monkeypatch):
    listener = Listener(rig)
    bench = Bench(listener.endpoint).wait(2)
    real, answers = Uplink._has_room, [False]
    monkeypatch.setattr(Uplink, "_has_room", lambda *a: answers.pop() if answers else real(*a))
    bench.take(grab(1), grab(2)).end()
    headers = [(header["line"], header.get("moving")) for header in listener.headers()]
    assert headers == [(0, False), (64, True), (64, None)]


def test_a_free_running_camera_stands_still_when_its_encoder_does(rig):
    listener = Listener(rig)
    bench = Bench(listener.endpoint, TickCounter(1, 32), triggered=False)
    for block_id, count in enumerate([0, 64, 64, 64, 128]):
        bench.take(grab(block_id, encoder_count=count)).wait(1)
    bench.end()
    assert [told for told in listener.story() if told != "frame"][1:5] == [True, False, False, True]


def test_the_silence_of_a_camera_without_a_trigger_is_no_standstill(rig):
    listener = Listener(rig)
    bench = Bench(listener.endpoint, triggered=False).take(grab(1)).wait(1).wait(5).end()
    assert (listener.story(), bench.warnings) == (["frame", True, None], ["silent"])


def test_a_frame_that_waited_has_the_time_at_which_it_was_taken(rig):
    listener = Listener(rig)
    bench = Bench(listener.endpoint).take(grab(1, camera_ns=77 * SECOND))
    bench.now += 9 * SECOND
    bench.take(grab(2, camera_ns=78 * SECOND), grab(3)).end()
    assert [round((h["time_ns"] - UTC) / SECOND, 2) for h in listener.headers()] == [0, 1, 9]


def test_two_cameras_with_a_channel_each_are_paired(rig):
    rig.start({"model": "red-blue.onnx", "bind": {"red": ANY_PORT, "blue": ANY_PORT}})
    red = Bench(rig.endpoints[0], stream="paired", channels=("red",)).wait(0)
    blue = Bench(rig.endpoints[1], stream="paired", channels=("blue",)).wait(0)
    red.take(grab(1), grab(2, [SPOT]))
    blue.take(grab(900), grab(901)).end()
    red.end()
    assert (until(rig.boxes), rig.gaps()) == ([(88, 96, 8, 16)], [])


def test_what_a_restarting_daemon_missed_is_a_gap(rig):
    bench = Bench(rig.start({"bind": "ipc://in"}).endpoints[0]).take(grab(0))
    rig.wait_for_lines(1)
    rig.stop()
    bench.take(*map(grab, range(1, 100)))
    assert "daemon" in bench.warnings
    rig.start({"bind": "ipc://in"})
    until(lambda: bench.wait(1) and any(gap[2] == 6400 for gap in rig.gaps()))
    bench.take(grab(100, [SPOT])).end()
    rig.wait_for_lines(6400)
    assert until(rig.boxes) == [(6424, 6432, 8, 16)]
    lost = sum(stop - start for _, start, stop in rig.gaps())
    assert rig.metric("lines_total", outcome="inspected") + lost == 6400


def test_a_camera_without_ids_is_warned_of_and_never_kept_waiting(rig):
    bench = Bench(Listener(rig).endpoint).take(grab(0), grab(0))
    assert (bench.uplink.patience, bench.warnings) == (0, ["ids"])
    bench.end()


def test_within_a_piece_a_break_is_also_a_gap_of_unknown_length(rig):
    Bench(rig.start().endpoints[0], piece="coil").take(grab(500), grab(1)).end()
    until(lambda: rig.gaps() == [("lost", 64, 128), ("lost", 0, 0)])


def test_a_channel_that_begins_anew_is_not_paired_with_the_wrong_lines(rig):
    rig.start({"model": "red-blue.onnx", "bind": {"red": ANY_PORT, "blue": ANY_PORT}})
    red = Bench(rig.endpoints[0], stream="paired", channels=("red",)).take(grab(500))
    blue = Bench(rig.endpoints[1], stream="paired", channels=("blue",)).take(grab(1))
    until(lambda: rig.metric("messages_total") == 2)
    for block_id in range(1, 5):
        red.take(grab(block_id, [SPOT])).wait(1)
        blue.take(grab(block_id + 1)).wait(1)
    red.end()
    blue.end()
    rig.stop()
    assert rig.boxes() == []
    assert "unpaired" in {reason for reason, *_ in rig.gaps()}
