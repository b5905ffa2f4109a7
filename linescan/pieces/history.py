"""What the state machine of pieces needs to be remembered, and what it asks of its past."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from linescan.core.events import Defect, Event, Piece
from linescan.core.geometry import Span
from linescan.core.piece import LineDoubt
from linescan.core.progress import Progress
from linescan.pipeline.report import SavedKind

LegKind = Literal["travel", "resting", "empty", LineDoubt]


class StreamKey(NamedTuple):
    """Line numbers can be compared only within one of these."""

    camera: str
    stream: str
    restart: int


class Leg(NamedTuple):
    """Lines that went by at one speed, were idle for one cause, or gave rise to a doubt."""

    kind: LegKind
    lines: Span
    ends_mm: tuple[float, float] = (0, 0)  # Of travel.


class SavedPiece(NamedTuple):
    """A camera's open piece, or the one that it can take up again after a restart."""

    header_name: str | None  # What the frames call it.
    piece: Piece


@dataclass
class Changes:
    """What one commit puts on disk."""

    events: list[Event] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)  # By id.
    progress: dict[tuple[str, str], Progress] = field(default_factory=dict)  # By camera and stream.
    open_pieces: dict[str, SavedPiece | None] = field(default_factory=dict)  # By camera.
    unjudged: dict[str, Piece | None] = field(default_factory=dict)  # By id. None once judged.
    legs: dict[tuple[StreamKey, LegKind, int], Leg] = field(default_factory=dict)  # By first line.
    saved: dict[tuple[str, SavedKind], bytes] = field(default_factory=dict)  # By camera.
    fixes: list[tuple[str, float, float]] = field(default_factory=list)  # Time and place.

    def __bool__(self) -> bool:
        return any(vars(self).values())


class EventPage(NamedTuple):
    """The events that touch some lines and stop after a given line, up to `through`."""

    events: list[Event]
    through: int | None  # None on the last page.
    is_whole: bool = True  # Otherwise some could not be read.


class History(Protocol):
    """The last revisions of all that was committed. Any call may raise `StoreError`."""

    def event(self, event_id: str) -> Event | None: ...

    def open_events(self) -> list[Event]: ...

    def later_sightings(self, defect_id: str) -> list[Defect]: ...

    def page(self, key: StreamKey, lines: Span, after: int, size: int) -> EventPage:
        """About `size` events, in a short time however long the piece is. None is a `Piece`."""

    def pieces_at(self, camera: str, stream: str, lines: Span) -> list[Piece]:
        """Those that have any of these lines, the latest to have gone by first."""

    def pieces_named(self, camera: str, name: str | None) -> list[Piece]:
        """The latest few to have gone by, in that order. No clock has a say in it."""

    def unjudged(self) -> list[Piece]: ...

    def saved_piece(self, camera: str) -> SavedPiece | None: ...

    def legs(self, key: StreamKey, kind: LegKind, lines: Span) -> list[Leg]:
        """In order: those that touch the lines, and the nearest on either side."""

    def is_pruned(self, key: StreamKey, lines: Span) -> bool:
        """Whether retention has dropped anything that these lines were judged by."""

    def may_have_lost_open_piece(self, camera: str) -> bool:
        """Whether the store was replaced, and this camera has finished no piece since."""
