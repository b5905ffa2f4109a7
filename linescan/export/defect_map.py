"""Lay a piece out by length and width, a lane for each camera. The console and report draw it."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np

from linescan.core.events import Event, Gap, Periodic, Piece, Storm, Surface
from linescan.core.geometry import Span
from linescan.core.piece import Stretch
from linescan.pieces import stretches
from linescan.pieces.chainage import chainage_m
from linescan.pieces.periodic.roll_mark import period_text
from linescan.pieces.placing import along_piece_mm
from linescan.pieces.positions import known_legs, visited_mm
from linescan.store.pieces import defect_columns, events_on, worst_defects
from linescan.store.view import StoreView

# Okabe and Ito's colours, which stay apart with any colour vision, and then Tol's.
PALETTE = ("#e69f00", "#56b4e9", "#cc79a7", "#009e73", "#0072b2", "#d55e00", "#b8a900", "#7a5fd0")
UNCOUNTED = "#8a919c"
OUTLINE_POINTS, TRACE_POINTS, TRACE_DEFECTS = 300, 2000, 500

Range = tuple[float, float]
Axis = Literal["chainage_m", "from_head_m", "lines"]


class Dots(msgspec.Struct):
    """The defects of one class, as parallel lists. A null class holds those that do not count."""

    label: str | None = msgspec.field(name="class")
    colour: str
    seq: list[int]
    along: list[float]
    length: list[float]
    across: list[float]
    width: list[float]


class Blank(msgspec.Struct, omit_defaults=True):
    """A stretch that was not inspected, or whose defects came as a storm."""

    along: Range
    reason: str
    lines: int
    length_known: bool = True
    estimated: bool = False  # Placed by its line numbers, for want of a position.


class Series(msgspec.Struct):
    """A periodic mark."""

    along: Range
    across: float
    period: float
    caption: str


class Lane(msgspec.Struct):
    """`outline` holds the surface's edges, as along, left and right, where they were in view."""

    camera: str
    side: str | None
    unit: Literal["mm", "px"]
    along: Range
    across: Range
    marks: list[Dots]
    blanks: list[Blank]
    series: list[Series]
    outline: list[tuple[float, float, float]]


class DefectMap(msgspec.Struct):
    """`trace` and `places` hold latitudes and longitudes: of the run, and of its worst defects."""

    axis: Axis
    along: Range
    lanes: list[Lane]
    trace: list[Range]
    places: list[Range]


def defect_map(store: StoreView, views: Sequence[Piece]) -> DefectMap:
    axis: Axis = "chainage_m" if all(view.setup.route for view in views) else "from_head_m"
    is_routed_in_part = axis == "from_head_m" and any(view.setup.route for view in views)
    if is_routed_in_part or any(stretches.head_mm(view.stretches) is None for view in views):
        axis = "lines"
    colours = {name: PALETTE[n % len(PALETTE)] for n, name in enumerate(store.classes())}
    lanes = [_lane(store, _Axis(store, view, axis), colours) for view in views]
    trace = _trace(store, views)
    worst = worst_defects(store, views, TRACE_DEFECTS) if trace else []
    places = [(d.location.latitude, d.location.longitude) for d in worst if d.location]
    return DefectMap(
        axis, _hull([end for lane in lanes for end in lane.along]), lanes, trace, places
    )


class _Axis:
    """Places a view's lines and events on the map's axis."""

    def __init__(self, store: StoreView, view: Piece, axis: Axis) -> None:
        self._store, self.view, self.unit = store, view, axis
        self._head = stretches.head_mm(view.stretches) or 0
        self._is_forward = (stretches.tail_mm(view.stretches) or 0) >= self._head

    @property
    def pitch(self) -> float:
        """The axis's units in a line."""
        view = self.view
        if self.unit == "lines":
            return 1
        moving = sum(count for kind, count in view.line_counts.items() if kind != "idle")
        return (view.setup.mm_per_line or 1000 * (view.length_m or 0) / max(moving, 1)) / 1000

    def of_lines(self, stretch: Stretch, lines: Span) -> Range:
        earlier = self.view.stretches[: self.view.stretches.index(stretch)]
        own = Span(*(line - stretch.lines.start for line in lines.clipped(*stretch.lines)))
        if self.unit == "lines":
            before = sum(each.lines.length for each in earlier)
            return before + own.start, before + own.stop
        if stretch.ends_mm is None:
            reached = stretches.tail_mm(earlier)
            return self._of_mm([self._head if reached is None else reached])
        ends: Sequence[float] = stretch.ends_mm
        if (lines := lines.clipped(*stretch.lines)) != stretch.lines:
            legs = self._store.legs(stretches.key_of(self.view.camera, stretch), "travel", lines)
            ends = visited_mm(known_legs(legs, stretch), lines)
        return self._of_mm([end + stretch.shift_mm for end in ends])

    def of_event(self, event: Event) -> Range:
        stretch = stretches.stretch_of(self.view, event) or self.view.stretches[0]
        along = along_piece_mm(self.view, event)
        if along and self.unit != "lines" and event.lines == event.lines.clipped(*stretch.lines):
            return self._of_mm(along)
        return self.of_lines(stretch, event.lines)

    def _of_mm(self, ends: Sequence[float]) -> Range:
        if route := self.view.setup.route:
            return _hull([chainage_m(route, end, self._head) for end in ends])
        return _hull([(end - self._head) / (1000 if self._is_forward else -1000) for end in ends])


