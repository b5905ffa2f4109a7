"""Score every tile of a block with one model on one engine, once it has proved itself."""

from typing import Self

import numpy as np

from linescan.core.errors import BackendError
from linescan.core.frame import Bytes, Scores
from linescan.inference.backends.choice import open_engine
from linescan.inference.engine import TOLERANCE, EngineOptions
from linescan.inference.graph.forms import TiledForm, fastest_form
from linescan.inference.graph.tiles import softmax
from linescan.inference.model import Model


class Scorer:
    def __init__(
        self, model: Model, options: EngineOptions | None = None, *, dense: bool = True
    ) -> None:
        options = options or EngineOptions()
        form = (fastest_form if dense else TiledForm)(model.spec, model.network)
        self.model, self.why_not_dense = model, form.why_not_dense
        self._engine = open_engine(form, options)
        self.backend, self.engine_name = self._engine.backend, self._engine.name
        try:
            self.probe_error = self._prove(TOLERANCE[options.precision])
        except BackendError:
            self.close()
            raise

    def score(self, block: Bytes, first_row: int = 0) -> Scores:
        """Give each tile's probabilities. The arguments and shape are those of `Engine.logits`."""
        return softmax(self._engine.logits(block, first_row))

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prove(self, tolerance: float) -> float:
        spec, probe = self.model.spec, self.model.probe
        errors = [
            np.abs(softmax(logits) - probe.expected(spec)[*map(slice, logits.shape)]).max()
            for logits in self._engine.logits_every_way(probe.block(spec))
        ]
        error = float(np.max(errors))
        if not error <= tolerance:  # Also true of NaN.
            raise BackendError(
                f"backend {self.backend} fails the probe of {self.model.id}: "
                f"its scores are off by {error:.2g}, and {tolerance:g} is allowed"
            )
        return error
