"""The real build code, run by TensorRT-RTX, which builds plans without a GPU but loads none."""

import pytest

from linescan.core.errors import BackendError
from linescan.inference import scorer
from linescan.inference.backends.gpu.graph import prepare
from linescan.inference.backends.gpu.tensorrt_api import TensorRt
from linescan.inference.engine import TOLERANCE, EngineOptions
from linescan.inference.model import load_model
from tests.inference.fake_tensorrt import fake_tensorrt
from tests.inference.networks import SHIPPED, dense_layer, graph_model

rtx = pytest.importorskip("tensorrt_rtx")


class OpenedError(Exception):
    """Stops a scorer at the point where it would need a GPU."""


@pytest.fixture
def build(monkeypatch):
    """Builds the very graph, at the very sizes, that a scorer asks the backend for."""

    def stop(backend, graph, shapes, options):
        raise OpenedError(*(prepare(graph, shape, options.precision) for shape in shapes))

    def build(model, precision="float32", dense=True):
        with pytest.raises(OpenedError) as opened:
            scorer.Scorer(model, EngineOptions("tensorrt", precision), dense=dense)
        return [TensorRt(rtx).build(graph) for graph in opened.value.args]

    monkeypatch.setattr(scorer, "open_engine", stop)
    return build


@SHIPPED
@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("dense", [True, False])
def test_every_shipped_model_builds(build, name, precision, dense):
    assert all(build(load_model(name), precision, dense))


def test_a_layer_that_tensorrt_lacks_is_named_in_one_line(build):
    pooling = ("MaxPool", [-1], {"kernel_shape": [2, 2], "dilations": [2, 2]})
    with pytest.raises(BackendError, match=r"\ATensorRT .* cannot parse .*MaxPool.*\Z"):
        build(graph_model(pooling, *dense_layer(36)))


def test_the_fake_offers_nothing_that_tensorrt_lacks():
    for name, kind in vars(fake_tensorrt(gpu=None)).items():
        if not name.startswith("_"):
            members = getattr(kind, "__members__", vars(kind))
            offered = {member for member in members if not member.startswith("_")}
            assert offered <= set(dir(getattr(rtx, name)))
