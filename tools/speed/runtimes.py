"""Time the `cpu` backend beside stock runtimes, on each model's dense float32 graph.

python tools/speed/runtimes.py [MODEL ...]

Each contender has one thread and the size of block that suits it best, and goes from bytes to
logits. They take turns, so that a busy machine slows all alike.
"""

import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from linescan.files.shipped import shipped_models
from linescan.inference.backends.choice import open_engine
from linescan.inference.backends.compiled.patch import SUMS
from linescan.inference.backends.gpu.graph import prepare
from linescan.inference.engine import EngineOptions
from linescan.inference.graph.forms import fastest_form
from linescan.inference.graph.layers import Convolution, size_after
from linescan.inference.model import load_model
from linescan.jit import Code, Variable, compiled, host
from speed.baseline import in_onnx_runtime, in_openvino

BLOCKS = ((64, 512), (256, 512), (256, 1024), (1024, 512))  # Lines and columns, in model pixels.
OURS = "cpu"


class Comparison(NamedTuple):
    pixels_per_second: dict[str, float]  # Sensor pixels, by contender.
    share_of_limit: float  # The graph's multiply-adds that we get through, over the core's most.

    @property
    def times_the_fastest(self):
        stock = (speed for name, speed in self.pixels_per_second.items() if name != OURS)
        return self.pixels_per_second[OURS] / max(stock)


def compare_runtimes(model_name, rounds=3):
    model = load_model(model_name)
    spec = model.spec
    form, limit = fastest_form(spec, model.network), arithmetic_limit()
    engine = open_engine(form, EngineOptions("cpu"))
    if engine.name != "compiled":
        raise SystemExit(f"{model_name} is not compiled, and runs on ONNX Runtime")
    speeds, share = {}, 0
    for size in BLOCKS:
        rows, cells = (-(-extent // spec.stride) for extent in size)
        [shape] = form.shapes([size])
        graph = prepare(form.graph(), shape, "float32")
        contenders = {
            OURS: lambda pixels: engine.logits(pixels[0]),
            "ONNX Runtime": in_onnx_runtime(graph.SerializeToString(), shape),
            "OpenVINO": in_openvino(graph.SerializeToString(), shape),
            "torch": _in_torch(graph),
        }
        pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        for _ in range(rounds):
            for name, run in contenders.items():
                seconds = _least_seconds(partial(run, pixels), 2)
                speeds[name] = max(speeds.get(name, 0), rows * cells * spec.cell**2 / seconds)
                if name == OURS:
                    share = max(share, _multiply_adds(form.layers, shape[2:]) / seconds / limit)
    return Comparison(speeds, share)


def arithmetic_limit(turns=500_000):
    """The multiply-adds a second of a loop that does nothing else."""
    code, lanes = Code(), host().lanes
    start = code.pointer_argument("float")
    places = [start + index * lanes for index in range(SUMS)]
    sums, factor = [Variable(place.load(lanes)) for place in places], start.load(lanes)
    with code.loop(turns):
        for total in sums:
            total.set(total.get().plus_product(factor, factor))
    for place, total in zip(places, sums, strict=True):
        place.store(total.get())
    zeros = np.zeros(SUMS * lanes, np.float32)
    return turns * zeros.size / _least_seconds(partial(compiled(code), zeros.ctypes.data), 20)


def _multiply_adds(layers, size):
    total = 0
    for layer in layers:
        size = size_after(layer, size)
        total += layer.weights.size * size[0] * size[1] if isinstance(layer, Convolution) else 0
    return total


def _least_seconds(run, times):
    spent = []
    for _ in range(times):
        started = time.process_time()
        run()
        spent.append(time.process_time() - started)
    return min(spent)


def _in_torch(graph):
    import torch

    from linescan.inference.backends.gpu.cuda import torch_network

    torch.set_num_threads(1)
    network = torch_network(graph, torch.device("cpu"))
    return lambda pixels: network(torch.from_numpy(pixels).to(memory_format=torch.channels_last))


def main():
    limit = max(arithmetic_limit() for _ in range(5))
    print(f"{host().name}: at most {limit / 1e9:.1f} G multiply-adds a second\n")
    print("| Model | `cpu` | ONNX Runtime | OpenVINO | torch | Times the fastest | Of the limit |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name in sys.argv[1:] or shipped_models():
        result = compare_runtimes(name)
        speeds = " | ".join(f"{speed / 1e6:.0f}" for speed in result.pixels_per_second.values())
        ratios = f"{result.times_the_fastest:.2f} | {100 * result.share_of_limit:.0f} %"
        print(f"| `{name}` | {speeds} | {ratios} |", flush=True)
    print("\nSpeeds are in sensor megapixels for each CPU-second.")


if __name__ == "__main__":
    main()
