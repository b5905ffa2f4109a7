"""Run a second model on a camera's frames. It raises no event: only its disagreements count."""

from contextlib import suppress
from dataclasses import replace

from linescan.core.camera import Camera
from linescan.core.errors import FrameError
from linescan.core.frame import Control, Frame
from linescan.daemon.disagreement import Disagreements
from linescan.daemon.metrics import CameraMetrics
from linescan.inference.scorer import Scorer
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.report import Output, Report


class Shadow:
    def __init__(self, scorer: Scorer, camera: Camera, metrics: CameraMetrics) -> None:
        self._metrics, self._tally = metrics, Disagreements()
        self._pipeline = Pipeline(
            [LoadedRecipe(scorer, replace(camera, pictures=False))], self._add
        )

    def push(self, message: Frame | Control, line: int | None) -> None:
        if isinstance(message, Frame) and line is not None:
            message = replace(message, line=line)  # It may have joined an unnumbered stream late.
        with suppress(FrameError):
            self._pipeline.push(message)
        self._count()

    def add_live(self, report: Report) -> None:
        self._tally.add("live", report)

    def flush(self) -> None:
        self._pipeline.flush()
        self._count()

    def _add(self, output: Output) -> None:
        if isinstance(output, Report):
            self._tally.add("shadow", output)

    def _count(self) -> None:
        for finding, count in self._tally.settle().items():
            self._metrics.shadow[finding].inc(count)
