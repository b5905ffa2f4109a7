"""What `linescan inspect` was asked to do, in a form that any process can take up."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linescan.core.camera import Camera
from linescan.core.errors import InputError
from linescan.inference.engine import BackendChoice, EngineOptions
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from linescan.offline.playback import Playback
from linescan.pipeline.recipe import LoadedRecipe


@dataclass(frozen=True)
class Job:
    model: str | None
    config: Path | None
    backend: BackendChoice | None
    changes: Mapping[str, Any]  # To the fields of `Camera`.
    bits: int | None
    drawings: Path | None

    def open(self, stack: ExitStack) -> Playback:
        if self.config:
            return self._as_configured(self.config, stack)
        if not self.model:
            raise InputError("name a model with --model, or settings with --config")
        scorer = Scorer(load_model(self.model), EngineOptions(self.backend or "auto"))
        recipe = LoadedRecipe(stack.enter_context(scorer), Camera())
        return Playback([recipe], self.changes, self.bits, self.drawings)

    def _as_configured(self, config: Path, stack: ExitStack) -> Playback:
        from linescan.settings.config import configure  # Slow to import.
        from linescan.settings.file import load_settings

        settings = load_settings(config)
        cameras = {camera.name: camera for camera in settings.cameras}
        only = settings.cameras[0].name if len(cameras) == 1 else ""
        if (own := cameras.get(self.changes.get("name", only))) is None:
            raise InputError(f"choose one of {', '.join(cameras)} with --camera")
        given = {"model": self.model or own.model, "backend": self.backend or own.backend}
        alone = settings.model_copy(update={"cameras": [own.model_copy(update=given)]})
        _, [camera], tables, _ = configure(alone)
        recipes = camera.open(settings.state_dir, stack)
        return Playback(recipes, self.changes, self.bits or own.bits, self.drawings, tables)
