"""`linescan check`: find what would stop the daemon, without starting it."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from linescan.cli.options import ConfigFile
from linescan.core.errors import SettingsError

if TYPE_CHECKING:
    from linescan.inference.scorer import Scorer
    from linescan.settings.cameras import CameraConfig

TRIAL_SECONDS = 0.3


def check(config: ConfigFile) -> None:
    """Check settings, models and backends, and say what this machine can run."""
    from linescan.inference.backends.choice import BEST_FIRST, why_unavailable
    from linescan.settings.config import configure
    from linescan.settings.file import load_settings

    settings = load_settings(config)
    cameras = configure(settings).cameras
    _check_state(settings.state_dir)
    for backend in BEST_FIRST:
        reason = why_unavailable(backend)
        print(f"backend {backend}: " + (f"unavailable, {reason}" if reason else "available"))
    for own in cameras:
        with ExitStack() as stack:
            _describe(own, own.open(settings.state_dir, stack)[0].scorer)
    print(f"{config} is in order")


def _check_state(state_dir: Path) -> None:
    from linescan.store.reader import FILE_NAME, StoreReader

    nearest = next(path for path in (state_dir, *state_dir.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise SettingsError(f"state_dir {state_dir}: cannot write in {nearest}") from error
    if (state_dir / FILE_NAME).exists():
        StoreReader(state_dir).close()


def _describe(own: CameraConfig, scorer: Scorer) -> None:
    model, spec = scorer.model, scorer.model.spec
    form = f"tile by tile ({scorer.why_not_dense})" if scorer.why_not_dense else "in dense form"
    print(f"camera {own.camera.name}")
    for link in own.links:
        print(f"  frames   {link.pattern.upper()} socket, {link.role} {link.endpoint}")
    print(f"  model    {model.id}: {', '.join(spec.defect_classes)} in {'/'.join(spec.channels)}")
    print(f"  backend  {scorer.backend}, {form}; probe off by {scorer.probe_error:.1e}")
    print(f"  engine   {scorer.engine_name}")
    print(f"  speed    about {_pixels_per_second(own, scorer) / 1e6:.0f} Mpx/s, on noise")


def _pixels_per_second(own: CameraConfig, scorer: Scorer) -> float:
    import cv2
    import numpy as np

    from linescan.core.frame import Frame
    from linescan.pipeline.pipeline import Pipeline
    from linescan.pipeline.recipe import LoadedRecipe
    from linescan.pipeline.surface.blind.repeats import RECALLED_LINES

    cv2.setNumThreads(1)
    camera, spec = own.camera, scorer.model.spec
    width = camera.calibration.width if camera.calibration else 512 * min(spec.scale, 8)
    shape = (1024, width, len(spec.channels))
    rng = np.random.default_rng(0)
    # Lines that came back any sooner would be repeats, which are not scored.
    noise = [rng.integers(120, 128, shape, np.uint8) for _ in range(RECALLED_LINES // shape[0] + 1)]
    pipeline = Pipeline([LoadedRecipe(scorer, camera)], lambda output: None)
    frames, started = 0, time.perf_counter()
    while time.perf_counter() - started < TRIAL_SECONDS:
        pipeline.push(Frame(noise[frames % len(noise)], spec.channels))
        frames += 1
    pipeline.finish()
    return frames * shape[0] * width / (time.perf_counter() - started)
