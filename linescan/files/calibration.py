"""The calibration file: see docs/calibration.md."""

from pathlib import Path

import msgspec

from linescan.core.calibration import FORMAT, Calibration
from linescan.core.errors import InputError
from linescan.files.atomic import write_atomically
from linescan.files.failures import failing_to


class _Version(msgspec.Struct):
    format: int


def save_calibration(calibration: Calibration, path: Path) -> None:
    with failing_to(f"write {path}"):
        write_atomically(path, msgspec.json.encode(calibration) + b"\n")


def load_calibration(path: Path) -> Calibration:
    try:
        with failing_to(f"read {path}"):
            text = path.read_text("utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
            raise InputError(f"{path} has calibration format {version}; upgrade linescan to use it")
        return msgspec.json.decode(text, type=Calibration)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not a calibration file: {error}") from error
