"""Defects that are far larger than a tile, and plain inside."""

import numpy as np
import pytest
from msgspec.structs import replace as changed

from linescan.core.errors import InputError, ModelError
from linescan.training.example import Example, Label
from linescan.training.methods.supervised import Recipe, coarse, train
from linescan.training.methods.supervised.design import design
from linescan.training.networks import network_from
from linescan.training.scoring import results_of, tally
from tests.training.methods.pictures import CLEAN, MARKED, square

QUICK = Recipe(
    backbone="none",
    scale=1,
    layers=((8, 4, 4), (8, 2, 1)),
    steps=100,
    coarse_steps=200,
    batch=8,
    learning_rate=0.03,
)


def picture(seed, *, has_patch=True):
    """A dark speck, and perhaps a large, dim patch."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal(120, 12, (256, 160, 1))
    boxes = [square(232, int(rng.integers(150)), 8)]
    pixels[boxes[0].lines.slice, boxes[0].columns.slice] = 10
    if has_patch:
        boxes.append(square(*rng.integers(10, 50, 2).tolist(), int(rng.integers(60, 100))))
        pixels[boxes[1].lines.slice, boxes[1].columns.slice] *= 0.6
    labels = (Label("pit", x, np.ones((x.lines.length,) * 2, bool)) for x in boxes)
    return Example(str(seed), str(seed), pixels.clip(0, 255).astype(np.uint8), tuple(labels))


PATCHED = [picture(seed) for seed in range(24)]
UNSEEN = [picture(seed) for seed in range(100, 108)]


@pytest.fixture(scope="module")
def model():
    return train(PATCHED, changed(QUICK, coarse_layers=((8, 4, 2), (12, 3, 2), (12, 3, 1))))


def assert_each_is_one_event_of_its_size(model):
    for result in results_of(model, UNSEEN):
        patch, speck = sorted(result.events, key=lambda event: event.lines)
        assert 0.6 < patch.box.area / result.example.labels[1].box.area < 2.5
        assert speck.box.area <= 16 * 16


def test_each_defect_is_one_event_of_its_size(model):
    assert_each_is_one_event_of_its_size(model)


def test_going_on_from_small_defects_alone_keeps_the_coarse_screen(model):
    specks = [picture(seed, has_patch=False) for seed in range(8)]
    later = train(specks, Recipe(steps=10, threshold=model.spec.threshold), model)
    assert_each_is_one_event_of_its_size(later)


def test_a_coarse_screen_that_raises_false_events_is_toned_down(model):
    spec = model.spec.coarse_alone()
    network = network_from(model.coarse_alone(), spec.classes)
    for parameter in network[-1].parameters():
        parameter.data *= 0
    network[-1].bias.data[1] = 3  # It flags everything.
    kept_back = UNSEEN + CLEAN
    toned = coarse.added_to(model, network, spec, kept_back).coarse_alone()
    assert tally(results_of(toned, CLEAN)).false_events == 0


@pytest.mark.parametrize(
    ("examples", "setting", "expected"),
    [
        (PATCHED, None, True),
        (PATCHED, False, False),
        (PATCHED[:9], None, False),
        (PATCHED[:9], True, True),
        (MARKED, None, False),
    ],
)
def test_the_data_or_the_recipe_calls_for_one(examples, setting, expected):
    recipe = changed(QUICK, coarse=setting)
    spec, _ = design(examples, recipe, None)
    assert bool(coarse.design(examples, spec, recipe, None)) == expected


def test_one_that_cannot_be_had_is_refused_before_training():
    with pytest.raises(InputError, match="no label is 24 px thick"):
        train(MARKED, changed(QUICK, coarse=True))
    with pytest.raises(ModelError, match="scale must be at most 64"):
        train(PATCHED, changed(QUICK, coarse_shrink=40, scale=2))
