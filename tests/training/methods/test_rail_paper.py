import numpy as np
import pytest
from msgspec.structs import replace

from linescan.core.errors import InputError, ModelError
from linescan.inference.graph.read_chain import read_chain
from linescan.inference.model import load_model
from linescan.training.example import Example
from linescan.training.methods import rail_paper
from linescan.training.methods.rail_paper import Recipe, augmented, false_scores, train
from linescan.training.patches import balanced_patches, middle
from linescan.training.scoring import candidates, tally
from linescan.training.simulated import simulated_examples
from tests.toy import spot_model, strip

QUICK = Recipe(
    patches=1000,
    epochs=12,
    momentum=0.9,
    learning_rate=0.03,
    augmentation=2,
    pretrain_patches=500,
    pretrain_iterations=20,
    normalisation="log",
)


@pytest.fixture(scope="module")
def examples():
    return simulated_examples(24)


def test_it_learns_to_find_cavities(examples):
    model = train(examples, replace(QUICK, mining_rounds=1))
    assert model.spec.classes == ("clean", "cavity")
    results = candidates(model, simulated_examples(6, seed=500))
    assert tally(results, model.spec.threshold).f1 > 0.4  # Seconds of training, among confusers.


def test_the_threshold_meets_a_budget_of_false_events_on_clean_rail(examples):
    model = train(examples[:6], replace(QUICK, epochs=2, simulated_km=0.001, false_per_km=5000))
    scores = np.array(false_scores(model, 0.001, rail_paper.FIRST_CLEAN_SEED))
    assert len(scores) > 5 and 0 < (scores >= model.spec.threshold).sum() <= 5


def test_augmentation_keeps_each_patch_and_adds_two_warps_of_it(examples):
    rng = np.random.default_rng(0)
    patches = balanced_patches(examples[:2], rail_paper.spec_for(examples, Recipe()), 20, rng)
    tiles, targets = augmented(patches, Recipe(), rng)
    plain, *warps = np.split(tiles, 3)
    assert (plain == middle(patches.pixels, 16)).all()
    assert all((warp != plain).any() for warp in warps)
    assert (targets.reshape(3, -1) == patches.defective).all()


def test_mistakes_are_named(examples):
    with pytest.raises(InputError, match="boxes or masks"):
        train([Example("a", "a", strip(64, 64))], QUICK)
    with pytest.raises(InputError, match="red and blue"):
        grey = Example("a", "a", examples[0].pixels[:, :, :1], examples[0].labels)
        train([grey], replace(QUICK, simulated_km=1))
    with pytest.raises(ModelError, match="not from a model"):
        train(examples, QUICK, spot_model())


def test_rail16_is_the_papers_network():
    model = load_model("rail16")
    layers = read_chain(model.network, 16)
    shapes = [layer.weights.shape for layer in layers if hasattr(layer, "weights")]
    assert shapes == [(6, 2, 5, 5), (12, 6, 5, 5), (2, 12, 1, 1)]
    assert (model.spec.stride, model.spec.defect_classes) == (4, ("cavity",))
