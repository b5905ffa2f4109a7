"""Score every tile of a block with one model on one backend, once it has proved itself."""

from typing import Self

import numpy as np

from linescan.core.errors import BackendError
from linescan.core.frame import Bytes, Scores
from linescan.inference.backends.choice import open_engine
from linescan.inference.engine import TOLERANCE, Engine, EngineOptions
from linescan.inference.graph.forms import CropForm, TiledForm, fastest_form
from linescan.inference.graph.tiles import softmax
from linescan.inference.model import Model
from linescan.inference.verifier import Verifier, patch_scores


class Scorer:
    def __init__(
        self, model: Model, options: EngineOptions | None = None, *, dense: bool = True
    ) -> None:
        options = options or EngineOptions()
        form = (fastest_form if dense else TiledForm)(model.spec, model.network)
        self.model, self.why_not_dense = model, form.why_not_dense
        self._engine = open_engine(form, options)
        self.backend, self.engine_name = self._engine.backend, self._engine.name
        self._verifier: Engine | None = None
        self.coarse: Scorer | None = None
        try:
            self.probe_error = self._prove(TOLERANCE[options.precision])
            if model.verifier:
                self._open_verifier(model.verifier, options)
            if model.coarse:
                self._open_coarse(options, dense=dense)
        except BackendError:
            self.close()
            raise

    def score(self, block: Bytes, first_row: int = 0) -> Scores:
        """Give each tile's probabilities. The arguments and shape are those of `Engine.logits`."""
        return softmax(self._engine.logits(block, first_row))

    def verify(self, crops: Bytes) -> Scores:
        """Give the verifier's probabilities. The arguments and shape are `patch_scores`'s."""
        assert self._verifier
        return patch_scores(self._verifier, crops, self.model.spec)

    def close(self) -> None:
        self._engine.close()
        if self._verifier:
            self._verifier.close()
        if self.coarse:
            self.coarse.close()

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
        return self._within(tolerance, float(np.max(errors)), "its scores")

    def _open_verifier(self, verifier: Verifier, options: EngineOptions) -> None:
        spec, probe = self.model.spec, verifier.probe
        int8 = options.int8 and self.backend == "cpu"
        form = CropForm.of(spec, verifier.network, self.backend, int8=int8)
        self._verifier = open_engine(form, options)
        errors = np.abs(self.verify(probe.crops(spec)) - probe.expected(spec))
        if int8:
            self._within(probe.int8_tolerance, float(errors.mean()), "its verifier's 8-bit scores")
        else:
            self._within(TOLERANCE[options.precision], float(errors.max()), "its verifier's scores")

    def _open_coarse(self, options: EngineOptions, *, dense: bool) -> None:
        try:
            self.coarse = Scorer(self.model.coarse_alone(), options, dense=dense)
        except BackendError as error:
            raise BackendError(f"the coarse screen of {self.model.id}: {error}") from error

    def _within(self, tolerance: float, error: float, what: str) -> float:
        if not error <= tolerance:  # Also true of NaN.
            raise BackendError(
                f"backend {self.backend} fails the probe of {self.model.id}: "
                f"{what} are off by {error:.2g}, and {tolerance:.2g} is allowed"
            )
        return error
