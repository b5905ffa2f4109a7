"""Write a trial as one HTML file, which holds its own pictures and runs no script."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from linescan.core.errors import InputError
from linescan.files.atomic import write_atomically
from linescan.training.evaluation.figures import CLEAN, MOST_AREA_RATIO, Figures
from linescan.training.evaluation.gallery import galleries
from linescan.training.evaluation.trial import Trial


def write_report(path: Path, trial: Trial, figures: Figures, data: Sequence[Path]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "number": _number}
    said = {name for row in figures.confusion.values() for name in row}
    classes = [*trial.model.spec.defect_classes, CLEAN]
    page = environment.get_template("report.html").render(
        figures=figures,
        data=data,
        columns=[name for name in classes if name in said or name in figures.confusion],
        rows=sorted(figures.confusion, key=lambda name: (*classes, name).index(name)),
        galleries=galleries(trial),
        most_area_ratio=MOST_AREA_RATIO,
    )
    try:
        # A file's name need not be valid UTF-8.
        write_atomically(path, page.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f} %"


def _number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"
