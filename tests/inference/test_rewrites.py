import numpy as np
import pytest

from linescan.inference.graph.layers import Activation, Affine, Convolution, Pooling
from linescan.inference.graph.read_chain import read_chain
from linescan.inference.graph.rewrites import dense_form, fold_scaling
from linescan.inference.graph.write_chain import tile_network
from tests.inference.networks import HALVE, STANDARDISE, convolution, rail_paper, steel_paper


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def outline(layers):
    return [
        layer.weights.shape
        if isinstance(layer, Convolution)
        else getattr(layer, "operator", "Affine")
        for layer in layers
    ]


def test_the_rail_network_loses_its_scaling_and_pools_before_tanh():
    assert outline(dense_form(rail_paper(), 16, 4)) == [
        *((6, 2, 5, 5), "MaxPool", "Tanh"),
        *((12, 6, 5, 5), "MaxPool", "Tanh"),
        (2, 12, 1, 1),
    ]


def test_the_steel_networks_last_two_layers_become_one_that_chooses_the_tiles():
    layers = dense_form(steel_paper(), 40, 20)
    assert outline(layers) == [(20, 1, 5, 5), "MaxPool", (50, 20, 5, 5), "MaxPool", (8, 50, 7, 7)]
    assert layers[-1].stride == (5, 5)


def test_a_bottleneck_stays_since_its_product_would_cost_more(rng):
    layers = [convolution(rng, 16, 2, 3), convolution(rng, 2, 16, 3)]
    assert outline(dense_form(layers, 5, 1)) == outline(layers)


@pytest.mark.parametrize(
    ("unit", "pooling"),
    [("Relu", HALVE), ("Abs", HALVE), ("Tanh", Pooling("AveragePool", (2, 2), (2, 2)))],
)
def test_pooling_stays_after_a_unit_where_going_first_is_wrong_or_no_faster(rng, unit, pooling):
    layers = [convolution(rng, 1, 2, 3), Activation(unit), pooling]
    assert outline(dense_form(layers, 4, 2)) == outline(layers)


def test_scaling_folds_into_the_convolutions_on_either_side_and_nothing_else_does(rng):
    normalise = Affine(*rng.normal(size=(2, 4)))
    first, second = convolution(rng, 1, 4, 3), convolution(rng, 4, 2, 1)
    folded = fold_scaling([STANDARDISE, STANDARDISE, first, normalise, second])
    assert outline(folded) == outline([first, second])


def test_a_written_chain_reads_back_as_it_was():
    layers = fold_scaling(rail_paper())
    read = read_chain(tile_network(layers, 2, 16), 16)
    assert outline(read) == outline(layers)
    np.testing.assert_allclose(read[0].weights, layers[0].weights, rtol=1e-6)
