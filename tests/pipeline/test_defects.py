"""From scores to events: boxes, long defects, policies and a failing backend."""

import numpy as np
import pytest

from linescan.core.errors import BackendError
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from linescan.pipeline.detect.findings import ANNOUNCE_LINES
from tests.toy import SPOT, Run, cut, frame, spot_model, strip


@pytest.fixture
def scorer():
    return Scorer(spot_model())


def test_corners_are_inspected(scorer):
    corners = [(0, 4, 0, 4), (0, 4, 48, 49), (100, 101, 0, 4), (100, 101, 48, 49)]
    assert Run(scorer).push(frame(strip(101, 49, spots=corners))).finish().boxes == corners


def test_a_strip_smaller_than_a_tile_is_inspected(scorer):
    pixels = strip(2, 3, spots=[(0, 2, 0, 3)])
    assert Run(scorer).push(frame(pixels)).finish().boxes == [(0, 2, 0, 3)]


def test_a_diagonal_scratch_over_many_blocks_is_one_event(scorer):
    steps = [(40 * n, 40 * n + 40, 4 * n, 4 * n + 4) for n in range(200)]
    run = Run(scorer).push(*cut(strip(8000, 800, spots=steps), lambda: 300)).finish()
    assert run.boxes == [(0, 8000, 0, 800)]


def test_a_long_scratch_is_announced_before_it_ends_and_rarely(scorer):
    lines = 40 * ANNOUNCE_LINES
    run = Run(scorer).push(frame(strip(lines, 16, spots=[(0, lines, 4, 8)])))
    assert [event.lines.stop // ANNOUNCE_LINES for event in run.events] == [1, 2, 4, 8, 16, 32]
    events = run.finish().events
    assert len({event.id for event in events}) == 1
    assert [event.revision for event in events] == list(range(7))
    assert (events[-1].state, events[-1].lines) == ("closed", (0, lines))


def test_announced_defects_that_meet_become_one(scorer):
    arms = [(0, 5000, 4, 8), (8, 5000, 24, 28), (5000, 5004, 4, 28)]
    run = Run(scorer).push(frame(strip(6000, 32, spots=arms))).finish()
    survivor, absorbed = run.events[-2:]
    assert run.boxes == [(0, 5004, 4, 28)]
    assert (absorbed.state, absorbed.merged_into) == ("merged", survivor.id)


def test_a_pause_gives_out_what_is_complete(scorer):
    run = Run(scorer).push(frame(strip(100, 32, spots=[(40, 48, 8, 16)])))
    run.inspector.flush()
    assert run.boxes == [(40, 48, 8, 16)]


def test_events_carry_time_millimetres_and_a_picture(scorer):
    run = Run(scorer, mm_per_line=0.5, mm_per_column=0.25, pictures=True)
    pixels = strip(100, 200, spots=[(40, 48, 80, 96)])
    run.push(frame(strip(100, 200), time_ns=0), frame(pixels, 100, time_ns=1_500_000_000)).finish()
    (defect,) = run.defects
    assert defect.time == "1970-01-01T00:00:01.500000Z"
    assert (defect.along_mm, defect.across_mm, defect.size_mm) == ((70, 74), (20, 24), (4, 4))
    (picture,) = [report.pictures[defect.id] for report in run.reports if report.pictures]
    assert picture.shape == (1, 56, 64)
    assert (picture[0, 24:32, 24:40] == SPOT).all()


@pytest.mark.parametrize(
    ("decide", "expected"),
    [
        ("cnn", {40: ("cnn", "threshold"), 200: ("cnn",)}),
        ("threshold", {40: ("cnn", "threshold"), 120: ("threshold",)}),
        ("either", {40: ("cnn", "threshold"), 120: ("threshold",), 200: ("cnn",)}),
        ("both", {40: ("cnn", "threshold")}),
    ],
)
def test_decide_says_who_may_raise_an_event_and_leaves_the_tally_alone(scorer, decide, expected):
    pixels = strip(400, 32, spots=[(40, 44, 8, 12)])
    pixels[120:124, 8:12] = 10  # Dark, which this network ignores.
    pixels[160:] += 50  # Bright, but in steps too gentle for contrast.
    pixels[200:] += 50
    run = Run(scorer, decide=decide).push(frame(pixels)).finish()
    assert {defect.lines.start: defect.detectors for defect in run.defects} == expected
    assert run.total("agreement") == {"both": 1, "cnn_only": 1, "threshold_only": 1}


def test_a_failing_backend_gives_a_gap_and_never_a_clean_strip(scorer, monkeypatch):
    def fail(*block):
        raise BackendError("the device is gone")

    monkeypatch.setattr(scorer, "score", fail)
    run = Run(scorer).push(frame(strip(10_000, 32))).finish()
    assert run.gaps == [("engine", 0, 10_000)]
    assert {report.failure for report in run.reports} == {None, "the device is gone"}
    with pytest.raises(BackendError, match="not inspected"):
        defects_in(frame(strip(10, 32)), scorer)


def test_a_nan_makes_its_row_a_gap(scorer, monkeypatch):
    def spoil(*block, score=scorer.score):
        scores = score(*block)
        scores[:, 5, 2] = np.nan
        return scores

    monkeypatch.setattr(scorer, "score", spoil)
    run = Run(scorer).push(frame(strip(100, 32, spots=[(40, 48, 8, 16)]))).finish()
    assert (run.gaps, run.boxes) == ([("engine", 20, 24)], [(40, 48, 8, 16)])
    assert run.total("lines") == {"inspected": 96, "engine": 4}
