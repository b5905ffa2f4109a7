"""What the pipeline hands on, in the order of the lines: reports, and what is said of pieces."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from linescan.core.events import Agreement, Event, GapReason, Outcome
from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.core.notice import Notice
from linescan.core.piece import LineDoubt, Setup, Setups
from linescan.core.progress import Progress
from linescan.pipeline.detect.cells import Stage
from linescan.pipeline.stitch.pairing import End
from linescan.pipeline.stitch.stitcher import Origin

IdleKind = Literal["resting", "empty"]  # The surface stood still, or no piece was there.
LineOutcome = Literal["inspected", IdleKind, GapReason]


class Accounted(NamedTuple):
    """Lines that ended alike. Those at rest may come before earlier ones that wait for a block."""

    lines: Span
    outcome: LineOutcome
    ends_mm: tuple[float, float] | None  # In the order of travel.
    time_ns: int | None
    last_ns: int | None = None  # The time of the last line, where that is in a later frame.


class Travel(NamedTuple):
    """Where a frame's lines lay. It is known as they arrive, before they are inspected."""

    origin: Origin
    lines: Span
    ends_mm: tuple[float, float]


@dataclass
class Report:
    """All that came of one block, or of one gap."""

    events: list[Event] = field(default_factory=list)
    pictures: dict[str, Bytes] = field(default_factory=dict)  # By id: [channels, lines, width].
    accounted: list[Accounted] = field(default_factory=list)
    travel: list[Travel] = field(default_factory=list)
    agreement: Counter[Agreement] = field(default_factory=Counter)
    area: Counter[Stage] = field(default_factory=Counter)  # Pixels that each network scored.
    progress: Progress | None = None
    failure: str | None = None  # Why the backend left lines unscored.

    @property
    def lines(self) -> Counter[Outcome]:
        counts: Counter[Outcome] = Counter()
        for lines, outcome, *_ in self.accounted:
            counts["idle" if outcome == "resting" or outcome == "empty" else outcome] += (
                lines.length
            )
        return counts


class NewOrigin(NamedTuple):
    """The frames' headers now give another stream, or another piece."""

    origin: Origin


class Start(NamedTuple):
    """From this line on, lines are inspected with this setup."""

    origin: Origin
    line: int
    setup: Setup


class Boundary(NamedTuple):
    """A notice that begins or ends a piece just here."""

    notice: Notice
    opens_stream: bool = False  # Whether it is known to lie before its stream's first line.


class Amendment(NamedTuple):
    """Any other notice. If it has a line, that has gone by."""

    notice: Notice
    recipe: str | None  # The last that was asked for.
    setups: Setups


class Doubted(NamedTuple):
    """The piece that has the last of these lines cannot pass, for what happened there."""

    doubt: LineDoubt
    origin: Origin
    lines: Span


class Reset(NamedTuple):
    """The encoder's count stepped back before this line, though the surface went on."""

    origin: Origin
    line: int


class Awaiting(NamedTuple):
    """Whether the verdict of the piece that ends here must wait for the lines after it."""

    is_waiting: bool


SavedKind = Literal["notices", "seams"]


class Saved(NamedTuple):
    """What `Pipeline.resume` must be given after a restart. It replaces the last of its kind."""

    kind: SavedKind
    content: bytes


Mark = NewOrigin | Start | End | Boundary | Amendment | Doubted | Reset | Awaiting
Output = Report | Mark | Saved
