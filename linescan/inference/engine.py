"""The contract that every backend keeps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from linescan.core.errors import BackendError
from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec

Backend = Literal["tensorrt", "cuda", "cpu"]
BackendChoice = Literal["auto", Backend]
EngineName = Literal["compiled", "onnxruntime", "cuda", "tensorrt"]
Precision = Literal["float32", "float16"]

TOLERANCE: dict[Precision, float] = {"float32": 1e-4, "float16": 1e-2}


class Shape(NamedTuple):
    batch: int
    channels: int
    lines: int
    columns: int


@dataclass(frozen=True)
class EngineOptions:
    backend: BackendChoice = "auto"
    precision: Precision = "float32"
    threads: int = 1  # For `cpu`.
    device: int = 0  # For the GPU backends.
    cache_dir: Path | None = None  # For TensorRT's plans. None means the user's cache folder.
    compile: bool = True  # For `cpu`. False leaves every model to ONNX Runtime.
    int8: bool = True  # For `cpu`. False runs a verifier in float32, to compare with.


class Engine(ABC):
    """Gives the logits of one model's tiles. Any failure is a `BackendError`.

    Any thread may call it, one at a time.
    """

    name: ClassVar[EngineName]
    backend: ClassVar[Backend]

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._closed = spec, False

    def logits(self, block: Bytes, first_row: int = 0) -> Scores:
        """Map [channels, lines, columns] to a new array of [classes, rows, cells].

        A tile that the engine failed to score without saying so is NaN. Given the number of the
        block's first row in its strip, `compiled` gives the same bits whatever the cutting.
        """
        spec = self._spec
        if self._closed:
            raise BackendError(f"engine {self.name} is closed")
        if block.dtype != np.uint8 or block.shape[:-2] != (len(spec.channels),):
            raise BackendError(f"engine {self.name} cannot take {block.dtype} {block.shape}")
        rows, cells = (max(0, (size - spec.tile) // spec.stride + 1) for size in block.shape[1:])
        logits = np.empty((len(spec.classes), rows, cells), np.float32)
        if logits.size:
            self._fill(logits, block, first_row)
        return logits

    def logits_every_way(self, block: Bytes) -> Iterator[Scores]:
        """Score a block by each path that some block could take, so that a probe proves them all.

        The first result is the whole block's. Others may hold only its first rows and cells.
        """
        yield self.logits(block)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._release()

    @abstractmethod
    def _fill(self, logits: Scores, block: Bytes, first_row: int) -> None:
        """Write every logit. The block holds at least one tile, and may be strided."""

    @abstractmethod
    def _release(self) -> None:
        """Free the engine's threads and memory. It is called once, and must not fail."""
