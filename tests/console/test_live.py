from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from linescan.acquire.simulator.mill import simulate_coil
from linescan.console import live
from linescan.console.live import LiveView
from linescan.console.viewfinder import ROWS
from linescan.core.camera_state import CameraState
from linescan.core.geometry import Span
from linescan.pipeline.report import Accounted, Report
from tests.made_events import defect
from tests.toy import frame, strip


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def decoded(picture):
    return cv2.imdecode(np.frombuffer(picture.jpeg, np.uint8), cv2.IMREAD_UNCHANGED)


def test_speed_is_that_of_the_last_seconds(clock):
    view = LiveView()
    for step in range(8):
        clock.now += 0.5
        lines = Accounted(Span(0, 100), "inspected", (500 - 50 * step, 450 - 50 * step), None)
        view.add_report(Report(accounted=[lines]))
    status = view.status("left", CameraState(""), None)
    assert (status.lines_per_s, status.speed_m_s) == (200, 0.1)


@pytest.mark.parametrize(("width", "height"), [(128, 50), (1000, 7), (1000, 3000)])
def test_a_box_lies_on_its_defect_however_frames_are_cut(clock, width, height):
    view, pixels = LiveView(), strip(6000, width, 2, [(5400, 5460, 60, 120)])
    assert view.picture() is None
    for line in range(0, len(pixels), height):
        for index, name in enumerate(("red", "blue")):
            view.add_frame(
                frame(pixels[line : line + height, :, index : index + 1], channels=(name,)), line
            )
    found = defect(lines=Span(5400, 5460), columns=Span(60, 120))
    view.add_report(
        Report([found, defect(id="old"), defect(id="other", stream="t", lines=found.lines)])
    )
    clock.now += 1
    picture = view.picture()
    assert ([box.id for box in picture.defects], picture.lines.stop) == (["d"], 6000)
    columns, rows = np.nonzero(decoded(picture)[:, :, 2] > 175)
    step = picture.lines.length / ROWS
    assert picture.lines.start + step * rows.mean() == pytest.approx(5430, abs=step + 1)
    assert step * columns.mean() == pytest.approx(90, abs=step + 1)


def test_unwatched_it_keeps_only_the_last_frame(clock):
    view = LiveView()
    for line in range(0, 1000, 100):
        view.add_frame(frame(strip(100, 64)), line)
    assert (decoded(view.picture()).mean(axis=0) > 50).sum() == 100


def test_a_counter_that_steps_back_begins_a_new_picture(clock):
    view = LiveView()
    view.picture()
    clock.now += 1
    view.add_frame(frame(strip(100, 64)), 0)
    view.add_frame(frame(strip(10, 64)), 50)
    assert (decoded(view.picture()).mean(axis=0) > 50).sum() == 10


def test_set_up_shows_edges_saturation_and_focus():
    def aim(pixels, **header):
        view = LiveView()
        view.add_frame(frame(pixels[:, :, None], **header), 0)
        return view.aim()

    pixels = next(simulate_coil(0).stretches())
    left, right = np.flatnonzero(pixels[-1] > 60)[[0, -1]]
    sharp = aim(pixels)
    assert sharp.edges == pytest.approx((left, right), abs=6)
    assert aim(cv2.blur(pixels, (5, 5))).profiles[0].focus < sharp.profiles[0].focus / 2
    assert aim(pixels.astype(np.uint16) << 4, bits=12).profiles == sharp.profiles
    assert aim(pixels[:1, 200:201]).edges is None
    pixels[:, 400:490] = 255
    assert aim(pixels).profiles[0].saturated == pytest.approx(0.1, abs=0.01)
