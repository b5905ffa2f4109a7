"""The ways in which senders reach the daemon."""

import socket
import threading

import cv2
import imagezmq
import numpy as np
import pytest
import zmq

from linescan import Sender
from linescan.acquire.transport import receiver
from linescan.core.errors import FrameError, LinkError
from linescan.pipeline.stitch.stitcher import MAX_SKEW_LINES
from tests.rig import ANY_PORT, control_parts, frame_parts, until
from tests.toy import strip

SEAM = (60, 68, 8, 16)
RED_BLUE = {"model": "red-blue.onnx"}


def test_subscribing_to_a_publisher(rig):
    publisher = rig.socket(zmq.XPUB)
    publisher.bind(ANY_PORT)
    rig.start({"bind": None, "connect": publisher.last_endpoint.decode(), "socket": "sub"})
    publisher.recv()
    publisher.send_multipart(frame_parts(strip(128, 64, spots=[SEAM]), frame=2))
    publisher.send_multipart(control_parts("end"))
    rig.wait_for_lines(384)
    assert (rig.gaps(), rig.boxes()) == ([("lost", 0, 256)], [(316, 324, 8, 16)])
    assert rig.metric("loss_visible") == 1


def test_a_connecting_socket_recovers_from_an_oversized_part(rig, monkeypatch):
    monkeypatch.setattr(receiver, "MAX_PART_BYTES", 100_000)
    pusher = rig.socket(zmq.PUSH)
    pusher.bind(ANY_PORT)
    rig.start({"bind": None, "connect": pusher.last_endpoint.decode()})
    pusher.send_multipart(frame_parts(strip(2048, 64), line=0))
    until(lambda: rig.metric("messages_rejected_total", reason="too_large") == 1)
    pusher.send_multipart(frame_parts(strip(64, 64), line=2048))
    pusher.send_multipart(control_parts("end"))
    rig.wait_for_lines(2112)
    assert (rig.gaps(), rig.metric("disconnects_total")) == ([("lost", 0, 2048)], 1)


def test_a_socket_each_pairs_every_line_however_the_senders_race(rig):
    rig.start(RED_BLUE | {"bind": {"red": ANY_PORT, "blue": ANY_PORT}})
    lines = 4 * MAX_SKEW_LINES
    pixels = strip(lines, 16, 2, [(lines - 80, lines - 72, 4, 12)])

    def send(channel, height):
        with Sender(rig.endpoints[channel], stream="s", timeout=60) as sender:
            for top in range(0, lines, height):
                sender.send(pixels[top : top + height, :, channel])

    senders = [threading.Thread(target=send, args=pair) for pair in ((1, 100), (0, 2048))]
    for thread in senders:
        thread.start()
    for thread in senders:
        thread.join()
    rig.wait_for_lines(lines)
    assert (rig.gaps(), rig.boxes()) == ([], [(lines - 80, lines - 72, 4, 12)])


def test_a_channel_that_stops_is_a_gap_and_blocks_nothing(rig):
    rig.start(RED_BLUE | {"bind": {"red": ANY_PORT, "blue": ANY_PORT}})
    with Sender(rig.endpoints[0], timeout=60) as sender:
        for _ in range(40):
            sender.send(strip(1024, 16))
    until(lambda: rig.gaps() == [("unpaired", 0, 40 * 1024)])


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("replies", [True, False])
def test_imagezmq_works_unchanged(rig, replies, jpeg):
    camera = RED_BLUE | {"protocol": "imagezmq"}
    if replies:
        sender = imagezmq.ImageSender(rig.start(camera).endpoints[0])
    else:
        sender = imagezmq.ImageSender(ANY_PORT, REQ_REP=False)
        rig.start(camera | {"bind": None, "connect": sender.zmq_socket.last_endpoint.decode()})
    bgr = strip(256, 64, 3, [SEAM])[:, :, ::-1].copy()
    # JPEG would smooth less than this into the picture of a blind camera.
    bgr[:, :, :2] += np.random.default_rng(0).integers(30, size=(256, 64, 2), dtype=np.uint8)

    def send(image):
        if jpeg:
            return sender.send_jpg("cam", cv2.imencode(".jpg", image)[1])
        return sender.send_image("cam", image)

    with sender:
        until(lambda: [send(bgr[:32]), rig.metric("messages_total")][1])
        assert [send(bgr[:64]), send(bgr[64:])] == [b"OK" if replies else None] * 2
        [(top, bottom, *columns)] = until(rig.boxes)
    assert (top % 32, bottom - top, columns) == (28, 8, [8, 16])
    assert rig.metric("loss_visible") == 0


@pytest.mark.parametrize("bind", [ANY_PORT, "ipc://in"])
def test_nothing_is_lost_when_a_quick_sender_reuses_its_buffer_and_leaves(rig, bind):
    rig.start({"bind": bind})
    buffer = np.empty((64, 512, 1), np.uint8)
    plain, spotted = strip(64, 512), strip(64, 512, spots=[(8, 16, 8, 16)])
    with Sender(rig.endpoints[0], timeout=60) as sender:
        for index in range(200):
            buffer[:] = spotted if index % 2 else plain
            sender.send(buffer)
    rig.wait_for_lines(200 * 64)
    assert [box[0] for box in rig.boxes()] == list(range(72, 200 * 64, 128))


@pytest.fixture
def silent_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("frames", [1, 100])
def test_sending_to_nobody_is_an_error(silent_port, frames):
    with pytest.raises(LinkError, match="took nothing"), Sender(silent_port, timeout=0.2) as sender:
        for _ in range(frames):
            sender.send(strip(8, 8))


def test_a_dropping_sender_counts_on(silent_port):
    with Sender(silent_port, timeout=0, drop=True) as sender:
        for _ in range(100):
            sender.send(strip(8, 8))
    assert sender.line == 800
    assert 0 < sender.dropped_lines < 800


def test_a_sender_refuses_what_the_daemon_would(silent_port):
    with Sender(silent_port, timeout=0, drop=True) as sender:
        with pytest.raises(FrameError, match="float32"):
            sender.send(np.zeros((8, 8), np.float32))
        with pytest.raises(FrameError, match="promises 96 bytes"):
            sender.send(np.zeros(64, np.uint8), shape=(8, 8), pixel_format="Mono12p")
        assert sender.line == 0
