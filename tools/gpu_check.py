"""Check every backend that this host can run against `cpu`, and time it beside its rivals.

Prints the checks and then the speed targets, and exits 1 if a check fails. See docs/backends.md.
"""

import argparse
import logging
import os
import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from speed import scenes
from speed.daemon import Case, time_daemon
from speed.gpu_trial import Trial, trial_of

from linescan.core.errors import LinescanError
from linescan.files.shipped import shipped_models
from linescan.inference.backends.choice import BEST_FIRST, why_unavailable
from linescan.inference.engine import TOLERANCE, Backend, EngineOptions
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer

BASELINE, EAGER, COMPILED = "tile baseline", "torch eager", "torch.compile"
BASELINE_BATCH_PIXELS = (1 << 20, 1 << 22, 1 << 24)
# These have a scene for the daemon, and their tile baseline is a paper's network.
PAPERS = {"rail": "rail16", "steel": "steel40"}
CAMERAS, BLOCKS_PER_CAMERA = 3, 10
CHECKS = "{:<10} {:<14} {:<9} {:>7} {:>8} {:>9}  {}"
TARGETS = "{:<10} {:<14} {:<9} {:>7} {:>8} {:>13}"


@dataclass
class Row:
    model: str
    method: str
    options: EngineOptions
    start_s: float = np.nan
    error: float = np.nan
    speed: float = np.nan
    fault: str = ""

    @property
    def passed(self) -> bool:
        return not self.fault and self.error <= TOLERANCE[self.options.precision]

    def __str__(self) -> str:
        figures = f"{self.start_s:.1f}", f"{self.error:.1e}", f"{self.speed / 1e6:.1f}"
        verdict = "ok" if self.passed else f"FAILED: {self.fault or 'differs from cpu'}"
        return CHECKS.format(self.model, self.method, self.options.precision, *figures, verdict)


@contextmanager
def backend_scorer(trial: Trial, options: EngineOptions, dense: bool = True):
    with Scorer(trial.model, options, dense=dense) as scorer:
        yield scorer.score


def rivals_of(trial: Trial, on_gpu: bool) -> dict[str, list]:
    """For each rival, the ways to open it."""
    if not on_gpu:
        return {BASELINE: [partial(backend_scorer, dense=False)]}
    from speed.gpu_rivals import dense, tiles

    rivals = {BASELINE: [partial(tiles, batch_pixels=size) for size in BASELINE_BATCH_PIXELS]}
    if trial.dense_graph is not None:
        rivals[EAGER] = [partial(dense, compiled=False)]
        rivals[COMPILED] = [partial(dense, compiled=True)]
    return rivals


def error_among_cameras(trial: Trial, options: EngineOptions) -> float:
    """Each opens, runs and closes an engine in its own thread. TensorRT loads its cached plan."""

    def camera(first: int) -> float:
        with backend_scorer(trial, options) as score:
            return trial.error(score, range(first, first + BLOCKS_PER_CAMERA))

    with ThreadPoolExecutor(CAMERAS) as threads:
        return float(np.max(list(threads.map(camera, range(CAMERAS)))))


def measure(trial: Trial, method: str, opener, options: EngineOptions, seconds: float) -> Row:
    row, start = Row(trial.model.spec.name, method, options), time.perf_counter()
    try:
        with opener(trial, options) as score:
            row.error = trial.error(score, range(4))  # torch compiles and records in these calls.
            row.start_s = time.perf_counter() - start
            row.speed = trial.speed(score, seconds)
        if method == options.backend != "cpu":
            row.error = float(np.max([row.error, error_among_cameras(trial, options)]))
    except (LinescanError, RuntimeError) as error:  # The rivals' faults are torch's own.
        row.fault = str(error).strip().partition("\n")[0] or type(error).__name__
    return row


def check(trial: Trial, backends: list[Backend], options: EngineOptions, seconds: float):
    """Print and give one model's rows."""
    gpus = [backend for backend in backends if backend != "cpu"]
    for precision in TOLERANCE if gpus else ["float32"]:
        ours = {name: [backend_scorer] for name in (backends if precision == "float32" else gpus)}
        for method, openers in (rivals_of(trial, bool(gpus)) | ours).items():
            backend = method if method in ours else "cuda" if gpus else "cpu"
            chosen = replace(options, backend=backend, precision=precision)
            tries = [measure(trial, method, opener, chosen, seconds) for opener in openers]
            row = max(tries, key=lambda row: (row.passed, row.speed))
            print(row, flush=True)
            yield row


