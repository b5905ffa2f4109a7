"""The shipped rail models, on pictures that share no code with the simulator."""

import numpy as np
import pytest

from linescan.acquire.simulator import simulate_rail
from linescan.core.frame import USUAL_CHANNELS, Frame
from linescan.core.geometry import Box, Span
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from linescan.pipeline.tiles.tiler import network_input
from linescan.training.scoring import results_of, tally
from linescan.training.simulated import example_of

LINES, WIDTH = 200, 128
PLACES = [(50, 61), (103, 30), (140, 1), (61, WIDTH - 2), (4, 90), (LINES - 5, 70)]
EXPOSURES = [(30, 30), (110, 110), (200, 200), (150, 70), (60, 140)]


@pytest.fixture(scope="module")
def rail():
    with Scorer(load_model("rail")) as scorer:
        yield scorer


@pytest.fixture(scope="module")
def grey():
    with Scorer(load_model("rail-grey")) as scorer:
        yield scorer


def gaussian(line, column, size):
    down, across = (np.arange(LINES)[:, None] - line) / size, (np.arange(WIDTH) - column) / size
    return np.exp(-(down**2 + across**2) / 2), down


def pits(size, contrast):
    """Light relative to flat steel. A negative contrast makes bumps."""
    spots = (gaussian(line, column, size) for line, column in PLACES)
    slope = contrast * np.exp(0.5) * sum(-down * spot for spot, down in spots)
    return np.stack([1 + slope, 1 - slope], axis=2)


def exposed(light, levels, noise):
    grain = np.random.default_rng(0).normal(0, noise, light.shape)
    pixels = ((light + grain) * levels).round().clip(0, 255).astype(np.uint8)
    return Frame(pixels, USUAL_CHANNELS[pixels.shape[2]], line=0)


def found(scorer, light, levels, noise):
    return defects_in(exposed(light, levels, noise), scorer)


def holds(event, line, column):
    return event.box.overlaps(Box(Span(line, line + 1), Span(column, column + 1)))


@pytest.mark.parametrize("levels", EXPOSURES)
@pytest.mark.parametrize("noise", [0.01, 0.05])
@pytest.mark.parametrize("size", [1.5, 3, 5])
def test_each_plain_pit_is_one_event_even_at_an_edge(rail, levels, noise, size):
    events = found(rail, pits(size, 0.6), levels, noise)
    assert len(events) == len(PLACES)
    assert all(any(holds(event, *place) for event in events) for place in PLACES)


@pytest.mark.parametrize("levels", EXPOSURES)
@pytest.mark.parametrize("noise", [0.01, 0.05])
@pytest.mark.parametrize("size", [1.5, 3, 5])
def test_bumps_raise_nothing(rail, levels, noise, size):
    assert not found(rail, pits(size, -0.6), levels, noise)


@pytest.mark.parametrize("level", [0, 5, 30, 128, 255])
@pytest.mark.parametrize("noise", [0, 0.03, 0.1, 0.3])
def test_flat_fields_and_noise_raise_nothing(rail, grey, level, noise):
    # The pipeline would call some of these frozen or dark, and never ask the network.
    for scorer in (rail, grey):
        spec = scorer.model.spec
        frame = exposed(np.ones((1000, WIDTH, len(spec.channels))), level, noise)
        assert scorer.score(network_input(frame, spec))[1].max() < spec.threshold


def test_random_bytes_raise_nothing(rail, grey):
    light = np.random.default_rng(0).random((1000, WIDTH, 2))
    assert not found(rail, light, 255, 0)
    assert not found(grey, light[:, :, :1], 255, 0)


def test_rail_on_unseen_simulated_strips():
    examples = [example_of(simulate_rail(seed, 1024), seed) for seed in range(10**7, 10**7 + 20)]
    assert tally(results_of(load_model("rail"), examples)).f1 >= 0.95


@pytest.mark.parametrize("level", [60, 120, 220])
def test_rail_grey_finds_a_dark_patch_at_any_exposure(grey, level):
    light = 1 - 0.75 * np.minimum(2 * gaussian(100, 60, 5)[0], 1)
    (event,) = found(grey, light[:, :, None], level, 0.03)
    assert holds(event, 100, 60)


SECTIONS = {
    "paraboloid": lambda distance: np.maximum(1 - distance**2, 0),
    "cosine": lambda distance: (1 + np.cos(np.pi * np.minimum(distance, 1))) / 2,
    "cone": lambda distance: np.maximum(1 - distance, 0),
}


def sunk(depth, contrast):
    """Light from a hollow whose steepest slope has this contrast. A negative one raises it."""
    slope = np.gradient(depth, axis=0)
    slope *= contrast / np.abs(slope).max()
    return np.stack([1 + slope, 1 - slope], axis=2)


def bowl(radius, section):
    down, across = np.ogrid[-250:250, -150:170]
    return SECTIONS[section](np.hypot(down, across) / radius)


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize("radius", [8, 14, 22, 35, 65, 110])
@pytest.mark.parametrize(("contrast", "levels"), [(0.3, (150, 110)), (0.8, (60, 60))])
def test_a_bowl_is_one_event_of_its_own_size_and_a_dome_is_none(
    rail, section, radius, contrast, levels
):
    [event] = found(rail, sunk(bowl(radius, section), contrast), levels, 0.05)
    assert holds(event, 250, 150)
    assert 0.4 < event.box.area / (2 * radius) ** 2 < 3
    assert not found(rail, sunk(bowl(radius, section), -contrast), levels, 0.05)


@pytest.mark.parametrize("radius", [4, 7, 12, 18, 30])
@pytest.mark.parametrize("slant", [0, 0.2])
def test_a_groove_across_the_whole_rail_is_one_event(rail, radius, slant):
    down, across = np.ogrid[-200:200, -256:256]
    depth = SECTIONS["cosine"](np.abs(down - slant * across) / radius)
    [event] = found(rail, sunk(depth, 0.5), (120, 120), 0.05)
    assert event.columns == (0, 512)
    assert event.lines.length < 2 * radius + 512 * slant + 40