def _lane(store: StoreView, axis: _Axis, colours: dict[str, str]) -> Lane:
    view = axis.view
    marks = list(_dots(store, axis, colours))
    outline = sorted(
        (end, left, right)
        for surface in events_on(store, view, Surface, OUTLINE_POINTS)
        for left, right in [surface.across_mm or surface.columns]
        for end in axis.of_event(surface)
    )
    along = [end for each in view.stretches for end in axis.of_lines(each, each.lines)]
    across = [edge for _, *edges in outline for edge in edges] or [0]
    for each in marks:
        along += min(each.along), max(each.along)
        across += min(each.across), float(np.add(each.across, each.width).max())
    low, high = _hull(across)
    margin = 0.04 * (high - low) or 1
    return Lane(
        camera=view.camera,
        side=view.setup.side,
        unit="mm" if view.setup.mm_per_column else "px",
        along=_hull(along),
        across=(low - margin, high + margin),
        marks=marks,
        blanks=sorted(_blanks(store, axis), key=lambda blank: blank.along),
        series=[
            _series(axis, mark) for mark in events_on(store, view, Periodic) if not mark.rejected
        ],
        outline=outline,
    )


def _dots(store: StoreView, axis: _Axis, colours: dict[str, str]) -> Iterator[Dots]:
    labels: list[str | None] = []
    parts = []
    for stretch in axis.view.stretches:
        found = defect_columns(store, axis.view, stretch)
        begins = axis.of_lines(stretch, Span(0, 0))[0]
        place = np.where((found.first_line < 0) | (not stretch.ends_mm), begins, found.position_m)
        if axis.unit == "lines":
            place = np.maximum(found.first_line, 0) + float(begins)
        left, right = found.across
        labels += found.labels
        length = (found.lines * axis.pitch).round(4)
        parts.append((found.seq, place, length, left, (right - left).round(3)))
    table = [np.concatenate(column) for column in zip(*parts, strict=True)]
    kinds = np.array(labels, object)
    for label in sorted(set(labels), key=lambda name: (name is not None, name)):
        chosen = kinds == label
        yield Dots(label, colours.get(label or "", UNCOUNTED), *(c[chosen].tolist() for c in table))


def _blanks(store: StoreView, axis: _Axis) -> Iterator[Blank]:
    view = axis.view
    for gap in events_on(store, view, Gap):
        is_estimated = gap.along_mm is None and axis.unit != "lines"
        lines = gap.lines.clipped(*(stretches.stretch_of(view, gap) or gap).lines).length
        yield Blank(axis.of_event(gap), gap.reason, lines, gap.length_known, is_estimated)
    for storm in events_on(store, view, Storm):
        yield Blank(axis.of_event(storm), "storm", storm.lines.length)
    for stretch in view.stretches if view.piece is not None else ():
        for leg in store.legs(stretches.key_of(view.camera, stretch), "empty", stretch.lines):
            if (span := leg.lines.clipped(*stretch.lines)).length:
                yield Blank(axis.of_lines(stretch, span), "no_surface", span.length)


def caption_of(mark: Periodic) -> str:
    return f"{mark.label} {period_text(mark)}"


def _series(axis: _Axis, mark: Periodic) -> Series:
    across = sum(mark.across_mm or mark.columns) / 2
    return Series(axis.of_event(mark), across, mark.period_lines * axis.pitch, caption_of(mark))


def _trace(store: StoreView, views: Sequence[Piece]) -> list[Range]:
    times = [time for view in views for time in (view.time, view.end_time) if time]
    fixes = store.fixes(min(times), max(times)) if times else []
    return fixes[:: len(fixes) // TRACE_POINTS + 1]


def _hull(values: Sequence[float]) -> Range:
    return round(min(values), 4), round(max(values), 4)
