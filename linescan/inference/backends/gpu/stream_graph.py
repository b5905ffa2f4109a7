"""One shape of a network on one stream: its device buffers, and a CUDA graph between them."""

import threading
from collections.abc import Callable

import torch

# Queues one pass of the network on the current stream, from one fixed buffer into another.
type Launch = Callable[[], object]
# Makes a `Launch` for buffers of pixels and of logits. Two of them may run at the same time.
type Bind = Callable[[torch.Tensor, torch.Tensor], Launch]

WARM_UP_RUNS = 3

# torch allows no other work to be queued during a capture. This is held to capture and to queue:
# not for a build or a copy on the host, and never while waiting for a result.
QUEUEING = threading.Lock()


class StreamGraph:
    def __init__(
        self,
        bind: Bind,
        pixels: tuple[int, ...],
        logits: tuple[int, ...],
        stream: torch.cuda.Stream,
    ) -> None:
        self._stream = stream
        with torch.cuda.stream(stream):
            # Each is a whole allocation, and so has the 256-byte alignment that TensorRT needs.
            self._pixels = torch.zeros(pixels, dtype=torch.uint8, device=stream.device)
            self._logits = torch.zeros(logits, dtype=torch.float32, device=stream.device)
            # The recording points into the launch's memory, which must live as long as it.
            self._launch = bind(self._pixels, self._logits)
            self._recording = self._record()

    def queue(self, pixels: torch.Tensor, logits: torch.Tensor) -> None:
        """Both are pinned, and belong to the GPU until the stream has done this work."""
        with torch.cuda.stream(self._stream), QUEUEING:
            self._pixels.copy_(pixels, non_blocking=True)
            # A replay reports nothing, so what it fails to write must not be the last result.
            self._logits.fill_(torch.nan)
            self._recording.replay()
            logits.copy_(self._logits, non_blocking=True)

    def close(self) -> None:
        self._recording.reset()
        del self._launch, self._pixels, self._logits

    def _record(self) -> torch.cuda.CUDAGraph:
        # First runs load kernels and allocate, which a capture forbids.
        for _ in range(WARM_UP_RUNS):
            self._launch()
        self._stream.synchronize()
        recording = torch.cuda.CUDAGraph()
        # In the default mode, another camera's wait for its result would spoil the capture.
        with (
            QUEUEING,
            torch.cuda.graph(recording, stream=self._stream, capture_error_mode="thread_local"),
        ):
            self._launch()
        return recording
