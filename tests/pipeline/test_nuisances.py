"""A joint is told, marked as no defect, and swallows nothing beside it."""

import msgspec
import numpy as np
import pytest

from linescan.core.errors import ModelError
from linescan.core.spec import ModelSpec
from linescan.inference.graph.layers import Convolution
from linescan.inference.graph.write_chain import tile_network
from linescan.inference.model import make_model
from linescan.inference.scorer import Scorer
from tests.toy import Run, frame, strip


@pytest.fixture(scope="module")
def model():
    """A bright cell is a spot, and a dark one a joint."""
    classes = ("clean", "spot", "joint")
    spec = ModelSpec(
        name="joints", classes=classes, clean=("clean",), channels=("grey",), tile=4, stride=4
    )
    weights = np.array([0, 0.01, -0.01])[:, None, None, None] * np.ones((3, 1, 4, 4))
    layer = Convolution(weights, np.array([0, -0.16 * 175, 0.16 * 60]))
    return make_model(tile_network([layer], 1, 4), spec)


@pytest.mark.parametrize("decide", ["cnn", "threshold", "either", "both"])
def test_a_defect_that_touches_a_joint_is_an_event_of_its_own(model, decide):
    pixels = strip(200, 64, spots=[(104, 108, 8, 12)])
    pixels[100:104] = 25
    run = Run(Scorer(model.with_spec(nuisance=("joint",))), decide=decide)
    run.push(frame(pixels)).finish()
    told = {(*event.lines, *event.columns): (event.label, event.nuisance) for event in run.defects}
    assert told == {(100, 104, 0, 64): ("joint", True), (104, 108, 8, 12): ("spot", False)}
    assert run.total("agreement") == {"both": 1}


def test_a_model_without_nuisances_does_not_mention_them(model):
    assert b"nuisance" not in msgspec.json.encode(model.spec)
    assert model.with_spec(nuisance=()).id == model.id != model.with_spec(nuisance=("joint",)).id


def test_a_nuisance_must_be_a_class_that_raises_events(model):
    with pytest.raises((ModelError, ValueError), match="among spot, joint"):
        model.with_spec(nuisance=("clean",))
