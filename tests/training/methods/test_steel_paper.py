import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch import nn

from linescan.core.errors import InputError
from linescan.core.geometry import Box, Span
from linescan.inference.graph.read_chain import read_chain
from linescan.inference.model import load_model
from linescan.training.example import Example, Label
from linescan.training.methods.steel_paper import Recipe, train
from linescan.training.methods.steel_paper.network import initial_network
from linescan.training.methods.steel_paper.tiles import samples_of, turned
from linescan.training.scoring import confusion, results_of
from tests.toy import PLAIN, spot_model, strip

QUICK = Recipe(tile=28, scale=1, epochs=6, batch=10, initial_deviation=0.04, pretrain=False)
TILES = np.random.default_rng(0).integers(256, size=(4, 1, 32, 32), dtype=np.uint8)


def pictures(count, seed=0):
    rng, examples = np.random.default_rng(seed), []
    for index in range(count):
        for name, level, spread in ((None, 100, 2), ("rough", 100, 40), ("bright", 200, 2)):
            pixels = rng.normal(level, spread, (28, 28, 1)).clip(0, 255).astype(np.uint8)
            examples.append(Example(f"{name}{index}", f"{name}{index}", pixels, (), name))
    return examples


@pytest.mark.parametrize("changes", [{}, {"tiles": "anywhere", "mined_tiles": 2, "epochs": 10}])
def test_it_learns_classes_and_a_clean_one(changes):
    model = train(pictures(4), replace(QUICK, **changes))
    assert model.spec.classes == ("original", "bright", "rough")
    assert all(true == said for true, said in confusion(results_of(model, pictures(3, seed=1))))


def test_multiplying_out_the_linear_end_changes_no_gradient():
    network = initial_network(TILES, 3, QUICK).double()
    for weights in network.parameters():
        nn.init.normal_(weights, std=0.05)

    def gradients(module):
        loss = module(torch.tensor(TILES).double()).square().sum()
        return torch.autograd.grad(loss, list(network.parameters()))

    torch.testing.assert_close(gradients(network), gradients(nn.Sequential(*network)))


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
def test_other_activations_are_not_multiplied_out(activation):
    network = initial_network(TILES, 3, replace(QUICK, activation=activation))
    tiles = torch.tensor(TILES).float()
    assert torch.equal(network(tiles), nn.Sequential(*network)(tiles))


def test_a_tile_gives_six_different_samples():
    samples = turned(TILES[:1])
    assert len({sample.tobytes() for sample in samples}) == len(samples) == 6


def test_clean_surface_is_taken_from_beside_the_boxes_of_named_classes_only():
    label = Label("spot", Box(Span(0, 40), Span(4, 12)))
    example = Example("a", "a", strip(40, 40, spots=[(0, 40, 4, 12)]), (label,), "spot")
    spec = spot_model().spec
    assert len(samples_of([example], spec, ())) == 1
    _, (clean,) = samples_of([example], spec, ("spot",))
    assert clean.target == 0 and (clean.plane == PLAIN).all()


def test_mistakes_are_named():
    with pytest.raises(InputError, match="scratches, which is no class"):
        train(pictures(1), replace(QUICK, clean_outside_boxes=("scratches",)))
    with pytest.raises(InputError, match="two classes"):
        train(pictures(1)[1:2], QUICK)


def test_steel40_is_the_papers_network():
    model = load_model("steel40")
    layers = read_chain(model.network, 40)
    shapes = [layer.weights.shape for layer in layers if hasattr(layer, "weights")]
    assert shapes == [(20, 1, 5, 5), (50, 20, 5, 5), (400, 50, 4, 4), (7, 400, 4, 4)]
    assert (model.spec.scale, model.spec.stride, model.spec.clean) == (5, 20, ("original",))
