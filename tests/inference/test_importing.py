"""The graphs here are laid out as torch and tf2onnx write them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from linescan.core.errors import ModelError
from linescan.inference.engine import EngineOptions
from linescan.inference.importing.importer import Description, import_network
from linescan.inference.scorer import Scorer

TILE = 8
SHAPES = {
    "grey": (4, 1, 3, 3),
    "rgb": (4, 3, 3, 3),
    "gain": (1, 4, 1, 1),
    "to3": (36, 3),
    "to1": (36, 1),
    "padded3": (64, 3),
    "pooled3": (4, 3),
    "bias3": (3,),
}
FEATURES = "r = Relu(c) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)"
TORCH = f"c = Conv(x, grey) {FEATURES} f = Flatten(p) z = Gemm(f, to3, bias3)"
PADDED = f"""c = Conv<pads = [1, 1, 1, 1]>(x, grey) {FEATURES}
    s = Constant<value = int64[2] {{BATCH, -1}}>() f = Reshape(p, s) y = Gemm(f, padded3, bias3)"""
KERAS_RGB = f"t = Transpose<perm = [0, 3, 1, 2]>(x) c = Conv(t, rgb) {FEATURES}"
KERAS_GREY = f"""g = Constant<value = int64[4] {{-1, 1, 8, 8}}>() t = Reshape(x, g)
    c = Conv(t, grey) {FEATURES}"""
KERAS_FLAT = """l = Transpose<perm = [0, 2, 3, 1]>(p) s = Constant<value = int64[2] {-1, 36}>()
    f = Reshape(l, s)"""


def save(folder, source, body, opset=17, dtype=np.float32, **options):
    kind = "float16" if dtype == np.float16 else "float"
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    network = parser.parse_model(f"{header} net ({source} x) => ({kind}[] y) {{ {body} }}")
    rng = np.random.default_rng(0)
    for name, shape in SHAPES.items():
        if any(name in node.input for node in network.graph.node):
            weights = rng.normal(0, 0.4, shape).astype(dtype)
            network.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(network, folder / "net.onnx", **options)
    return folder / "net.onnx"


def imported(path, classes="abc", **changes):
    given = {"name": "mine", "classes": tuple(classes), "clean": ("a",), "input_range": (0, 1)}
    return import_network(path, Description(**given | changes))


def tiles(channels=1):
    return np.random.default_rng(1).integers(0, 256, (5, channels, TILE, TILE), np.uint8)


def ours(result, pixels):
    """Score the tiles side by side, as one block."""
    with Scorer(result.model, EngineOptions("cpu")) as scorer:
        scores = scorer.score(np.concatenate(pixels, axis=2))
    return scores[:, 0, :: TILE // result.model.spec.stride].T


def theirs(path, values, batch=1):
    session = onnxruntime.InferenceSession(path)
    rows = [session.run(None, {"x": np.stack([tile] * batch)})[0][0] for tile in values]
    return np.array(rows, float)


def unit(pixels):
    return pixels.astype(np.float32) / 255


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("ending", "meaning"),
    [
        ("y = Identity(z)", softmax),
        ("y = Softmax<axis = 1>(z)", np.asarray),
        ("y = LogSoftmax<axis = 1>(z)", np.exp),
        ("e = Exp(z) n = ReduceL1<axes = [1]>(e) y = Div(e, n)", np.asarray),
    ],
)
def test_every_ending_gives_the_networks_own_probabilities(tmp_path, ending, meaning):
    path = save(tmp_path, "float[N, 1, 8, 8]", f"{TORCH} {ending}")
    expected = meaning(theirs(path, unit(tiles())))
    assert expected.std(axis=0).max() > 0.01
    np.testing.assert_allclose(ours(imported(path), tiles()), expected, atol=1e-5)


@pytest.mark.parametrize("ending", ["Sigmoid", "Identity"])
def test_one_output_speaks_for_the_second_class(tmp_path, ending):
    body = f"{KERAS_GREY} {KERAS_FLAT} z = MatMul(f, to1) y = {ending}(z)"
    path = save(tmp_path, "float[N, 8, 8, 1]", body)
    answer = theirs(path, unit(tiles()).transpose(0, 2, 3, 1))[:, 0]
    expected = answer if ending == "Sigmoid" else 1 / (1 + np.exp(-answer))
    np.testing.assert_allclose(ours(imported(path, "ab"), tiles())[:, 1], expected, atol=1e-5)


@pytest.mark.parametrize(
    "head",
    [
        f"{KERAS_FLAT} m = MatMul(f, to3) y = Add(m, bias3)",
        """q = Mul(p, gain) l = Transpose<perm = [0, 2, 3, 1]>(q)
        f = ReduceMean<axes = [1, 2], keepdims = 0>(l) y = MatMul(f, pooled3)""",
    ],
)
def test_channels_last_with_its_own_scaling_gets_the_dense_form(tmp_path, head):
    path = save(tmp_path, "float[N, 8, 8, 3]", f"{KERAS_RGB} {head}", opset=13)
    mean, std = np.float32([0.1, 0.4, -0.2]), np.float32([2, 1, 3])
    result = imported(path, input_range=(-1, 1), mean=mean.tolist(), std=std.tolist())
    values = (2 * unit(tiles(3)).transpose(0, 2, 3, 1) - 1 - mean) / std
    assert result.why_not_dense is None
    np.testing.assert_allclose(ours(result, tiles(3)), softmax(theirs(path, values)), atol=1e-5)


def test_a_colour_network_can_take_grey(tmp_path):
    path = save(tmp_path, "float[N, 3, 8, 8]", TORCH.replace("grey", "rgb") + " y = Identity(z)")
    result = imported(path, channels=("grey",))
    expected = softmax(theirs(path, unit(tiles()).repeat(3, axis=1)))
    np.testing.assert_allclose(ours(result, tiles()), expected, atol=1e-5)


@pytest.mark.parametrize(("batch", "opset"), [(1, 11), (4, 17), (1, 19)])
def test_a_padded_network_with_a_fixed_batch_runs_tile_by_tile(tmp_path, batch, opset):
    path = save(tmp_path, f"float[{batch}, 1, 8, 8]", PADDED.replace("BATCH", str(batch)), opset)
    result = imported(path)
    assert "padded" in result.why_not_dense
    assert result.has_usual_opset
    expected = softmax(theirs(path, unit(tiles()), batch))
    np.testing.assert_allclose(ours(result, tiles()), expected, atol=1e-5)


def test_float16_is_widened_and_bytes_need_no_range(tmp_path):
    body = "h = Cast<to = 10>(x) k = Constant<value_float = 255.0>() j = Cast<to = 10>(k)"
    body += " u = Div(h, j) " + PADDED.replace("(x,", "(u,").replace("BATCH", "0")
    path = save(tmp_path, "uint8[N, 1, 8, 8]", body, dtype=np.float16)
    result = imported(path, input_range=None)
    kinds = {tensor.data_type for tensor in result.model.network.graph.initializer}
    assert onnx.TensorProto.FLOAT16 not in kinds
    np.testing.assert_allclose(ours(result, tiles()), softmax(theirs(path, tiles())), atol=1e-2)


def test_external_weights_are_taken_in_and_missed_when_gone(tmp_path):
    external = {"save_as_external_data": True, "location": "net.data", "size_threshold": 64}
    path = save(tmp_path, "float[N, 1, 8, 8]", PADDED.replace("BATCH", "0"), **external)
    expected, result = softmax(theirs(path, unit(tiles()))), imported(path)
    (tmp_path / "net.data").unlink()
    np.testing.assert_allclose(ours(result, tiles()), expected, atol=1e-5)
    with pytest.raises(ModelError, match="weights file is missing"):
        imported(path)


PLAIN = f"{TORCH} y = Identity(z)"


@pytest.mark.parametrize(
    ("source", "body", "changes", "message"),
    [
        ("N, 1, 8, 8", PLAIN, {"classes": "ab"}, "3 classes apart, and --classes names 2"),
        ("N, 1, 8, 8", PLAIN, {"clean": ("good",)}, "clean classes"),
        ("N, 1, 8, 8", PLAIN, {"input_range": None}, "--input-range"),
        ("N, 1, 8, 8", PLAIN, {"mean": (0, 0)}, "--mean"),
        ("N, 1, 8, 8", PLAIN, {"std": (0,)}, "--std"),
        ("N, 1, 8, 8", PLAIN, {"channels": ("red", "blue")}, "--channels"),
        ("N, 1, 8, 8", PLAIN, {"stride": 9}, "skip pixels"),
        ("N, 1, H, W", PLAIN, {}, "--tile"),
        ("N, 1, H, W", PLAIN, {"tile": 12}, "fails on a 12 px tile"),
        ("N, 1, 8, 9", PLAIN, {}, "square"),
        ("N, 36", "y = MatMul(x, to3)", {}, "not a batch of tiles"),
        ("N, 1, 8, 8", "y = Conv(x, grey)", {}, "one score for each class"),
        ("N, 1, 8, 8", f"{TORCH} y = Sigmoid(z)", {}, "sigmoid for each class"),
        ("N, 1, 8, 8", f"{TORCH} m = ReduceMean<axes = [0]>(z) y = Sub(z, m)", {}, "scores change"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_file(tmp_path, source, body, changes, message):
    path = save(tmp_path, f"float[{source}]", body)
    with pytest.raises(ModelError, match=message) as refusal:
        imported(path, **changes)
    assert str(refusal.value).startswith(str(path))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 a torch checkpoint"])
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(ModelError, match="not an ONNX file"):
        imported(tmp_path / "net.onnx")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_real_export_from_torch_keeps_its_scores(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Dropout(), nn.Linear(36, 3), nn.Softmax(1)).eval()
    values = torch.from_numpy(unit(tiles()))
    torch.onnx.export(network, (values[:1],), tmp_path / "net.onnx", dynamo=False)
    result = imported(tmp_path / "net.onnx")
    assert result.why_not_dense is None
    np.testing.assert_allclose(ours(result, tiles()), network(values).detach(), atol=1e-5)
