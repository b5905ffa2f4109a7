"""A camera that sends lit, changing lines and yet is blind never reads as clean."""

import itertools
from functools import cache

import numpy as np
import pytest

from linescan.acquire.simulator import Look, simulate_rail
from linescan.core.calibration import Calibration, Response
from linescan.core.errors import FrameError
from linescan.core.frame import Control
from linescan.inference.scorer import Scorer
from tests.pipeline.scenes import STEEL, Scene, dark_model, noisy
from tests.toy import Run, cut, frame, spot_model
from tools import camera_faults as faults

LINES, WIDTH = 2048, 320
SPOILED = slice(700, 1500)
RED_BLUE = ("red", "blue")


@pytest.fixture(scope="module")
def scorer():
    return Scorer(spot_model(RED_BLUE, tile=16, stride=16))


@cache
def _rail(seed, **look):
    return simulate_rail(seed, LINES, WIDTH, cavities=0, look=Look(**look)).pixels


def rail(seed=0, **look):
    return _rail(seed, **look).copy()


def gaps_in(scorer, pixels, **camera):
    return Run(scorer, **camera).push(frame(pixels)).finish().gaps


def missed(gaps):
    """The first and the last line of gaps that follow one another."""
    assert all(one[2] == other[1] for one, other in itertools.pairwise(gaps))
    return gaps[0][1], gaps[-1][2]


def longest(gaps):
    return max(gaps, key=lambda gap: gap[2] - gap[1])[0]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("reason", faults.REASONS)
def test_each_fault_is_a_gap_with_its_reason_whatever_the_framing(scorer, reason, seed):
    rng, pixels = np.random.default_rng(seed), rail(level=90)
    faults.inject(reason, pixels, SPOILED, rng)
    gaps = gaps_in(scorer, pixels)
    start, stop = missed(gaps)
    late = 160 if reason == "flicker" else 0  # It is known from the end of its first dip.
    assert SPOILED.start - 128 <= start <= SPOILED.start + late
    assert SPOILED.stop <= stop <= SPOILED.stop + 320
    assert longest(gaps) in (reason, "dark")

    run = Run(scorer)
    for each in cut(pixels, lambda: int(rng.choice([1, 7, 64, 300]))):
        run.push(each)
        if rng.random() < 0.5:
            run.inspector.flush()
    assert run.finish().gaps == gaps
    assert sum(run.total("lines").values()) == LINES


FROM_THE_START = {
    "covered": lambda pixels, lines, rng: faults.cover(pixels, lines, rng, level=60, noise=2),
    "defocused": lambda pixels, lines, rng: faults.defocus(pixels, lines, rng, 8, noise=1.5),
    "dead_tap": lambda pixels, lines, rng: faults.kill_tap(pixels, lines, rng, slice(160, 320)),
    "glare": lambda pixels, lines, rng: faults.glare(pixels, lines, slice(30, 130), softness=10),
    "monochrome": lambda pixels, lines, rng: faults.copy_red_to_blue(pixels, lines),
}


@pytest.mark.parametrize("lines", [100, LINES])
@pytest.mark.parametrize("reason", FROM_THE_START)
def test_a_picture_that_is_bad_from_its_first_line_is_all_a_gap(scorer, reason, lines):
    pixels = rail()[:lines]
    FROM_THE_START[reason](pixels, slice(0, lines), np.random.default_rng(0))
    assert gaps_in(scorer, pixels) == [(reason, 0, lines)]


@pytest.mark.parametrize("reason", ["glare", "dead_tap", "covered"])
def test_the_calibration_stands_in_for_sound_lines(scorer, reason):
    pixels, everywhere, rng = rail(level=80), slice(0, LINES), np.random.default_rng(0)
    flats = [tuple(profile) for profile in pixels.mean(axis=0).T.tolist()]
    responses = {
        name: Response((0.0,) * WIDTH, flat) for name, flat in zip(RED_BLUE, flats, strict=True)
    }
    calibration = Calibration(channels=responses)
    assert gaps_in(scorer, pixels, calibration=calibration) == []
    if reason == "glare":
        faults.glare(pixels, everywhere, slice(100, 110), softness=1)
    elif reason == "dead_tap":
        faults.kill_tap(pixels, everywhere, rng, slice(0, 50))
    else:
        pixels = noisy(np.tile(np.linspace(33, 37, WIDTH), (LINES, 1)), rng, channels=2)
    assert gaps_in(scorer, pixels) == []
    assert gaps_in(scorer, pixels, calibration=calibration) == [(reason, 0, LINES)]


def test_columns_that_the_calibration_fills_are_no_dead_tap(scorer):
    pixels, dead = rail(), range(100, 110)
    faults.kill_tap(pixels, slice(0, LINES), np.random.default_rng(0), slice(100, 110), level=90)
    response = Response((0.0,) * WIDTH, (100.0,) * WIDTH, dead=tuple(dead))
    calibration = Calibration(channels=dict.fromkeys(RED_BLUE, response))
    assert gaps_in(scorer, pixels) == [("dead_tap", 0, LINES)]
    assert gaps_in(scorer, pixels, calibration=calibration) == []


@pytest.mark.parametrize(("distance", "is_repeat"), [(4, True), (4096, True), (4097, False)])
def test_four_lines_that_recur_within_4096_are_a_gap_to_the_line(scorer, distance, is_repeat):
    pixels = noisy(np.full((4400, 70), STEEL), np.random.default_rng(0), channels=2)
    pixels[100 + distance : 104 + distance, :, 1] = pixels[100:104, :, 1]
    assert gaps_in(scorer, pixels) == [("repeated", 100 + distance, 104 + distance)] * is_repeat


