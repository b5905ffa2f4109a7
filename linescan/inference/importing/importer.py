"""Turn a user's ONNX tile classifier into a model, and prove that its scores are unchanged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from linescan.core.errors import BackendError, ModelError
from linescan.core.frame import USUAL_CHANNELS, Channel
from linescan.core.spec import ModelSpec
from linescan.inference.engine import TOLERANCE, EngineOptions
from linescan.inference.graph.layers import Convolution, Layer, Pooling, size_after
from linescan.inference.graph.read_chain import NotAChainError
from linescan.inference.graph.tiles import softmax, tiles_of
from linescan.inference.graph.write_chain import OPSET, tile_network
from linescan.inference.importing import user_graph
from linescan.inference.importing.user_layout import layers_of
from linescan.inference.importing.user_network import OutputKind, UserNetwork
from linescan.inference.model import Model, make_model
from linescan.inference.scorer import Scorer

type Doubles = NDArray[np.float64]
type Scaling = tuple[
    Doubles, Doubles
]  # A gain and an offset for each channel, from levels of 0 to 255.


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a network's file does not say."""

    name: str
    classes: tuple[str, ...]
    clean: tuple[str, ...]
    input_range: tuple[float, float] | None  # What black and white are, before `mean` and `std`.
    mean: Sequence[float] = (0,)
    std: Sequence[float] = (1,)
    channels: tuple[Channel, ...] | None = None
    tile: int | None = None
    stride: int | None = None
    scale: int = 1
    threshold: float = 0.5


@dataclass(frozen=True)
class Imported:
    model: Model
    largest_error: float  # Between its scores and those of the user's network.
    why_not_dense: str | None

    @property
    def has_usual_opset(self) -> bool:
        return onnx.helper.make_opsetid("", OPSET) in self.model.network.opset_import


def import_network(path: Path, description: Description) -> Imported:
    try:
        return _import(UserNetwork(path, description.tile), description)
    except (ModelError, BackendError) as error:
        raise ModelError(f"{path}: {error}") from error


def _import(user: UserNetwork, description: Description) -> Imported:
    names, scaling = _channels(user, description), _scaling(user, description)
    channels, tile, batch = len(names), user.input.tile, user.input.batch
    noise = np.random.default_rng(0).integers(0, 256, (8, channels, tile, tile))
    answers = user.run(_scaled(noise, scaling))
    ending, outputs = user.ending(answers), answers.shape[1]
    if max(outputs, 2) != len(description.classes):
        named = len(description.classes)
        raise ModelError(f"it tells {max(outputs, 2)} classes apart, and --classes names {named}")
    bare, take_log = _without_ending(user.network, ending)
    user_graph.widen_halves(bare)
    network = user_graph.wrapped(
        bare, (channels, tile, tile), user.input.channels_last, scaling, outputs, take_log
    )
    why_no_chain = None
    try:
        layers = layers_of(user_graph.simplified(network, batch or 1), tile)
        network = tile_network(layers, channels, tile)
    except NotAChainError as reason:
        layers, why_no_chain = [], str(reason)
        if batch:
            user_graph.free_batch(network, batch)
        network = user_graph.in_usual_opset(network)
    spec = _spec(description, names, tile, _step_of(layers, tile))
    try:
        model = make_model(network, spec)
    except BackendError as error:
        raise ModelError(
            "it fails on several tiles at once; export it with a dynamic batch"
        ) from error
    with Scorer(model, EngineOptions("cpu")) as scorer:
        why_not_dense = scorer.why_not_dense and (why_no_chain or scorer.why_not_dense)
        return Imported(model, _checked_error(scorer, user, scaling, ending), why_not_dense)


def _channels(user: UserNetwork, description: Description) -> tuple[Channel, ...]:
    """Grey suits any network: one made for colour gets it in each of its channels."""
    count = user.input.channels
    names = description.channels or USUAL_CHANNELS[count]
    if names != ("grey",) and not len(set(names) - {"grey"}) == len(names) == count:
        raise ModelError(f"it takes {count} channels, and --channels names {', '.join(names)}")
    return names


