"""The events that leave the pipeline. Their JSON is a contract: see docs/events.md."""

import hashlib
from typing import Literal

import msgspec

from linescan.core.geometry import Box, Span
from linescan.core.piece import Setup, Stretch

SCHEMA = 1

GapReason = Literal[
    "lost",
    "unpaired",
    "engine",
    "no_surface",
    "dark",
    "saturated",
    "frozen",
    "overspeed",
    "repeated",
    "covered",
    "defocused",
    "dead_tap",
    "narrowed",
    "glare",
    "flicker",
    "monochrome",
]
Outcome = Literal["inspected", "idle", GapReason]
Detector = Literal["cnn", "threshold", "shape"]
Decide = Literal["cnn", "threshold", "either", "both"]
Agreement = Literal["both", "cnn_only", "threshold_only"]
State = Literal["open", "closed", "merged"]
Verdict = Literal["pass", "hold", "unknown"]


class Location(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A place on the Earth, from GNSS, and how far it can be trusted."""

    latitude: float
    longitude: float
    fix_age_s: float  # To the nearest fix.
    fix_distance_m: float | None = None  # Travelled between that fix and here.
    quality: str | None = None
    interpolated: bool = False  # Between two fixes. Otherwise it is the place of one.


class Review(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person made of a defect. It stands beside the machine's finding."""

    decision: Literal["confirmed", "rejected", "reclassified"]
    label: str | None = msgspec.field(default=None, name="class")  # If reclassified.
    by: str
    time: str


class Placement(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where an event lies on a later piece that it reaches into."""

    piece: str | None
    from_head_m: float | None = None
    track: str | None = None
    chainage_m: float | None = None


class _Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    schema: int
    id: str
    revision: int
    state: State
    camera: str
    stream: str
    restart: int = 0  # How often the stream's line counter had stepped back.
    piece: str | None
    lines: Span
    time: str | None = None
    along_mm: tuple[float, float] | None = None
    also_on: tuple[Placement, ...] = ()
    seq: int | None = None  # Given by the store.
    stored: bool = True

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Defect(_Event, frozen=True, kw_only=True, tag="defect"):
    columns: Span
    label: str = msgspec.field(name="class")
    score: float
    detectors: tuple[Detector, ...]
    model: str
    across_mm: tuple[float, float] | None = None
    size_mm: tuple[float, float] | None = None
    merged_into: str | None = None
    same_as: str | None = None  # An earlier sighting: by a neighbour, or before rolling back.
    stands_in: bool = False  # It counts, since that sighting is not on its piece.
    repeat_of: str | None = None  # A periodic mark.
    calibration: str | None = None
    nuisance: bool = False  # Worth recording, as a rail joint is, but no defect.
    cnn_class: str | None = None  # The network's own, where the shape detector gave the class.
    unlisted_joint: bool = False  # A break that looks like a joint, where the table has none.
    side: str | None = None
    from_head_m: float | None = None
    from_edge_mm: float | None = None
    track: str | None = None
    chainage_m: float | None = None
    location: Location | None = None
    review: Review | None = None

    @property
    def final_label(self) -> str:
        return (self.review and self.review.label) or self.label

    @property
    def box(self) -> Box:
        return Box(self.lines, self.columns)


class Gap(_Event, frozen=True, kw_only=True, tag="gap"):
    reason: GapReason
    length_known: bool = True


class Surface(_Event, frozen=True, kw_only=True, tag="surface"):
    """Lines of which less than the whole width was surface."""

    columns: Span  # The outermost that were inspected.
    inspected: tuple[Box, ...]  # In order of lines. At least these columns were inspected in each.
    across_mm: tuple[float, float] | None = None


class Periodic(_Event, frozen=True, kw_only=True, tag="periodic"):
    """A mark that repeats along the piece, as a damaged roll leaves."""

    columns: Span
    label: str = msgspec.field(name="class")
    repeats: int  # Seen so far.
    found_by: tuple[str, ...] = ()  # The defects that showed it. Later ones have `repeat_of`.
    period_lines: float
    period_mm: float | None = None
    across_mm: tuple[float, float] | None = None
    roll: str | None = None  # The likely one.
    side: str | None = None
    rejected: bool = False  # Reviews have rejected all of its defects.


class Storm(_Event, frozen=True, kw_only=True, tag="storm"):
    """Defects that were too many to report separately."""

    counts: dict[str, int]  # By class.
    nuisance: bool = False  # Whether all of them were.


class Piece(_Event, frozen=True, kw_only=True, tag="piece"):
    """One camera's view of a finished coil or run. `lines` are those of its first stretch."""

    verdict: Verdict
    reasons: tuple[str, ...]
    coverage: float  # The share of the lines, idle ones aside, that was inspected.
    line_counts: dict[Outcome, int]
    counts: dict[str, int]  # Of defects, by class.
    length_m: float | None = None
    end_time: str | None = None
    stretches: tuple[Stretch, ...]
    setup: Setup
    doubts: tuple[str, ...] = ()  # Each is a `Doubt`, or a sentence in store format 1.
    partners: dict[str, str] = {}  # The same piece's id, by the other cameras of the group.


Event = Defect | Gap | Surface | Periodic | Storm | Piece


def event_id(*identity: object) -> str:
    """Derive an id from what makes the event unique, so that a replay gives the same id."""
    return hashlib.blake2b(repr(identity).encode(), digest_size=12).hexdigest()


def final_revisions(events: list[Event]) -> list[Event]:
    """Keep each id's last revision, in the order in which those were made."""
    last = {event.id: event for event in events}
    return [event for event in events if last[event.id] is event]