def test_lines_that_differ_in_any_one_pixel_are_no_repeat(scorer):
    first = noisy(np.full((70, 70), STEEL), np.random.default_rng(0), channels=2)
    second = first.copy()
    second[np.arange(70), np.arange(70)] ^= 128
    assert gaps_in(scorer, np.concatenate([first, second])) == []


def test_a_repeated_defect_has_one_event():
    levels = np.full((500, 64), STEEL)
    levels[200:208, 16:24] = 0
    pixels = np.tile(noisy(levels, np.random.default_rng(0)), (4, 1, 1))
    run = Run(Scorer(dark_model())).push(frame(pixels)).finish()
    assert (run.boxes, run.gaps) == ([(200, 208, 16, 24)], [("repeated", 500, 2000)])


@pytest.mark.parametrize("reason", ["repeated", "defocused"])
def test_a_fault_outlasts_a_piece_and_not_a_stream(scorer, reason):
    sound, spoiled = rail(), rail()
    if reason == "defocused":  # So noisy that it could be fine grain.
        faults.defocus(spoiled, slice(0, LINES), np.random.default_rng(0), sigma=8, noise=3)
    run = Run(scorer).push(frame(sound, piece="a"), frame(spoiled, LINES, piece="b"))
    run.push(Control("end"), frame(spoiled, stream="other")).finish()
    assert run.gaps == [(reason, LINES, 2 * LINES)]


def test_a_picture_that_narrows_is_a_gap_until_the_next_piece(scorer):
    wide, narrow = rail()[:500], rail(1)[:, :200]
    run = Run(scorer).push(frame(wide), frame(narrow[:500], 500), Control("end"))
    assert run.push(frame(narrow[500:], 1000)).finish().gaps == [("narrowed", 500, 1000)]


@pytest.mark.parametrize("level", [16, 22])
def test_a_dead_tap_does_not_hide_a_cover(scorer, level):
    pixels, rng = rail(), np.random.default_rng(0)
    faults.cover(pixels, SPOILED, rng, level, noise=1.2)
    faults.kill_tap(pixels, SPOILED, rng, slice(165, 205), level=4, noise=1)
    start, stop = missed(gaps_in(scorer, pixels))
    assert start <= SPOILED.start < SPOILED.stop <= stop


def test_a_defect_beside_a_dead_tap_keeps_its_event():
    levels = np.full((1000, WIDTH), STEEL)
    levels[600:608, 16:24] = 0
    pixels = noisy(levels, rng := np.random.default_rng(0))
    faults.kill_tap(pixels, slice(256, 1000), rng, slice(160, 240), level=STEEL)
    run = Run(Scorer(dark_model())).push(frame(pixels)).finish()
    assert (run.boxes, run.gaps) == ([(600, 608, 16, 24)], [("dead_tap", 192, 1000)])


@pytest.mark.parametrize("period", [5, 64, 333, 1500])
def test_a_lamp_that_flickers_by_a_quarter_is_a_gap_at_any_period(scorer, period):
    streaks = STEEL + 20 * np.sin(np.arange(64) * 1.5)
    pixels = noisy(np.tile(streaks, (9000, 1)), np.random.default_rng(0), channels=2)
    faults.flicker(pixels, slice(0, 9000), period, depth=0.25)
    [(reason, start, stop)] = gaps_in(scorer, pixels)
    assert (reason, stop) == ("flicker", 9000)
    assert start <= 4 * period


@pytest.mark.parametrize("gain", [0.4, 0.7, 1.5])
def test_a_change_of_exposure_is_no_gap(scorer, gain):
    pixels = rail(level=80)
    pixels[SPOILED] = np.rint(pixels[SPOILED] * gain).clip(0, 255)
    assert gaps_in(scorer, pixels) == []


def test_a_change_of_product_is_no_gap(scorer):
    smooth = rail(1, grain=0.015, roughness=0.005, streaks=0, band=-0.2, level=70)
    assert gaps_in(scorer, np.concatenate([rail(), smooth, rail(2, level=140)])) == []


def test_a_narrower_strip_is_no_dead_tap():
    levels = np.concatenate([Scene(1000, band=band, sway=0).levels for band in (640, 320)])
    levels[levels < STEEL] = 8
    assert gaps_in(Scorer(dark_model()), noisy(levels, np.random.default_rng(0))) == []


def test_only_the_lines_of_refused_grey_frames_are_monochrome(scorer):
    pixels = rail()
    run = Run(scorer).push(frame(pixels[:500]))
    with pytest.raises(FrameError, match="the picture is grey"):
        run.push(frame(pixels[500:1000, :, :1], 500))
    run.push(frame(pixels[1000:1500], 1000), frame(pixels[1600:], 1600))
    assert run.finish().gaps == [("monochrome", 500, 1000), ("lost", 1500, 1600)]


def test_a_lower_gain_makes_no_dead_tap_of_a_clipped_band(scorer):
    pixels = rail()
    pixels[:, 100:112] = 255
    pixels[SPOILED] = np.rint(pixels[SPOILED] * 0.6)
    assert gaps_in(scorer, pixels) == []


def test_products_of_other_brightness_in_turn_are_no_flicker(scorer):
    levels = np.repeat([150, 60, 100, 70, 170, 50, 90, 65, 140, 40, 110, 80, 160], 256)
    pixels = noisy(np.tile(levels[:, None], 64), np.random.default_rng(0), channels=2)
    assert gaps_in(scorer, pixels) == []
