"""What both GPU engines share: a few fixed shapes, and copies that overlap the arithmetic.

Panels take turns on two streams, so one is copied while the other is scored. Each has a slot of
pinned memory to itself, so the host need not wait until it has queued them all.
"""

import math
import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import NamedTuple

import numpy as np
import onnx
import torch

from linescan.core.errors import BackendError
from linescan.core.frame import Bytes, Scores
from linescan.inference.backends.gpu.graph import prepare, shapes_in
from linescan.inference.backends.gpu.stream_graph import QUEUEING, Bind, StreamGraph
from linescan.inference.engine import Engine, EngineOptions
from linescan.inference.graph.forms import Form
from linescan.inference.graph.write_chain import INPUT, OUTPUT

# Lines and columns. A GPU wants few, large launches, in few shapes, since each needs a plan of its
# own: one for a few lines, one for a narrow camera's full block, and one for a wide camera's.
PANELS = ((128, 512), (1024, 512), (512, 1024))
STREAMS = 2
SLOTS = 16  # The panels that are queued before a wait. The pipeline's blocks seldom have more.

# Building and freeing wait for the whole device, which would break a capture in another thread.
_OPENING = threading.Lock()


class _Slot(NamedTuple):
    pixels: torch.Tensor
    logits: torch.Tensor
    # A slot keeps to one stream, so what a failed call left queued cannot land on a later result.
    graph: StreamGraph


class GpuEngine(Engine):
    def __init__(self, form: Form, options: EngineOptions) -> None:
        super().__init__(form.spec)
        self._form, self._options, device = form, options, options.device
        if device not in range(count := torch.cuda.device_count()):
            raise BackendError(f"there is no GPU {device}; this host has {count}, counted from 0")
        self._device, graph = torch.device("cuda", device), form.graph()
        graphs = [prepare(graph, shape, options.precision) for shape in form.shapes(PANELS)]
        with _OPENING, self._on_device():
            self._streams = [torch.cuda.Stream(self._device) for _ in range(STREAMS)]  # type: ignore[no-untyped-call]
            # Waiting on a stream spins a core, which the other cameras need. This sleeps.
            self._done = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
            with torch.cuda.stream(self._streams[0]):
                self._slots = self._open(graphs)

    def logits_every_way(self, block: Bytes) -> Iterator[Scores]:
        """Each shape of panel has its own kernels, and each stream its own recording of them."""
        yield (whole := self.logits(block))
        if self._form.why_not_dense:
            return
        for _, _, lines, columns in self._slots:
            padded = np.pad(block, [(0, 0), (0, lines), (0, columns)])[None, :, :lines, :columns]
            for logits in self._run([padded] * STREAMS):
                yield logits[0, :, : whole.shape[1], : whole.shape[2]].copy()

    @abstractmethod
    def _load(self, graph: onnx.ModelProto) -> Bind:
        """Put a graph that comes from `prepare` on the device, which is the current one."""

    def _fill(self, logits: Scores, block: Bytes, first_row: int) -> None:
        self._form.fill(logits, block, PANELS, self._run)

    def _run(self, panels: Sequence[Bytes]) -> Iterator[Scores]:
        for start in range(0, len(panels), SLOTS):
            with self._on_device():
                slots = [self._queue(*each) for each in enumerate(panels[start : start + SLOTS])]
                self._wait()
            yield from (slot.logits.numpy() for slot in slots)

    def _release(self) -> None:
        # After a fault every CUDA call fails, and `logits` has already said why.
        with _OPENING, suppress(BackendError), self._on_device():
            try:
                for stream in self._streams:
                    stream.synchronize()
                for graph in {slot.graph for slots in self._slots.values() for slot in slots}:
                    graph.close()
            finally:
                self._slots.clear()

    def _open(self, graphs: Sequence[onnx.ModelProto]) -> dict[tuple[int, ...], list[_Slot]]:
        """Give the slots of each shape, smallest first. All shapes share their memory."""
        shapes = [shapes_in(graph) for graph in graphs]
        pixels = _pinned([each[INPUT] for each in shapes], torch.uint8)
        logits = _pinned([each[OUTPUT] for each in shapes], torch.float32)
        slots = {}
        for graph, each in zip(graphs, shapes, strict=True):
            source, target, bind = each[INPUT], each[OUTPUT], self._load(graph)
            turns = cycle([StreamGraph(bind, source, target, stream) for stream in self._streams])
            slots[source] = [
                _Slot(_as(pixels[index], source), _as(logits[index], target), next(turns))
                for index in range(SLOTS)
            ]
        return {shape: slots[shape] for shape in sorted(slots, key=math.prod)}

    def _queue(self, index: int, pixels: Bytes) -> _Slot:
        shape = next(shape for shape in self._slots if all(np.less_equal(pixels.shape, shape)))
        slot = self._slots[shape][index]
        slot.pixels.numpy()[*map(slice, pixels.shape)] = pixels
        slot.graph.queue(slot.pixels, slot.logits)
        return slot

    def _wait(self) -> None:
        first, *others = self._streams
        with QUEUEING:
            for stream in others:
                first.wait_stream(stream)
            self._done.record(first)
        self._done.synchronize()

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        """The current device belongs to the thread, so every call sets it."""
        try:
            with torch.cuda.device(self._device):
                yield
        except RuntimeError as error:  # All of torch's CUDA errors, running out of memory too.
            # A refused launch also spoils the capture around it; the refusal is the cause.
            cause = error.__context__ if isinstance(error.__context__, BackendError) else error
            summary = str(cause).partition("\n")[0]  # The rest is advice on debugging.
            raise BackendError(f"GPU {self._device.index} failed: {summary}") from error


def _pinned(shapes: list[tuple[int, ...]], dtype: torch.dtype) -> torch.Tensor:
    return torch.zeros((SLOTS, max(map(math.prod, shapes))), dtype=dtype, pin_memory=True)


def _as(memory: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """A view with no gaps, which one transfer can copy."""
    return memory[: math.prod(shape)].view(shape)
