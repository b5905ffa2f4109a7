"""Lines that are dark, saturated or frozen are never clean."""

from dataclasses import replace

import numpy as np
import pytest

from linescan.core.frame import Control
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from tests.pipeline.scenes import BACKGROUND, STEEL, Scene, dark_model, noisy
from tests.toy import Run, frame, spot_model

REASONS = ["dark", "saturated", "frozen"]


@pytest.fixture(scope="module")
def scorer():
    return Scorer(dark_model())


def steel(width, channels=1):
    return noisy(np.full((2000, width), STEEL), np.random.default_rng(0), channels)


def spoiled(pixels, reason, start, stop):
    part = pixels[start:stop]
    part[:] = {"dark": part // 20, "saturated": 255, "frozen": part[0]}[reason]
    return pixels


@pytest.mark.parametrize("width", [55, 640])
@pytest.mark.parametrize("reason", REASONS)
@pytest.mark.parametrize("lines", [(503, 1201), (0, 70), (1930, 2000), (0, 2000)])
def test_a_fault_is_a_gap_to_the_line_and_no_defect(scorer, reason, lines, width):
    pixels = spoiled(steel(width), reason, *lines)
    run = Run(scorer).push(frame(pixels)).finish()
    assert (run.gaps, run.boxes) == ([(reason, *lines)], [])
    assert sum(run.total("lines").values()) == 2000
    assert defects_in(frame(pixels), scorer) == []


def test_the_shortest_picture_is_not_clean_if_it_is_all_dark(scorer):
    assert Run(scorer).push(frame(steel(64)[:1] // 20)).finish().gaps == [("dark", 0, 1)]


@pytest.mark.parametrize("reason", REASONS)
def test_one_failed_channel_is_enough(reason):
    pixels = steel(320, 2)
    spoiled(pixels[:, :, 1], reason, 500, 900)
    run = Run(Scorer(dark_model(("red", "blue")))).push(frame(pixels)).finish()
    assert run.gaps == [(reason, 500, 900)]


@pytest.mark.parametrize("period", [2, 4, 16, 64])
def test_a_pattern_that_repeats_under_fresh_noise_is_no_fault(scorer, period):
    levels = np.tile(steel(320)[:period, :, 0], (1024 // period, 1))
    pixels = noisy(levels.astype(np.float32), np.random.default_rng(1))
    assert Run(scorer).push(frame(pixels)).finish().total("lines") == {"inspected": 1024}


@pytest.mark.parametrize(("length", "gaps"), [(60, []), (200, [("dark", 500, 700)])])
def test_a_black_defect_across_the_whole_width_keeps_its_event(scorer, length, gaps):
    run = Run(scorer).push(frame(spoiled(steel(160), "dark", 500, 500 + length))).finish()
    assert (run.boxes, run.gaps) == ([(500, 500 + length, 0, 160)], gaps)


def test_saturated_lines_are_scored():
    run = Run(Scorer(spot_model())).push(frame(spoiled(steel(160), "saturated", 500, 1500)))
    assert (run.finish().boxes, run.gaps) == ([(500, 1500, 0, 160)], [("saturated", 500, 1500)])


def test_a_saturated_rail_head_over_a_dark_background_is_a_gap(scorer):
    scene = Scene(width=1024)
    scene.levels[1000:2000][scene.levels[1000:2000] > BACKGROUND] = 300
    assert Run(scorer).push(frame(scene.picture())).finish().gaps == [("saturated", 1000, 2000)]


@pytest.mark.parametrize("reason", REASONS)
def test_between_pieces_a_fault_is_idle(scorer, reason):
    pixels = spoiled(steel(320), reason, 1000, 2000)
    run = Run(scorer).push(frame(pixels[:1000], piece="a"), Control("end"))
    run.push(frame(pixels[1000:], 1000)).finish()
    assert (run.total("lines"), run.events) == ({"inspected": 1000, "idle": 1000}, [])
    assert run.progress.accounted == 2000


def test_sixteen_bits_are_judged_on_the_same_scale(scorer):
    twelve = frame(spoiled(steel(320), "saturated", 500, 900).astype(np.uint16) << 4)
    assert Run(scorer).push(replace(twelve, bits=12)).finish().gaps == [("saturated", 500, 900)]
