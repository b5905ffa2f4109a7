from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from linescan.acquire.simulator import Look, simulate_rail
from linescan.core.errors import InputError
from linescan.core.geometry import Box

QUIET = replace(Look(), grain=0, roughness=0, shot_noise=0, read_noise=0)


def crop(image, box):
    return image[box.lines.slice, box.columns.slice]


def redness(strip, bare):
    """What the features add to red over blue. Noise and texture are the same in both strips."""
    gain = (strip.pixels.astype(float) - bare.pixels) / bare.pixels.mean(axis=0)
    return (gain[..., 0] - gain[..., 1]) / 2


def red_lead(patch):
    """How many lines the red side of a feature comes before its blue side."""
    lines = np.arange(len(patch))
    red, blue = ((np.maximum(side, 0) ** 2).sum(axis=1) for side in (patch, -patch))
    return np.average(lines, weights=blue) - np.average(lines, weights=red)


def test_the_seed_decides_the_strip():
    first, again, other = (simulate_rail(seed, 300, cavities=3) for seed in (1, 1, 2))
    assert np.array_equal(first.pixels, again.pixels)
    assert (first.cavities, first.confusers) == (again.cavities, again.confusers)
    assert not np.array_equal(first.pixels, other.pixels)


@pytest.mark.parametrize(("lines", "width"), [(1, 16), (2, 333), (7, 17), (16, 16), (500, 16)])
def test_a_small_strip_holds_what_fits(lines, width):
    strip = simulate_rail(0, lines, width, cavities=1000, confusers=1000)
    assert (strip.pixels.shape, strip.pixels.dtype) == ((lines, width, 2), np.uint8)
    assert (strip.mask.shape, strip.mask.dtype) == ((lines, width), bool)
    for box in strip.cavities + [box for _, box in strip.confusers]:
        assert crop(strip.mask, box).size == box.area > 0


@pytest.mark.parametrize(
    "bad",
    [{"seed": -1}, {"lines": 0}, {"width": 15}, {"cavities": -1}, {"confusers": -1}, {"flaws": -1}],
)
def test_impossible_arguments_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        simulate_rail(**{"seed": 0} | bad)


@pytest.mark.parametrize("seed", range(6))
def test_cavities_are_counted_tightly_boxed_and_alone(seed):
    strip = simulate_rail(seed, 768, cavities=40, confusers=60)
    assert (len(strip.cavities), len(strip.confusers)) == (40, 60)
    assert sum(crop(strip.mask, box).sum() for box in strip.cavities) == strip.mask.sum()
    for box in strip.cavities:
        inside = crop(strip.mask, box)
        assert all(edge.any() for edge in (inside[0], inside[-1], inside[:, 0], inside[:, -1]))
        assert 3 <= min(inside.shape) <= max(inside.shape) <= 40
        surroundings = Box(*(span.widened(8) for span in box))
        assert not any(surroundings.overlaps(other) for _, other in strip.confusers)
    for one, other in combinations(strip.cavities, 2):
        assert not Box(*(span.widened(16) for span in one)).overlaps(other)


@pytest.mark.parametrize("seed", range(20))
def test_every_cavity_shows_red_and_then_blue(seed):
    strip, bare = (simulate_rail(seed, 384, cavities=n, confusers=0) for n in (25, 0))
    added = redness(strip, bare)
    for box in strip.cavities:
        patch = crop(added, box)
        assert min(patch.max(), -patch.min()) > 0.06
        assert red_lead(patch) > 0


def test_bumps_show_the_opposite_and_stay_out_of_the_mask():
    strip, bare = (simulate_rail(3, cavities=0, confusers=n, look=QUIET) for n in (150, 0))
    added = redness(strip, bare)
    assert len({kind for kind, _ in strip.confusers}) == 8
    assert all(red_lead(crop(added, box)) < 0 for kind, box in strip.confusers if kind == "bump")
    assert not strip.mask.any()


def test_flaws_of_every_kind_and_size_are_boxed_and_alone():
    strip = simulate_rail(0, 12_000, 256, cavities=20, confusers=0, flaws=40, large_confusers=12)
    kinds, boxes = zip(*strip.flaws, strict=True)
    assert (len(boxes), set(kinds)) == (40, {"bowl", "groove", "squat", "head_checks"})
    assert {kind for kind, _ in strip.confusers} == {"dome", "ridge", "large_stain"}
    assert sum(crop(strip.mask, box).sum() for box in [*boxes, *strip.cavities]) == strip.mask.sum()
    bowls = [max(span.length for span in box) for kind, box in strip.flaws if kind == "bowl"]
    assert min(bowls) < 20 < 170 < max(bowls)
    assert max(box.columns.length for box in boxes) == 256
    others = [*strip.cavities, *(box for _, box in strip.confusers)]
    for box in boxes:
        assert not any(map(Box(*(span.widened(20) for span in box)).overlaps, others))


def test_bowls_and_grooves_show_red_and_then_blue_and_their_confusers_the_opposite():
    options = {"lines": 6000, "width": 256, "cavities": 0, "confusers": 0, "look": QUIET}
    strip = simulate_rail(1, flaws=14, large_confusers=10, **options)
    added = redness(strip, simulate_rail(1, **options))
    signs = {"bowl": 1, "groove": 1, "squat": 1, "dome": -1, "ridge": -1}
    for kind, box in strip.flaws + strip.confusers:
        if kind in signs:
            assert signs[kind] * red_lead(crop(added, box)) > 0


def test_cavities_reach_both_sides():
    boxes = simulate_rail(0, 4096, 64, cavities=60, confusers=0).cavities
    assert min(box.columns.start for box in boxes) == 0
    assert max(box.columns.stop for box in boxes) == 64


@pytest.mark.parametrize("lines", [64, 1000])
def test_strips_of_one_look_join_without_a_seam(lines):
    strips = [simulate_rail(seed, lines, cavities=0, confusers=0, look=QUIET) for seed in range(3)]
    rail = np.concatenate([strip.pixels for strip in strips]).astype(float)
    steps = np.abs(np.diff(rail, axis=0)).mean(axis=(1, 2))
    assert steps[lines - 1 :: lines].max() <= np.median(steps)


def test_random_looks_run_from_dark_to_bright():
    levels = [simulate_rail(seed, 32).pixels.mean() for seed in range(100)]
    assert 25 < min(levels) < 50
    assert 170 < max(levels) < 215
