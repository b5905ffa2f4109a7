"""Holes, edge damage and breaks are found by their shape, whatever the model makes of them."""

import cv2
import numpy as np
import pytest

from linescan.core.geometry import Span
from linescan.core.rules import Rule
from linescan.inference.graph.layers import Convolution
from linescan.inference.graph.write_chain import tile_network
from linescan.inference.model import make_model
from linescan.inference.scorer import Scorer
from tests.pipeline.scenes import dark_model
from tests.toy import Run, cut, frame, spot_model
from tools.missing_metal import box_of, crack, cut_out, fracture, hole, notch, slit

WIDTH, STRIP, ALL = 480, Span(60, 420), Span(0, 480)
FLAWS = {
    "hole": ("hole", lambda size, rng, on: hole(size, rng, on, 8)),
    "large hole": ("hole", lambda size, rng, on: hole(size, rng, on, 45)),
    "notch": ("edge_damage", lambda size, rng, on: notch(size, rng, on, 30, 60, "square")),
    "crack": ("edge_damage", lambda size, rng, on: crack(size, rng, on, 80, 8)),
    "slit": ("edge_damage", lambda size, rng, on: slit(size, rng, on, 8, 300)),
    "endless slit": ("edge_damage", lambda size, rng, on: slit(size, rng, on, 8, size[0])),
    "break": ("break", lambda size, rng, on: fracture(size, rng, on, 12)),
    "ragged break": ("break", lambda size, rng, on: fracture(size, rng, on, 90, 0.2, 15)),
}


@pytest.fixture(scope="module")
def blind_to_dark():
    return Scorer(spot_model(stride=8))


@pytest.fixture(scope="module")
def sees_dark():
    return Scorer(dark_model(stride=8))


@pytest.fixture(scope="module")
def calls_dark_a_joint():
    spec = dark_model(stride=8).with_spec(classes=("clean", "joint"), nuisance=("joint",)).spec
    weights = np.zeros((2, 1, spec.tile, spec.tile))
    weights[1, 0, 4:-4, 4:-4] = -0.002
    layer = Convolution(weights, np.array([0, -weights.sum() * 80]))
    return Scorer(make_model(tile_network([layer], 1, spec.tile), spec))


def steel(rng, surface=STRIP, lines=900, sway=0, channels=1):
    """Streaked and grainy. `sway` is the steepest wander, in columns a line."""
    shift = sway * 100 * np.sin(np.arange(lines) / 100)[:, None]
    columns = np.arange(WIDTH) - shift
    is_steel = ((columns >= surface.start) & (columns < surface.stop)) | (surface == ALL)
    levels = np.where(is_steel, 135 + rng.normal(0, 5, WIDTH), 4)[:, :, None]
    return (levels + rng.normal(0, 1.5, (lines, WIDTH, channels))).clip(0, 255).astype(np.uint8)


def inspect(scorer, pixels, **camera):
    return Run(scorer, **camera).push(frame(pixels)).finish()


def shapes(run):
    return [each.label for each in run.defects if "shape" in each.detectors]


@pytest.mark.parametrize("surface", [STRIP, ALL])
@pytest.mark.parametrize("flaw", FLAWS)
def test_missing_metal_is_one_event_of_its_class(blind_to_dark, sees_dark, flaw, surface):
    label, outline = FLAWS[flaw]
    for seed, scorer, decide in (0, blind_to_dark, "both"), (1, sees_dark, "cnn"):
        rng = np.random.default_rng(seed)
        pixels = steel(rng, surface)
        gone = outline(pixels.shape, rng, surface)
        [defect] = inspect(scorer, cut_out(pixels, gone, rng), decide=decide).defects
        assert (defect.label, defect.score, defect.detectors[-1]) == (label, 1, "shape")
        assert ("cnn" in defect.detectors) == (scorer is sees_dark)
        assert defect.cnn_class == ("dark" if scorer is sees_dark else None)
        lines, columns = box_of(gone)
        assert defect.lines == pytest.approx(lines, abs=24)
        assert defect.columns == pytest.approx(columns.clipped(*surface), abs=24)


@pytest.mark.parametrize("centre", [(0, 200), (479, 200), (200, 0), (200, 399)])
def test_a_hole_at_the_border_of_the_picture_is_found(blind_to_dark, centre):
    rng = np.random.default_rng(0)
    gone = cv2.circle(np.zeros((400, WIDTH), np.uint8), centre, 16, 1, -1) > 0
    assert shapes(inspect(blind_to_dark, cut_out(steel(rng, ALL, 400), gone, rng))) == ["hole"]


