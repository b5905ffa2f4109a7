"""Write a calibration, and its plot beside it."""

from pathlib import Path

from linescan.acquire.images import IMAGE_SUFFIXES
from linescan.acquire.recording.format import SUFFIX as RECORDING_SUFFIX
from linescan.calibration.estimate import Estimate
from linescan.calibration.plot import draw
from linescan.core.errors import InputError
from linescan.files.atomic import write_atomically
from linescan.files.calibration import save_calibration
from linescan.files.failures import failing_to

PLOT_SUFFIX = ".svg"


def check_destination(path: Path) -> None:
    """A slip of the hand must not overwrite a capture."""
    if path.is_dir() or path.suffix.lower() in {*IMAGE_SUFFIXES, RECORDING_SUFFIX, PLOT_SUFFIX}:
        raise InputError(f"--out is {path}; give a file name such as camera.json")


def write_results(estimate: Estimate, path: Path) -> Path:
    """Give the plot's path."""
    calibration, plot = estimate.calibration, path.with_suffix(PLOT_SUFFIX)
    save_calibration(calibration, path)
    with failing_to(f"write {plot}"):
        write_atomically(plot, draw(estimate, f"{path.name} ({calibration.id})").encode())
    return plot