def _scaling(user: UserNetwork, description: Description) -> Scaling:
    channels, span = user.input.channels, description.input_range
    if user.input.dtype == np.uint8:
        if span not in (None, (0, 255)) or any(description.mean) or set(description.std) != {1}:
            raise ModelError("it takes uint8, so leave out --input-range, --mean and --std")
        span = (0, 255)
    if span is None:
        raise ModelError(
            "say what black and white were in training: --input-range 0 1, 0 255 or -1 1"
        )
    mean, std = np.array(description.mean, float), np.array(description.std, float)
    if not {len(mean), len(std)} <= {1, channels}:
        raise ModelError(
            f"--mean and --std take one number, or one for each of {channels} channels"
        )
    black, white = span
    if black == white or not (std > 0).all() or not np.isfinite([*span, *mean, *std]).all():
        raise ModelError("--input-range needs two different numbers, and --std positive ones")
    each = np.ones((channels, 1, 1))
    mean, std = mean.reshape(-1, 1, 1) * each, std.reshape(-1, 1, 1) * each
    return (white - black) / 255 / std, (black - mean) / std


def _scaled(tiles: NDArray[np.integer], scaling: Scaling) -> Doubles:
    return np.asarray(tiles * scaling[0] + scaling[1])


def _without_ending(network: onnx.ModelProto, ending: OutputKind) -> tuple[onnx.ModelProto, bool]:
    """Expose the logits, and say whether a logarithm must still be taken to get them."""
    bare = onnx.ModelProto()
    bare.CopyFrom(network)
    steps = user_graph.last_steps(bare)
    for operators in (["Softmax"], ["LogSoftmax"], ["Log", "Softmax"], ["Sigmoid"]):
        if [node.op_type for node in steps[: len(operators)]] == operators:
            for node in steps[: len(operators)]:
                user_graph.skip(node)
            return bare, False
    return bare, ending == "probabilities"


def _step_of(layers: Sequence[Layer], tile: int) -> int:
    """The strides that allow the dense form are the multiples of this."""
    size, step = (tile, tile), np.ones(2, int)
    for layer in layers:
        size = size_after(layer, size)
        if isinstance(layer, Convolution | Pooling) and size != (1, 1):
            step *= layer.stride
    return math.lcm(*step.tolist())


def _spec(description: Description, names: tuple[Channel, ...], tile: int, step: int) -> ModelSpec:
    # Tiles overlap by half, so that a small defect lies wholly inside at least one.
    stride = description.stride or tile // 2 // step * step or min(step, tile)
    try:
        return ModelSpec(
            name=description.name,
            classes=description.classes,
            clean=description.clean,
            channels=names,
            tile=tile,
            stride=stride,
            scale=description.scale,
            threshold=description.threshold,
        )
    except ValueError as error:
        raise ModelError(str(error)) from error


def _checked_error(
    scorer: Scorer, user: UserNetwork, scaling: Scaling, ending: OutputKind
) -> float:
    """Compare the model's scores of its probe with the user's network's, taken tile by tile."""
    spec = scorer.model.spec
    block = scorer.model.probe.block(spec)
    ours = scorer.score(block).reshape(len(spec.classes), -1).T
    tiles = tiles_of(block, spec)
    answers = user.run(_scaled(tiles.reshape(-1, *tiles.shape[2:]), scaling))
    error = float(np.abs(ours - _probabilities(answers, ending)).max())
    if not error <= TOLERANCE[user.precision]:
        raise ModelError(
            f"its scores change by {error:.2g} on import; export it in evaluation mode, "
            "with a dynamic batch"
        )
    return error


def _probabilities(answers: Doubles, ending: OutputKind) -> NDArray[np.floating]:
    if ending == "probabilities":
        return answers
    if ending == "sigmoid":
        return np.hstack([1 - answers, answers])
    logits = np.pad(answers, ((0, 0), (1, 0))) if answers.shape[1] == 1 else answers
    return softmax(logits.T.astype(np.float32)).T
