import numpy as np
import pytest

from linescan.inference.scorer import Scorer
from tests.toy import Run, frame, spot_model, strip

PITCH = 0.25


@pytest.fixture(scope="module")
def scorer():
    return Scorer(spot_model())


def travel(*legs):
    """Frames from (pixels, millimetres travelled), numbered and placed one after another."""
    frames, line, position = [], 0, 1000.0
    for pixels, distance in legs:
        frames.append(frame(pixels, line, position_mm=(position, position + distance)))
        line, position = line + len(pixels), position + distance
    return frames


def test_the_encoder_gives_the_position(scorer):
    pixels = strip(128, 64, spots=[(40, 48, 8, 16)])
    run = Run(scorer, mm_per_column=0.5, offset_mm=100).push(*travel((pixels, 64))).finish()
    [defect] = run.defects
    assert (defect.along_mm, defect.across_mm) == ((1020, 1024), (104, 108))
    assert defect.size_mm == (4, 4)


def test_travelling_backwards_gives_a_rising_span(scorer):
    pixels = strip(128, 64, spots=[(40, 48, 8, 16)])
    run = Run(scorer).push(frame(pixels, direction=-1, position_mm=(1000, 936))).finish()
    assert run.defects[0].along_mm == (976, 980)


def test_a_mirrored_camera_counts_millimetres_down(scorer):
    pixels = strip(128, 64, spots=[(40, 48, 8, 16)])
    run = Run(scorer, mm_per_column=0.5, offset_mm=100, mirrored=True).push(frame(pixels)).finish()
    assert run.defects[0].across_mm == (92, 96)


def test_a_stop_on_a_defect_gives_one_event_of_its_true_size(scorer):
    pixels = strip(128, 64, spots=[(60, 68, 8, 16)])
    stare = np.repeat(pixels[63:64], 500, axis=0)
    frames = travel((pixels[:64], 16), (stare, 0), (stare, 0), (pixels[64:], 16))
    run = Run(scorer, mm_per_line=PITCH, mm_per_column=PITCH).push(*frames).finish()
    [defect] = run.defects
    assert (defect.lines, defect.size_mm) == ((60, 1068), (2, 2))
    assert run.total("lines") == {"inspected": 128, "idle": 1000}
    assert not run.gaps


def test_a_coarse_encoder_is_not_taken_for_a_stop(scorer):
    pixels = strip(128, 64)
    frames = travel(*((pixels[line : line + 1], float(line % 4 == 0)) for line in range(128)))
    assert Run(scorer).push(*frames).finish().total("lines") == {"inspected": 128}


def test_lines_that_ended_at_rest_are_not_lost_after_a_restart(scorer):
    run = Run(scorer).push(*travel((strip(64, 64), 16), (strip(64, 64), 0))).finish()
    assert run.progress.accounted == 128


def test_overspeed_is_one_gap_whose_lines_are_still_scored(scorer):
    plain, spotted = strip(64, 64), strip(64, 64, spots=[(8, 16, 8, 16)])
    frames = travel((plain, 16.5), (spotted, 24), (plain, 32), (plain, 16))
    run = Run(scorer, mm_per_line=PITCH).push(*frames).finish()
    assert run.gaps == [("overspeed", 64, 192)]
    assert [e.along_mm for e in run.events if hasattr(e, "reason")] == [(1016.5, 1072.5)]
    assert run.boxes == [(72, 80, 8, 16)]
    assert run.total("lines") == {"inspected": 128, "overspeed": 128}


def test_a_long_defect_keeps_its_start_across_stops(scorer):
    moving = strip(256, 64, spots=[(0, 256, 8, 16)])
    legs = [(strip(64, 64), 16), *[(moving, 64), (moving, 0)] * 40, (strip(64, 64), 16)]
    run = Run(scorer).push(*travel(*legs)).finish()
    [defect] = run.defects
    assert (defect.lines, defect.along_mm) == ((64, 64 + 79 * 256), (1016, 1016 + 40 * 64))
    assert {event.id for event in run.events} == {defect.id}
