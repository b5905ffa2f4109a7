from dataclasses import replace

import numpy as np
import pytest

from linescan.acquire.simulator import simulate_rail
from linescan.core.frame import Control
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from tests.pieces.line import END, Line, notice
from tests.toy import Run, cut, frame, spot_model, strip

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


@pytest.fixture(scope="module")
def rail():
    return Scorer(load_model("rail"))


def simulated(lines, cavities=0, seed=2):
    return simulate_rail(seed, lines, 96, cavities=cavities, confusers=0).pixels


def standing(pixels, lines, flicker=0.03):
    """The last line, again and again, under a lamp that flickers."""
    rng, gains = np.random.default_rng(0), 1 + flicker * np.sin(np.arange(lines) / 30)
    levels = pixels[-1] * gains[:, None, None] + rng.normal(0, 2, (lines, *pixels.shape[1:]))
    return levels.clip(0, 255).round().astype(np.uint8)


def judged(scorer, frames, height=None, **camera):
    line = Line(scorer, **{"mm_per_line": None} | camera)
    for whole in frames:
        step = height or len(whole.pixels)
        line.push(*(whole.part(top, top + step) for top in range(0, len(whole.pixels), step)))
    [piece] = line.push(END).of("piece")
    return piece, line


def found(line):
    return [(defect.id, defect.box, defect.same_as) for defect in line.of("defect")]


