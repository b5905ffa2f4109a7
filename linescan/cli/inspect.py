"""`linescan inspect`: the daemon's pipeline, on files."""

import logging
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from linescan.cli.options import Bits, FormatOption, Sources

log = logging.getLogger(__name__)


def inspect(
    paths: Sources,
    model: Annotated[
        str | None, Option("--model", "-m", help="A shipped model's name, or a path.")
    ] = None,
    config: Annotated[
        Path | None,
        Option("--config", "-c", help="Inspect as a camera in these settings does, rules and all."),
    ] = None,
    bits: Bits = None,
    decide: Annotated[
        Literal["cnn", "threshold", "either", "both"] | None,
        Option(help="Who may raise a defect: by default, cnn."),
    ] = None,
    surface: Annotated[
        Literal["auto", "all"] | None,
        Option(help="Find the surface's edges, as by default, or inspect all columns."),
    ] = None,
    calibration: Annotated[Path | None, Option(help="A file from `linescan calibrate`.")] = None,
    camera: Annotated[
        str | None, Option(help="Its name in the events, and in the settings.")
    ] = None,
    mm_per_line: Annotated[float | None, Option(help="The length of a line.")] = None,
    mm_per_column: Annotated[float | None, Option(help="The width of a column.")] = None,
    backend: Annotated[
        Literal["auto", "tensorrt", "cuda", "cpu"] | None, Option(help="What runs the model.")
    ] = None,
    draw: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save each image here, with its events drawn.")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the files over this Ray cluster.")
    ] = None,
    style: FormatOption = None,
) -> None:
    """Inspect image files, each as a piece, or replay recordings, and print the events."""
    from linescan.acquire.sources import find_sources
    from linescan.core.camera import check_pitch
    from linescan.export.events import write_events
    from linescan.files.calibration import load_calibration
    from linescan.offline.cluster import Cluster
    from linescan.offline.job import Job
    from linescan.offline.playback import Playback

    check_pitch("--mm-per-line", mm_per_line)
    check_pitch("--mm-per-column", mm_per_column)
    chosen = {
        "name": camera,
        "decide": decide,
        "surface": surface,
        "calibration": calibration and load_calibration(calibration),
        "mm_per_line": mm_per_line,
        "mm_per_column": mm_per_column,
    }
    changes = {key: value for key, value in chosen.items() if value is not None}
    job, out = Job(model, config, backend, changes, bits, draw), sys.stdout
    with ExitStack() as stack:
        runner: Playback | Cluster
        if ray:
            # A wrong model or setting is named once, here, and not by every worker.
            replace(job, backend="cpu").open(stack)
            runner = Cluster(ray, job, stack)
        else:
            runner = job.open(stack)
            if runner.scorer.backend != "cpu":
                log.info("using backend %s", runner.scorer.backend)
        write_events(runner.events(find_sources(paths)), out, style)
    raise Exit(1 if runner.failures else 0)