def test_a_long_bite_is_one_event(blind_to_dark):
    rng = np.random.default_rng(0)
    pixels = steel(rng, lines=2400)
    gone = np.zeros(pixels.shape[:2], bool)
    gone[500:1900, :200] = True
    [bite] = inspect(blind_to_dark, cut_out(pixels, gone, rng)).defects
    assert (bite.label, bite.lines) == ("edge_damage", pytest.approx((500, 1900), abs=12))


def test_what_is_only_dark_is_no_hole(blind_to_dark):
    rng = np.random.default_rng(0)
    pixels = steel(rng)
    gone = hole(pixels.shape, rng, STRIP, 20)
    mottled = cut_out(pixels, gone, rng)
    mottle = cv2.GaussianBlur(rng.normal(0, 200, gone.shape), (0, 0), 3).clip(0, 60)
    mottled[gone, 0] += mottle[gone].astype(np.uint8)
    for dark in mottled, cut_out(pixels, gone, rng, blur=5), cut_out(pixels, gone, rng, level=50):
        assert not shapes(inspect(blind_to_dark, dark))


def test_a_background_that_is_not_in_view_may_be_grey(blind_to_dark):
    rng = np.random.default_rng(0)
    pixels, gone = steel(rng, ALL, 300), np.zeros((300, WIDTH), np.uint8)
    gone = cv2.ellipse(gone, (200, 150), (32, 16), 0, 0, 360, 1, -1) > 0
    assert shapes(inspect(blind_to_dark, cut_out(pixels, gone, rng, 55, 1))) == ["hole"]
    assert not shapes(inspect(blind_to_dark, cut_out(pixels, gone, rng, 55, 1, blur=4)))


def test_a_shadow_in_one_channel_is_no_hole():
    rng, scorer = np.random.default_rng(0), Scorer(spot_model(("red", "blue"), stride=8))
    pixels = steel(rng, ALL, 300, channels=2)
    both = cut_out(pixels, hole(pixels.shape, rng, ALL, 12), rng)
    assert shapes(inspect(scorer, both)) == ["hole"]
    assert not shapes(inspect(scorer, np.dstack([both[:, :, 0], pixels[:, :, 1]])))


@pytest.mark.parametrize("surface", ["auto", "all"])
@pytest.mark.parametrize("sway", [0.1, 0.25, 0.4])
def test_wander_is_no_edge_damage(blind_to_dark, sway, surface):
    pixels = steel(np.random.default_rng(0), lines=1500, sway=sway)
    assert not inspect(blind_to_dark, pixels, surface=surface).defects


@pytest.mark.parametrize("surface", [STRIP, ALL])
@pytest.mark.parametrize("before", [30, 400])
@pytest.mark.parametrize("form", ["square", "slanted", "tongue", "fishtail"])
def test_a_head_and_a_tail_are_not_missing_metal(blind_to_dark, form, before, surface):
    rng, across = np.random.default_rng(0), np.linspace(-1, 1, WIDTH)
    ends = {"square": 0, "slanted": 1 + across, "tongue": across**2, "fishtail": 1 - across**2}
    pixels = steel(rng, surface, 1600)
    lines = np.arange(1600)[:, None]
    gone = np.minimum(lines, 1599 - lines) < before + 80 * ends[form] + 0 * across
    assert not shapes(inspect(blind_to_dark, cut_out(pixels, gone, rng)))


@pytest.mark.parametrize("lines", [100, 300])
def test_a_long_dark_run_is_a_gap_and_no_break(blind_to_dark, lines):
    rng = np.random.default_rng(0)
    pixels = steel(rng, ALL, 1200)
    run = inspect(blind_to_dark, cut_out(pixels, fracture(pixels.shape, rng, ALL, lines), rng))
    assert (shapes(run), [gap[0] for gap in run.gaps]) == ([], ["dark"])


@pytest.mark.parametrize(
    ("gap", "label"),
    [
        ({"lines": 12}, "joint"),
        ({"lines": 30}, "break"),
        ({"lines": 120}, "break"),
        ({"lines": 12, "slope": 0.15}, "break"),
        ({"lines": 12, "jag": 12}, "break"),
    ],
)
def test_only_a_straight_square_and_narrow_gap_is_a_joint(calls_dark_a_joint, gap, label):
    rng = np.random.default_rng(0)
    pixels = steel(rng)
    gone = fracture(pixels.shape, rng, STRIP, **gap)
    [event] = inspect(calls_dark_a_joint, cut_out(pixels, gone, rng)).defects
    assert (event.label, event.nuisance) == (label, label == "joint")