@pytest.mark.parametrize("mm_per_line", [None, PITCH])
@pytest.mark.parametrize("step", [10, 16, 48, 100])
def test_a_coarse_encoder_gives_the_same_events_at_any_frame_height(rail, step, mm_per_line):
    pixels = simulated(768, 5)
    _, fine = judged(rail, travel((pixels, 768 * PITCH)))
    for height in (3, 8, 32, 256):
        frames = cut(pixels, lambda: height)  # noqa: B023
        for index, each in enumerate(frames):
            ends = (each.line + 5, each.line + 5 + height)
            position = tuple(line // step * step * PITCH for line in ends)
            frames[index] = replace(each, position_mm=position)
        piece, line = judged(rail, frames, mm_per_line=mm_per_line)
        assert (piece.line_counts, piece.doubts) == ({"inspected": 768}, ())
        assert found(line) == found(fine) != []
        assert not line.of("gap")


@pytest.mark.parametrize("height", [None, 50])
def test_lines_that_change_while_the_encoder_stands_are_scored_and_in_doubt(rail, height):
    clean, bad = np.split(simulated(1024), 2), simulated(512, 3)
    piece, _ = judged(rail, travel((clean[0], 128), (clean[1], 0)), height)
    assert (piece.verdict, piece.doubts) == ("unknown", ("encoder_stuck",))
    piece, line = judged(rail, travel((bad, 0)), height)
    assert (piece.verdict, piece.line_counts) == ("hold", {"inspected": 512})
    assert found(line) == found(judged(rail, travel((bad, 128)))[1])


@pytest.mark.parametrize(("lines", "doubts"), [(60, ()), (128, ("encoder_stuck",))])
def test_the_travel_on_both_sides_of_a_stop_must_fit_in_one_step(rail, lines, doubts):
    before, first, second, after = np.split(simulated(768), [256, 256 + lines, 256 + 2 * lines])
    uncounted = np.vstack([first, standing(first, 512 - 2 * lines), second])
    assert judged(rail, travel((before, 64), (uncounted, 0), (after, 64)))[0].doubts == doubts


def test_a_covered_lens_does_not_bear_out_a_stuck_encoder(rail):
    before, seen, after = np.split(simulated(544), [256, 288])
    uncounted = np.vstack([seen, standing(np.full_like(seen, 60), 500, flicker=0)])
    piece, _ = judged(rail, travel((before, 64), (uncounted, 0), (after, 64)))
    assert "encoder_stuck" in piece.doubts


def test_a_mark_that_passes_a_stuck_encoder_on_plain_surface_is_found(scorer):
    plain = strip(1000, 64, spots=[(500, 508, 8, 16)])
    piece, _ = judged(scorer, travel((strip(64, 64), 16), (plain, 0)))
    assert (piece.verdict, piece.doubts) == ("hold", ("encoder_stuck",))


@pytest.mark.parametrize("height", [None, 7])
@pytest.mark.parametrize("lamp_goes_off", [False, True])
def test_noise_and_a_lamp_are_no_motion(rail, height, lamp_goes_off):
    before, after = np.split(simulated(512), 2)
    stop = standing(before, 1000)
    stop[300:700] //= 50 if lamp_goes_off else 1
    piece, _ = judged(rail, travel((before, 64), (stop, 0), (after, 64)), height)
    assert (piece.verdict, piece.line_counts) == ("pass", {"idle": 1000, "inspected": 512})


@pytest.mark.parametrize("height", [None, 4])
@pytest.mark.parametrize("sense", [1, -1])
def test_with_no_direction_a_change_of_sense_is_a_reversal(rail, sense, height):
    pixels = simulated(512, 3)
    step, again = 128 * sense, pixels ^ 1  # The very same lines would be repeats.
    frames = travel((pixels, step), (pixels[::-1], -step), (again, step))
    told = [replace(each, direction=way) for each, way in zip(frames, (1, -1, 1), strict=True)]
    piece, line = judged(rail, frames, height)
    assert found(line) == found(judged(rail, told)[1])
    assert len(found(line)) == 3 * sum(piece.counts.values()) > 0


def test_the_sense_of_the_encoder_outlives_the_daemon(rail):
    forwards, backwards = travel((simulated(512), -128), (simulated(512, 3)[::-1], 128))
    line = Line(rail, mm_per_line=None).push(forwards).stop().start().push(backwards, END)
    assert line.verdicts == ["hold"]


def test_a_start_that_rolls_back_a_little_does_not_set_the_sense(rail):
    piece, _ = judged(rail, travel((simulated(64), -5), (simulated(512, 3), 128)))
    assert piece.verdict == "hold"


def at(*ends, **keys):
    return [
        frame(strip(100, 32), 100 * index, position_mm=position, **keys)
        for index, position in enumerate(ends)
    ]


@pytest.mark.parametrize(
    ("frames", "leap"),
    [
        (at((0, 25), (5000, 4975)), (25, 5000)),
        (at((0, 50), (-5000, -5025)), (-5000, 50)),
        (at((0, 25), (-5000, -4975)), (-5000, 25)),
        (at((0, 25), (25, 25), (900, 900)), (25, 900)),
        (at((0, 25), (25, 900), (900, 925)), (25, 900)),
        (at((0, 25), (25, 900)), (25, 900)),
        (at((0, 900), (900, 925)), (0, 900)),
        (at((0, 1), (1, 25), (25, 100), (100, 125), (125, 126), (126, 126)), None),
    ],
    ids=["reversal", "reversal back", "back", "at rest", "inside", "last", "first", "speeds"],
)
def test_a_leap_is_a_gap_wherever_it_occurs(scorer, frames, leap):
    piece, line = judged(scorer, frames)
    assert [gap.along_mm for gap in line.of("gap")] == [leap] * bool(leap)
    assert piece.verdict == ("unknown" if leap else "pass")


@pytest.mark.parametrize(("start", "verdict"), [(900, "unknown"), (0, "pass"), (-900, "pass")])
def test_a_leap_at_a_boundary_is_on_both_pieces_and_a_reset_on_neither(start, verdict):
    first, second = at((0, 100), (start, start + 100), piece="a")
    assert Line().push(first, replace(second, piece="b"), END).verdicts == [verdict] * 2
    assert Line().push(first, END, replace(second, piece="b"), END).verdicts == ["pass"] * 2


def test_a_leap_is_on_both_sides_of_a_notice():
    late = Line().push(*at((0, 100), (900, 1000)), notice(piece="b", line=100), END)
    frames = at((0, 25), (25, 50), (50, 900), (900, 925))
    early = Line(mm_per_line=None).push(notice(piece="b", line=250), *frames, END)
    assert late.verdicts == early.verdicts == ["unknown"] * 2


def test_a_creep_after_a_stop_does_not_make_a_leap_of_the_frame_before(scorer):
    frames = travel((strip(100, 32), 100), (strip(128, 32), 0), (strip(20, 32), 20))
    assert judged(scorer, frames)[0].verdict == "pass"


@pytest.mark.parametrize("where", ["between frames", "in a frame", "at a restart"])
def test_a_reset_in_the_middle_of_a_piece_is_a_gap_and_adds_no_length(where):
    pixels, line = strip(1000, 32, spots=[(500, 508, 8, 16)]), Line(mm_per_line=None)
    line.push(frame(pixels, piece="a", position_mm=(0, 1000)), END)
    line.push(frame(strip(1000, 32), 1000, piece="b", position_mm=(22000, 23000)))
    if where == "at a restart":
        line.stop().start()
    ends = (23000 if where == "in a frame" else 0, 1000)
    line.push(frame(pixels, 2000, position_mm=ends), END)
    assert line.of("piece")[1].length_m == 2
    assert [(gap.piece, gap.along_mm) for gap in line.of("gap")] == [("b", (0, 23000))]
    assert [(each.along_mm, each.from_head_m) for each in line.of("defect")][1:] == [
        ((500, 508), 1.5)
    ]


STILL = Control("heartbeat", "s", 100, moving=False, time_ns=0)


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [
        ({"time_ns": 10**9}, "idle"),
        ({"time_ns": 12 * 10**9}, "dark"),
        ({"stream": "t", "line": 0}, "dark"),
        ({"line": 0}, "dark"),
    ],
    ids=["in time", "not repeated", "new stream", "restart"],
)
def test_standing_still_expires(scorer, keys, outcome):
    dark = frame(np.zeros((512, 32, 1), np.uint8), **{"line": 100} | keys)
    run = Run(scorer).push(frame(strip(100, 32)), STILL, dark).finish()
    assert run.total("lines") == {"inspected": 100, outcome: 512}


@pytest.mark.parametrize("is_true", [True, False])
def test_a_picture_that_changes_takes_away_a_heartbeats_excuse(rail, is_true):
    pixels = simulated(612)
    lit = standing(pixels[:100], 512) if is_true else pixels[100:]
    run = Run(rail).push(frame(pixels[:100]), STILL, frame(lit, 100), frame(lit // 50, 612))
    assert run.finish().gaps == ([] if is_true else [("dark", 612, 1124)])


@pytest.mark.parametrize("names", [[frame(strip(100, 32), piece="a"), END], None])
def test_a_new_stream_is_not_between_the_pieces_of_the_last(scorer, names):
    names = names or [notice(piece="a"), frame(strip(100, 32)), notice(piece=None)]
    dark = np.zeros((512, 32, 1), np.uint8)
    run = Run(scorer).push(*names, frame(dark, 100), END, frame(dark, stream="t")).finish()
    assert run.total("lines") == {"inspected": 100, "idle": 512, "dark": 512}
