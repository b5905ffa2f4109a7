"""The verifier, from a backbone in a folder to 8 bits in a model file."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import timm
import torch
from msgspec.structs import replace as changed
from numpy.testing import assert_allclose
from onnx import numpy_helper

from linescan.core.errors import ModelError
from linescan.inference.engine import EngineOptions
from linescan.inference.model import load_model, save_model
from linescan.inference.scorer import Scorer
from linescan.training.methods.supervised import Recipe, train
from linescan.training.methods.supervised.earlier import EarlierVerifier
from linescan.training.scoring import results_of, tally
from tests.training.methods.pictures import CLEAN, MARKED, UNSEEN, picture

CROPS = np.stack([np.pad(x.pixels[:, :, 0], ((0, 0), (16, 16)), "edge")[None] for x in UNSEEN])


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """Its backbone is timm's smallest ResNet, untrained, laid out as on Hugging Face."""
    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    network = timm.create_model("test_resnet")
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    config = {"architecture": "test_resnet", "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    quick = {
        "steps": 60,
        "verifier_steps": 120,
        "verifier_batch": 8,
        "verifier_learning_rate": 0.01,
    }
    return Recipe(backbone=str(folder), layers=((8, 8, 8), (8, 3, 1)), screen_weight=0, **quick)


@pytest.fixture(scope="module")
def model(recipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    save_model(train(MARKED + CLEAN, recipe), path)
    return load_model(path)


@pytest.mark.parametrize("int8", [True, False])
def test_both_stages_find_and_name_unseen_defects(model, int8):
    results = results_of(model, UNSEEN, EngineOptions(int8=int8))
    assert tally(results).f1 > 0.9
    assert sum([event.label for event in x.events] == ["pit", "glint"] for x in results) >= 8


def test_no_two_products_can_overflow_sixteen_bits(model):
    tensors = model.verifier.network.graph.initializer
    weights = [numpy_helper.to_array(x) for x in tensors if x.data_type == onnx.TensorProto.INT8]
    assert 255 * 64 <= 255 * max(np.abs(x.astype(int)).max() for x in weights) < 2**15 / 2


def test_a_verifier_that_goes_on_starts_from_the_same_scores_with_a_new_class(model):
    network = EarlierVerifier(model, ("clean", "dent", "glint", "pit"))
    with Scorer(model, EngineOptions(int8=False)) as scorer, torch.no_grad():
        scores = network(torch.tensor(CROPS)).softmax(1)[:, [0, 2, 3], 2:-2, 2:-2]
        assert_allclose(scores, scorer.verify(CROPS), atol=0.01)


def test_rejected_reviews_are_learned_and_the_other_class_is_kept(model):
    rejected = [replace(picture(n, ("glint",)), labels=(), reviewed=True) for n in range(30, 40)]
    further = train(rejected, Recipe(steps=10, verifier_steps=150, verifier_batch=8), model)
    labels = [event.label for x in results_of(further, UNSEEN) for event in x.events]
    assert labels.count("pit") >= 9 and labels.count("glint") <= 2


def test_a_backbone_that_cannot_be_had_is_named_in_one_line(recipe, tmp_path):
    for name in "no_such_net", str(tmp_path):
        with pytest.raises(ModelError, match=rf"\Acannot get the backbone {name} .*FOLDER.*\Z"):
            train(MARKED, changed(recipe, backbone=name))
