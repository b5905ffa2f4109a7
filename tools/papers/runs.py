"""One training run, kept in one file, from which it goes on after an interruption."""

import hashlib
import io
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.files.atomic import write_atomically
from linescan.training.descent import Descent, Schedule
from linescan.training.patches import Indices

EVERY = 10  # Epochs between measurements, and so between checkpoints.
EARLY = (1, 2, 5)  # Measured too, since much of a short run's learning lies there.
FIRST_LAYER = "1.weight"

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Split:
    train_tiles: Bytes
    train_targets: Indices
    test_tiles: Bytes
    test_targets: Indices


@dataclass(frozen=True, eq=False)
class Run:
    curve: NDArray[np.float64]  # Rows of epoch, training error and test error.
    logits: NDArray[np.float32]  # Of the test tiles, after the last epoch.
    targets: Indices
    first_filters: NDArray[np.float32]  # Before the first epoch.
    state: dict[str, NDArray[np.float32]]

    @property
    def epochs(self) -> int:
        return int(self.curve[-1, 0])

    @property
    def error(self) -> float:
        return float(self.curve[-1, 2])

    def error_at(self, epoch: int) -> float:
        return float(np.interp(epoch, self.curve[:, 0], self.curve[:, 2]))


def run(folder: Path, recipe: Schedule, split: Split, start: Callable[[], Descent]) -> Run:
    """Train up to `recipe.epochs`. The same recipe with more epochs goes on from there."""
    path = folder / f"{_digest(recipe, split)}.npz"
    done = _load(path) if path.exists() else None
    if done and done.epochs >= recipe.epochs:
        return done
    descent = start()
    first_filters, curve = descent.state()[FIRST_LAYER], []
    if done:
        descent.restore(done.state)
        first_filters, curve = done.first_filters, done.curve.tolist()
    for epoch in range(done.epochs if done else 0, recipe.epochs):
        train_error = descent.run_epoch(epoch, split.train_tiles, split.train_targets)
        if (epoch + 1) % EVERY == 0 or epoch + 1 in (*EARLY, recipe.epochs):
            logits = descent.logits(split.test_tiles)
            curve.append([epoch + 1, train_error, np.mean(logits.argmax(1) != split.test_targets)])
            log.debug("epoch %d: training error %.4f, test error %.4f", *curve[-1])
            done = Run(np.array(curve), logits, split.test_targets, first_filters, descent.state())
            _save(done, path)
    assert done
    return done


def _digest(recipe: Schedule, split: Split) -> str:
    """Name a run by all that decides it, so that a stale one is never taken up."""
    content = hashlib.sha256(msgspec.json.encode(msgspec.structs.replace(recipe, epochs=1)))
    for array in vars(split).values():
        content.update(array.tobytes())
    return content.hexdigest()[:16]


def _save(done: Run, path: Path) -> None:
    arrays = vars(done) | done.state
    del arrays["state"]
    np.savez(content := io.BytesIO(), **arrays)
    write_atomically(path, content.getvalue())


def _load(path: Path) -> Run:
    with np.load(path) as file:
        arrays = dict(file)
    own = [arrays.pop(name) for name in ("curve", "logits", "targets", "first_filters")]
    return Run(*own, state=arrays)