@pytest.mark.parametrize(("slope", "label"), [(0, "joint"), (0.3, "break")])
def test_a_gap_with_soft_sides_is_judged_by_its_course(calls_dark_a_joint, slope, label):
    rng = np.random.default_rng(0)
    pixels = steel(rng)
    gone = fracture(pixels.shape, rng, STRIP, 30, slope)
    [event] = inspect(calls_dark_a_joint, cut_out(pixels, gone, rng, blur=3.5)).defects
    assert event.label == label


def test_a_stain_beside_a_joint_does_not_make_it_a_break(calls_dark_a_joint):
    rng = np.random.default_rng(0)
    pixels, gone = steel(rng), np.zeros((900, WIDTH), bool)
    gone[400:410] = gone[410:425, 100:200] = True
    [event] = inspect(calls_dark_a_joint, cut_out(pixels, gone, rng)).defects
    assert event.label == "joint"


def test_a_small_notch_is_found_among_the_shadows_of_a_pattern(blind_to_dark):
    rng = np.random.default_rng(0)
    pixels, shadows = steel(rng, ALL, 200), np.zeros((200, WIDTH), np.uint8)
    for left in range(30, 430, 24):
        cv2.line(shadows, (left, 70), (left + 30, 130), 1, 3)
    pixels[shadows > 0, 0] = rng.integers(22, 30, shadows.sum())
    gone = cv2.circle(np.zeros_like(shadows), (0, 100), 8, 1, -1) > 0
    [notch] = inspect(blind_to_dark, cut_out(pixels, gone, rng)).defects[:1]
    assert (notch.columns.start, notch.detectors[-1]) == (0, "shape")


def test_the_dark_bands_of_a_flickering_lamp_are_no_breaks(blind_to_dark):
    rng = np.random.default_rng(0)
    pixels = steel(rng, ALL, 2000)
    gone = np.broadcast_to(np.arange(2000)[:, None] % 200 >= 170, (2000, WIDTH)).copy()
    run = inspect(blind_to_dark, cut_out(pixels, gone, rng, blur=0))
    assert (shapes(run), [gap[0] for gap in run.gaps]) == ([], ["flicker"])


@pytest.mark.parametrize("by", ["nuisance", "rule"])
def test_a_tolerated_hole_hides_no_scratch_that_runs_through_it(by):
    rng, model = np.random.default_rng(0), dark_model(stride=8)
    scorer = Scorer(model.with_spec(nuisance=("hole",) * (by == "nuisance")))
    rules = (Rule(classes=("hole",) * (by == "rule")),)
    pixels = steel(rng, ALL, 400)
    gone = cv2.circle(np.zeros((400, WIDTH), np.uint8), (200, 200), 20, 1, -1) > 0
    [alone] = inspect(scorer, cut_out(pixels, gone, rng), rules=rules).defects
    assert (alone.label, alone.nuisance) == ("hole", by == "nuisance")
    pixels[200:, 192:208] //= 2
    defects = inspect(scorer, cut_out(pixels, gone, rng), rules=rules).defects
    assert sorted(each.label for each in defects) == ["dark", "hole"]


@pytest.mark.parametrize("seed", range(6))
def test_frame_height_and_pauses_change_no_event(sees_dark, seed):
    rng, surface = np.random.default_rng(seed), (STRIP, ALL)[seed % 2]
    pixels = steel(rng, surface, 6000, sway=0.05)
    for flaw in rng.choice([name for name in FLAWS if name != "endless slit"], 9):
        pixels = cut_out(pixels, FLAWS[flaw][1](pixels.shape, rng, surface), rng)
    pixels = cut_out(pixels, notch(pixels.shape, rng, surface, 90, 1500), rng)
    rules = (Rule(classes=("hole",) * (seed % 3 == 0)),)
    whole, run = inspect(sees_dark, pixels, rules=rules), Run(sees_dark, rules=rules)
    for each in cut(pixels, lambda: rng.integers(1, 120)):
        run.push(each)
        if rng.random() < 0.5:
            run.inspector.flush()
    assert len(shapes(whole)) >= 5
    assert {each.id: each for each in run.finish().defects} == {e.id: e for e in whole.defects}


@pytest.mark.parametrize("size", [(1, 1), (5, 100), (100, 5), (60, 41), (300, 55)])
def test_the_smallest_pictures_are_taken(blind_to_dark, size):
    rng = np.random.default_rng(0)
    pixels = steel(rng, ALL, size[0])[:, : size[1]]
    gone = cv2.circle(np.zeros(size, np.uint8), (size[1] // 2, size[0] // 2), 10, 1, -1) > 0
    found = shapes(inspect(blind_to_dark, cut_out(pixels, gone, rng)))
    assert found == ["hole"] or min(size) < 20
