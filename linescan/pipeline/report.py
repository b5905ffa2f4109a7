"""What the pipeline hands back."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from linescan.core.camera import Camera
from linescan.core.events import Agreement, Event, Outcome
from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.core.notice import Notice
from linescan.core.piece import Setup
from linescan.core.progress import Progress
from linescan.inference.model import Model
from linescan.pipeline.detect.cells import Stage
from linescan.pipeline.stitch.stitcher import Origin

# A piece ends as it should; among lost lines; with its sender gone; or, if it has no name, with
# its sender's restart.
Ending = Literal["end", "in_loss", "abandoned", "restart"]


class Accounted(NamedTuple):
    """Lines that have been accounted for."""

    origin: Origin
    lines: Span
    ends_mm: tuple[float, float] | None  # In the order of travel.
    time_ns: int | None
    kind: Literal["moving", "resting", "empty"]  # The last two are idle.
    last_ns: int | None = None  # The time of the last line, where that is in a later frame.


@dataclass
class Report:
    """All that came of one block, or of one gap."""

    events: list[Event] = field(default_factory=list)
    pictures: dict[str, Bytes] = field(default_factory=dict)  # By id: [channels, lines, width].
    lines: Counter[Outcome] = field(default_factory=Counter)
    agreement: Counter[Agreement] = field(default_factory=Counter)
    area: Counter[Stage] = field(default_factory=Counter)  # Pixels that each network scored.
    progress: Progress | None = None
    failure: str | None = None  # Why the backend left lines unscored.
    runs: list[Accounted] = field(default_factory=list)
    setup: Setup | None = None
    ending: Ending | None = None  # Of the piece, after these events.
    notice: Notice | None = None  # Likewise.


def setup_of(camera: Camera, model: Model) -> Setup:
    return Setup(
        models=(model.id,),
        threshold=model.spec.threshold,
        decide=camera.decide,
        recipe=camera.recipe,
        calibration=camera.calibration.id if camera.calibration else None,
        mm_per_line=camera.mm_per_line,
        mm_per_column=camera.mm_per_column,
        side=camera.side,
        route=camera.route,
        rules=camera.rules,
        partners=camera.partners,
    )
