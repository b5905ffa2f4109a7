"""`linescan evaluate`: score a model and the threshold detector against labels."""

import json
import logging
import math
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from linescan.cli.options import AssumeClean, Bits, CleanClasses
from linescan.core.errors import InputError

log = logging.getLogger(__name__)


def evaluate(
    data: Annotated[
        list[Path], Argument(help="Labelled pictures: class folders, VOC, YOLO, COCO or masks.")
    ],
    model: Annotated[str, Option(help="A shipped model's name, or a path.")],
    report: Annotated[Path, Option(help="The HTML report to write.")] = Path("evaluation.html"),
    mm_per_line: Annotated[
        float | None, Option(help="The length of a line, for false events per km.")
    ] = None,
    clean_class: CleanClasses = None,
    assume_clean: AssumeClean = False,
    bits: Bits = None,
    surface: Annotated[
        Literal["auto", "all"], Option(help="Find the surface's edges, or inspect all columns.")
    ] = "auto",
    backend: Annotated[
        Literal["auto", "tensorrt", "cuda", "cpu"], Option(help="What runs the model.")
    ] = "auto",
) -> None:
    """Score a model and the threshold detector against labels: print JSON, and write a report."""
    import msgspec

    from linescan.core.camera import Camera
    from linescan.inference.engine import EngineOptions
    from linescan.inference.model import load_model
    from linescan.training.datasets import read_dataset
    from linescan.training.evaluation.figures import figures_of
    from linescan.training.evaluation.report import write_report
    from linescan.training.evaluation.summary import summary
    from linescan.training.evaluation.trial import run_trial

    if mm_per_line is not None and not 0 < mm_per_line < math.inf:
        raise InputError(f"--mm-per-line is {mm_per_line:g}; give a length above 0")
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report is {report}; give a file name that ends in .html")
    loaded = load_model(model)
    harmless = [*loaded.spec.clean, *(loaded.spec.nuisance or ()), *(clean_class or ())]
    examples = read_dataset(data, bits, harmless, assume_clean)
    camera = Camera(mm_per_line=mm_per_line, surface=surface)
    trial = run_trial(loaded, examples, camera, EngineOptions(backend))
    figures = figures_of(trial)
    log.info("%s\n%s", loaded.id, summary(trial.cnn, loaded.spec))
    for warning in figures.warnings:
        log.warning("%s", warning)
    try:
        write_report(report, trial, figures, data)
        log.info("wrote %s", report)
    finally:  # Neither a full disk nor a closed pipe loses the other result.
        print(json.dumps(msgspec.to_builtins(figures), indent=2))
