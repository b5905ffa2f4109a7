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
