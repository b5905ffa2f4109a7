"""The real build code, run by TensorRT-RTX, which builds plans without a GPU but loads none."""

import pytest

from linescan.core.errors import BackendError
from linescan.inference.backends.gpu.engine import PANELS
from linescan.inference.backends.gpu.graph import prepare
from linescan.inference.backends.gpu.tensorrt_api import TensorRt
from linescan.inference.engine import TOLERANCE
from linescan.inference.graph.forms import TiledForm, fastest_form
from linescan.inference.model import load_model
from tests.inference.fake_tensorrt import fake_tensorrt
from tests.inference.networks import SHIPPED, dense_layer, graph_model

rtx = pytest.importorskip("tensorrt_rtx")


def build(model, precision="float32", dense=True):
    form = (fastest_form if dense else TiledForm)(model.spec, model.network)
    graphs = [prepare(form.graph(), shape, precision) for shape in form.shapes(PANELS)]
    return [TensorRt(rtx).build(graph) for graph in graphs]


@SHIPPED
@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("dense", [True, False])
def test_every_shipped_model_builds(name, precision, dense):
    assert all(build(load_model(name), precision, dense))


def test_a_layer_that_tensorrt_lacks_is_named_in_one_line():
    pooling = ("MaxPool", [-1], {"kernel_shape": [2, 2], "dilations": [2, 2]})
    with pytest.raises(BackendError, match=r"\ATensorRT .* cannot parse .*MaxPool.*\Z"):
        build(graph_model(pooling, *dense_layer(36)))


def test_the_fake_offers_nothing_that_tensorrt_lacks():
    for name, kind in vars(fake_tensorrt(gpu=None)).items():
        if not name.startswith("_"):
            members = getattr(kind, "__members__", vars(kind))
            offered = {member for member in members if not member.startswith("_")}
            assert offered <= set(dir(getattr(rtx, name)))