def daemon_speed(row: Row, cameras: int, seconds: float) -> float:
    settings = f'precision = "{row.options.precision}"\ndevice = {row.options.device}'
    case = Case("", row.model, row.model, settings=settings, cameras=cameras, backend=row.method)
    return time_daemon(case, getattr(scenes, row.model)(), seconds).pixels_per_second


def print_targets(rows: list[Row], backends: list[Backend], cameras: int, seconds: float) -> None:
    """A figure is left out if anything that it rests on failed its check."""
    rows = [row for row in rows if row.passed]
    speeds = {(row.model, row.method, row.options.precision): row.speed for row in rows}
    headings = "model", "backend", "precision", "x torch", "x tiles", "daemon Gpx/s"
    print("\n" + TARGETS.format(*headings))
    print(TARGETS.format("target", "on an H100", "", 2, 10, 1))
    for row in (row for row in rows if row.method in backends):
        precision = row.options.precision
        stock = np.max(
            [speeds.get((row.model, way, precision), np.nan) for way in (EAGER, COMPILED)]
        )
        tiles = speeds.get((PAPERS.get(row.model, row.model), BASELINE, precision), np.nan)
        daemon = daemon_speed(row, cameras, seconds) if cameras and row.model in PAPERS else np.nan
        figures = row.speed / stock, row.speed / tiles, daemon / 1e9
        cells = ("-" if np.isnan(figure) else f"{figure:.2f}" for figure in figures)
        print(TARGETS.format(row.model, row.method, precision, *cells), flush=True)


def describe_host(device: int) -> list[Backend]:
    """Say what can run here, and give those backends."""
    print(f"host: {platform.machine()}, {os.cpu_count()} cores")
    reasons = {backend: why_unavailable(backend) for backend in reversed(BEST_FIRST)}
    packages = {"cpu": "llvmlite", "cuda": "torch", "tensorrt": "tensorrt"}
    for backend, reason in reasons.items():
        if reason:
            print(f"{backend}: unavailable: {reason}")
        else:
            print(f"{backend}: {packages[backend]} {import_module(packages[backend]).__version__}")
    if reasons["cuda"]:
        print("No GPU is checked, and the tile baseline runs on the CPU.")
    else:
        import torch

        if device not in range(torch.cuda.device_count()):
            raise LinescanError(f"there is no GPU {device}")
        print(f"GPU {device}: {torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}")
    return [backend for backend, reason in reasons.items() if not reason]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="names or paths (default: the shipped models)")
    parser.add_argument("--device", type=int, default=0, help="which GPU (default: 0)")
    parser.add_argument("--side", type=int, help="of a block, in model pixels (1024; no GPU: 256)")
    parser.add_argument("--seconds", type=float, default=0.5, help="to time each row (0.5)")
    parser.add_argument(
        "--cameras",
        type=int,
        default=max(1, os.cpu_count() // 2),
        help="of the daemon (default: half the cores; 0 leaves the daemon out)",
    )
    arguments = parser.parse_args(argv)
    if arguments.cameras < 0:
        parser.error("--cameras must be at least 0")
    if arguments.side is not None and arguments.side < 1:
        parser.error("--side must be at least 1")
    logging.basicConfig(format="%(message)s")
    names = arguments.models or shipped_models()
    names = dict.fromkeys([*names, *(PAPERS[name] for name in names if name in PAPERS)])
    models = [load_model(name) for name in names]
    backends = describe_host(arguments.device)
    side = arguments.side or (256 if backends == ["cpu"] else 1024)
    headings = "model", "method", "precision", "start s", "error", "Mpx/s", "result"
    print("\n" + CHECKS.format(*headings))
    with TemporaryDirectory() as plans:  # So that every plan is really built.
        options = EngineOptions(device=arguments.device, cache_dir=Path(plans))
        trials = (trial_of(model, side) for model in models)
        rows = [row for each in trials for row in check(each, backends, options, arguments.seconds)]
    print_targets(rows, backends, arguments.cameras, 4 * arguments.seconds)
    return 0 if all(row.passed for row in rows) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LinescanError as error:
        sys.exit(str(error))
