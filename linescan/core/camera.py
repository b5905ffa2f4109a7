"""How one camera is inspected. Recordings hold it, so its field names are a stored format."""

from dataclasses import dataclass
from typing import Literal

from linescan.core.calibration import Calibration
from linescan.core.errors import InputError
from linescan.core.events import Decide
from linescan.core.geometry import Span
from linescan.core.route import Route
from linescan.core.rules import ANY_DEFECT, Rule

SurfaceChoice = Literal["auto", "all"]


@dataclass(frozen=True)
class Camera:
    name: str = "camera"
    decide: Decide = "cnn"
    mm_per_line: float | None = None
    mm_per_column: float | None = None
    offset_mm: float = 0  # Where column 0 lies across the surface.
    along_offset_mm: float = 0  # Added to every position along the surface.
    mirrored: bool = False  # Whether the columns run against the millimetres.
    surface: SurfaceChoice = "auto"
    calibration: Calibration | None = None
    pictures: bool = False
    # The rest is for judging pieces.
    recipe: str | None = None
    side: str | None = None
    route: Route | None = None
    rules: tuple[Rule, ...] = ANY_DEFECT
    partners: tuple[str, ...] = ()

    def across_mm(self, columns: Span) -> tuple[float, float] | None:
        if self.mm_per_column is None:
            return None
        pitch = -self.mm_per_column if self.mirrored else self.mm_per_column
        left, right = sorted(round(self.offset_mm + column * pitch, 3) for column in columns)
        return left, right


def check_pitch(name: str, millimetres: float | None) -> None:
    if millimetres is not None and not 0 < millimetres <= 1000:
        raise InputError(f"{name} is {millimetres:g}; give a length above 0, up to 1000")
