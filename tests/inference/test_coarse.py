from dataclasses import replace

import onnx
import pytest
from numpy.testing import assert_allclose

from linescan.core.errors import BackendError, ModelError
from linescan.inference.engine import TOLERANCE, EngineOptions
from linescan.inference.model import load_model, save_model
from linescan.inference.scorer import Scorer
from tests.inference.test_verifier import metadata
from tests.toy import spot_model, with_coarse, with_verifier

MODEL = with_coarse(spot_model())
OTHER = with_coarse(spot_model(), stride=4).coarse.network


@pytest.mark.parametrize("model", [MODEL, with_verifier(MODEL)])
def test_a_coarse_screen_travels_in_the_file(tmp_path, model):
    save_model(model, path := tmp_path / "model.onnx")
    loaded = load_model(path)
    assert (loaded.id, loaded.coarse, loaded.verifier) == (model.id, model.coarse, model.verifier)
    assert metadata(path)["linescan.format"] == "2"


@pytest.mark.parametrize("key", ["linescan.coarse", "linescan.coarse_probe"])
def test_a_file_without_its_coarse_screen_is_refused(tmp_path, key):
    save_model(MODEL, path := tmp_path / "model.onnx")
    network, fields = onnx.load(path), metadata(path)
    del fields[key]
    onnx.helper.set_model_props(network, fields)
    onnx.save(network, path)
    with pytest.raises(ModelError, match="damaged metadata"):
        load_model(path)


def test_other_weights_change_the_id_and_fail_the_probe():
    wrong = replace(MODEL, coarse=MODEL.coarse._replace(network=OTHER))
    assert wrong.id != MODEL.id
    with pytest.raises(BackendError, match=f"coarse screen of {wrong.id}: .* fails the probe"):
        Scorer(wrong)


@pytest.mark.parametrize(
    ("coarse", "complaint"),
    [
        ({"scale": 6, "stride": 2}, "whole cells"),
        ({"scale": 4, "stride": 2}, "whole cells"),
        ({"scale": 9}, "disagree in scale"),
        ({"scale": 8, "normalisation": "log"}, "disagree in normalisation"),
    ],
)
def test_a_coarse_screen_must_fit_its_model(coarse, complaint):
    with pytest.raises((ValueError, ModelError), match=complaint):
        spot_model(scale=2).with_coarse(spot_model(**coarse))


@pytest.mark.parametrize("backend", ["cuda", "tensorrt"])
def test_a_gpu_gives_the_coarse_scores_of_the_cpu(gpu, backend):
    spec = MODEL.spec.coarse_alone()
    with Scorer(MODEL, EngineOptions(backend)) as fake:
        assert fake.coarse.backend == backend
        scores = fake.coarse.score(MODEL.coarse.probe.block(spec))
    assert_allclose(scores, MODEL.coarse.probe.expected(spec), atol=TOLERANCE["float32"])
