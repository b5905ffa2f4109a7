"""A blind camera's reason reaches the store, the metrics and the camera's state."""

import numpy as np
import pytest

from linescan.acquire.simulator import simulate_rail
from tests.rig import control_parts, frame_parts, until
from tools import camera_faults as faults

LINES, FRAME_LINES = 2048, 256


def send(rig, pixels):
    pusher = rig.pusher()
    for top in range(0, len(pixels), FRAME_LINES):
        pusher.send_multipart(frame_parts(pixels[top : top + FRAME_LINES], line=top))
    pusher.send_multipart(control_parts("heartbeat", line=len(pixels), moving=True))
    return pusher


def wait_until_blind(rig, reason):
    until(lambda: rig.metric("camera_state", state="blind", reason=reason))


def test_a_covered_lens(rig):
    pixels = simulate_rail(0, LINES, 128, cavities=0).pixels
    faults.cover(pixels, slice(512, LINES), np.random.default_rng(0), level=40, noise=2)
    pusher = send(rig.start({"model": "red-blue.onnx"}), pixels)
    wait_until_blind(rig, "covered")
    pusher.send_multipart(control_parts("end"))
    until(lambda: rig.gaps() == [("covered", 448, LINES)])
    assert rig.metric("lines_total", outcome="covered") == LINES - 448
    assert rig.metric("scored_pixels_total", stage="screened") == LINES * 128


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_a_mono_camera_on_a_red_and_blue_model_is_not_said_to_lose_lines(rig, channels):
    grey = simulate_rail(0, LINES, 128, cavities=0).pixels[:, :, :1]
    pusher = send(rig.start({"model": "red-blue.onnx"}), grey.repeat(channels, axis=2))
    pusher.send_multipart(control_parts("end", line=LINES))
    wait_until_blind(rig, "monochrome")
    until(lambda: rig.gaps() == [("monochrome", 0, LINES)])
    assert rig.metric("lines_total", outcome="lost") == 0
