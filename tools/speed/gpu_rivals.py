"""What a user could do on a GPU with torch alone. Each maps a block to its probabilities."""

from contextlib import contextmanager

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from linescan.inference.backends.gpu.cuda import torch_network
from linescan.inference.backends.gpu.graph import prepare
from linescan.inference.engine import Shape
from linescan.inference.graph.tiles import batched_network, softmax


@contextmanager
def tiles(trial, options, batch_pixels):
    """Tiles are cut on the GPU, and scored in equal batches of at most so many pixels."""
    spec = trial.model.spec
    classes, rows, cells = trial.expected[0].shape
    count = rows * cells
    batch = -(-count // -(-count * spec.tile**2 // batch_pixels))
    shape = Shape(batch, len(spec.channels), spec.tile, spec.tile)
    graph = prepare(batched_network(trial.model.network, spec), shape, options.precision)
    with _tuned(options) as device:
        network = torch_network(graph, device)

        def score(block):
            pixels = torch.from_numpy(block).to(device)
            windows = pixels.unfold(1, spec.tile, spec.stride).unfold(2, spec.tile, spec.stride)
            cut = windows.permute(1, 2, 0, 3, 4).flatten(0, 1)
            logits = cut.new_empty((classes, count), dtype=torch.float32)
            for start in (*range(0, count - batch, batch), count - batch):
                logits[:, start : start + batch] = network(cut[start : start + batch])[:, :, 0, 0].T
            return softmax(logits.cpu().numpy().reshape(classes, rows, cells))

        yield score


@contextmanager
def dense(trial, options, compiled):
    """The dense graph, on the whole block at once."""
    example = torch.from_numpy(trial.blocks[0][None])
    graph = prepare(trial.dense_graph, Shape(*example.shape), options.precision)
    with _tuned(options) as device:
        network = torch_network(graph, device)
        if compiled:
            torch.compiler.reset()  # Past its limit of recompilations, torch would stop compiling.
            # Traced first, so that the compiler sees torch's calls and none of ONNX's objects.
            traced = make_fx(network)(example.to(device))
            # This mode tries Triton's kernels beside cuDNN's, and replays CUDA graphs.
            network = torch.compile(traced, fullgraph=True, dynamic=False, mode="max-autotune")

        def score(block):
            return softmax(network(torch.from_numpy(block[None]).to(device))[0].cpu().numpy())

        yield score


@contextmanager
def _tuned(options):
    """Let cuDNN time its algorithms, for the rivals alone: `cuda` does not."""
    device, before = torch.device("cuda", options.device), torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        with torch.cuda.device(device), torch.no_grad():
            yield device
    finally:
        torch.backends.cudnn.benchmark = before
