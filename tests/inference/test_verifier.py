import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from msgspec import structs
from numpy.testing import assert_allclose

from linescan.core.errors import BackendError, ModelError
from linescan.inference.engine import TOLERANCE, EngineOptions
from linescan.inference.graph.forms import GPU_CROPS
from linescan.inference.model import load_model, save_model
from linescan.inference.scorer import Scorer
from tests.toy import spot_model, with_verifier

MODEL = with_verifier(spot_model(("red", "blue")))


def metadata(path):
    return {item.key: item.value for item in onnx.load(path).metadata_props}


def test_only_a_model_with_a_verifier_has_the_new_format(tmp_path):
    save_model(MODEL, two := tmp_path / "two.onnx")
    loaded = load_model(two)
    assert (loaded.id, loaded.verifier) == (MODEL.id, MODEL.verifier)
    assert metadata(two)["linescan.format"] == "2"
    save_model(loaded.screen_alone(), one := tmp_path / "one.onnx")
    assert metadata(one)["linescan.format"] == "1"
    assert "verifier" not in json.loads(metadata(one)["linescan.spec"])


def test_a_model_of_the_first_format_keeps_its_id():
    assert load_model("rail16").id == "rail16@4487f874"


def test_the_id_follows_the_verifier():
    assert with_verifier(spot_model(("red", "blue")), bias=0.001).id != MODEL.id


@pytest.mark.parametrize("key", ["linescan.verifier", "linescan.verifier_probe"])
@pytest.mark.parametrize("value", [None, '"AAAA"'])
def test_a_file_without_its_verifier_is_refused(tmp_path, key, value):
    save_model(MODEL, path := tmp_path / "model.onnx")
    network, fields = onnx.load(path), metadata(path) | {key: value}
    onnx.helper.set_model_props(network, {name: text for name, text in fields.items() if text})
    onnx.save(network, path)
    with pytest.raises(ModelError, match="damaged metadata"):
        load_model(path)


@pytest.mark.parametrize("change", [{"patch": 14}, {"crop": 20}, {"crop": 8}])
def test_a_patch_and_its_margin_are_whole_cells(change):
    with pytest.raises(ValueError, match="whole cells"):
        MODEL.with_spec(verifier=structs.replace(MODEL.spec.verifier, **change))


@pytest.mark.parametrize("int8", [True, False])
def test_a_verifier_that_misses_its_probe_is_refused(int8):
    other = with_verifier(spot_model(("red", "blue")), bias=0.2).verifier.network
    with pytest.raises(BackendError, match=r"fails the probe .* its verifier's"):
        wrong = replace(MODEL, verifier=replace(MODEL.verifier, network=other))
        Scorer(wrong, EngineOptions(int8=int8))


@pytest.mark.parametrize("backend", ["cuda", "tensorrt"])
@pytest.mark.parametrize("count", [1, 2 * GPU_CROPS + 3])
def test_a_gpu_gives_the_scores_of_the_cpu_in_batches(gpu, backend, count):
    crops = np.random.default_rng(0).integers(256, size=(count, 2, 32, 32), dtype=np.uint8)
    with Scorer(MODEL, EngineOptions("cpu")) as cpu, Scorer(MODEL, EngineOptions(backend)) as fake:
        assert_allclose(fake.verify(crops), cpu.verify(crops), atol=TOLERANCE["float32"])
