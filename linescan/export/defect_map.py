"""Lay a piece out by length and width, a lane for each camera. The console and report draw it."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from linescan.core.events import Event, Gap, Periodic, Piece, Storm, Surface
from linescan.core.geometry import Span
from linescan.core.piece import Stretch
from linescan.export.piece_summary import events_on, touching, worst_defects
from linescan.pieces import stretches as extent
from linescan.pieces.chainage import chainage_m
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
    """`outline` holds the surface's edges, as along, left and right, where a bed was in view."""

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
    if is_routed_in_part or any(extent.head_mm(view.stretches) is None for view in views):
        axis = "lines"
    colours = {name: PALETTE[n % len(PALETTE)] for n, name in enumerate(store.classes())}
    lanes = [_lane(store, _Axis(view, axis), colours) for view in views]
    trace = _trace(store, views)
    worst = worst_defects(store, views, TRACE_DEFECTS) if trace else []
    places = [(d.location.latitude, d.location.longitude) for d in worst if d.location]
    return DefectMap(
        axis, _hull([end for lane in lanes for end in lane.along]), lanes, trace, places
    )


class _Axis:
    """Places a view's lines and events on the map's axis."""

    def __init__(self, view: Piece, axis: Axis) -> None:
        self.view, self.axis = view, axis
        self._head = extent.head_mm(view.stretches) or 0
        self._is_forward = (extent.tail_mm(view.stretches) or 0) >= self._head

    @property
    def pitch(self) -> float:
        """The axis's units in a line."""
        view = self.view
        if self.axis == "lines":
            return 1
        moving = sum(count for kind, count in view.line_counts.items() if kind != "idle")
        return (view.setup.mm_per_line or 1000 * (view.length_m or 0) / max(moving, 1)) / 1000

    def of_lines(self, stretch: Stretch, lines: Span) -> Range:
        stretches = self.view.stretches
        earlier = stretches[: stretches.index(stretch)]
        own = Span(*(line - stretch.lines.start for line in lines.clipped(*stretch.lines)))
        if self.axis == "lines":
            before = sum(each.lines.length for each in earlier)
            return before + own.start, before + own.stop
        if stretch.ends_mm is None:
            reached = extent.tail_mm(earlier)
            return self._of_mm([self._head if reached is None else reached])
        ends = own.share_of(stretch.ends_mm, max(stretch.lines.length, 1))
        return self._of_mm([end + stretch.shift_mm for end in ends])

    def of_event(self, event: Event) -> Range:
        stretch = extent.stretch_of(self.view, event) or self.view.stretches[0]
        along = extent.along_piece_mm(self.view, event)
        if along and self.axis != "lines" and event.lines == event.lines.clipped(*stretch.lines):
            return self._of_mm(along)
        return self.of_lines(stretch, event.lines)

    def _of_mm(self, ends: Sequence[float]) -> Range:
        if route := self.view.setup.route:
            return _hull([chainage_m(route, end, self._head) for end in ends])
        return _hull([(end - self._head) / (1000 if self._is_forward else -1000) for end in ends])


def _lane(store: StoreView, axis_of: _Axis, colours: dict[str, str]) -> Lane:
    view = axis_of.view
    marks = list(_marks(store, axis_of, colours))
    outline = sorted(
        (end, left, right)
        for surface in events_on(store, view, Surface, OUTLINE_POINTS)
        for left, right in [surface.across_mm or surface.columns]
        for end in axis_of.of_event(surface)
    )
    along = [end for each in view.stretches for end in axis_of.of_lines(each, each.lines)]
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
        blanks=sorted(_blanks(store, axis_of), key=lambda blank: blank.along),
        series=[_series(axis_of, mark) for mark in events_on(store, view, Periodic)],
        outline=outline,
    )


def _marks(store: StoreView, axis_of: _Axis, colours: dict[str, str]) -> Iterator[Dots]:
    """SQLite writes whole numbers far faster than fractions, so these travel as thousandths."""
    labels: list[str | None] = []
    parts = []
    for stretch in axis_of.view.stretches:
        source, values = touching(store, axis_of.view, stretch)
        *_, last, first = values
        begins = axis_of.of_lines(stretch, Span(0, 0))[0]
        along = f"iif(start < {first}, {begins}, coalesce(position_m, {begins}))"
        if axis_of.axis == "lines":
            along = f"(max(start - {first}, 0) + {begins})"
        length = f"min(stop, {last}) - max(start, {first})"
        scaled = (f"CAST(1000 * {each} AS INT)" for each in (along, "across_start", "across_stop"))
        columns = ("iif(counted, class, NULL)", "seq", length, *scaled)
        lists = ", ".join(f"json_group_array({column})" for column in columns)
        sql = f"SELECT {lists} {source} AND type = 'defect' AND state != 'merged'"
        [(names, *numbers)] = store.rows(sql, values)
        labels += msgspec.json.decode(names)
        parts.append([np.fromstring(text[1:-1], np.int64, sep=",") for text in numbers])
    seq, lines, *thousandths = np.concatenate(parts, axis=1)
    place, left, right = (each / 1000 for each in thousandths)
    table: list[Any] = [seq, place, (lines * axis_of.pitch).round(4), left, (right - left).round(3)]
    kinds = np.array(labels, object)
    for label in sorted(set(labels), key=lambda name: (name is not None, name)):
        chosen = kinds == label
        yield Dots(label, colours.get(label or "", UNCOUNTED), *(c[chosen].tolist() for c in table))


def _blanks(store: StoreView, axis_of: _Axis) -> Iterator[Blank]:
    view = axis_of.view
    for gap in events_on(store, view, Gap):
        is_estimated = gap.along_mm is None and axis_of.axis != "lines"
        lines = gap.lines.clipped(*(extent.stretch_of(view, gap) or gap).lines).length
        yield Blank(axis_of.of_event(gap), gap.reason, lines, gap.length_known, is_estimated)
    for storm in events_on(store, view, Storm):
        yield Blank(axis_of.of_event(storm), "storm", storm.lines.length)
    for stretch in view.stretches if view.piece is not None else ():
        for span in stretch.empty:
            yield Blank(axis_of.of_lines(stretch, span), "no_surface", span.length)


def caption_of(mark: Periodic) -> str:
    period = f"{mark.period_mm:.0f} mm" if mark.period_mm else f"{mark.period_lines:.0f} lines"
    return f"{mark.label} every {period}" + (f", likely from {mark.roll}" if mark.roll else "")


def _series(axis_of: _Axis, mark: Periodic) -> Series:
    across = sum(mark.across_mm or mark.columns) / 2
    return Series(
        axis_of.of_event(mark), across, mark.period_lines * axis_of.pitch, caption_of(mark)
    )


def _trace(store: StoreView, views: Sequence[Piece]) -> list[Range]:
    times = [time for view in views for time in (view.time, view.end_time) if time]
    sql = "SELECT latitude, longitude FROM fixes WHERE time BETWEEN ? AND ?"
    fixes = store.rows(sql, [min(times), max(times)]) if times else []
    return fixes[:: len(fixes) // TRACE_POINTS + 1]


def _hull(values: Sequence[float]) -> Range:
    return round(min(values), 4), round(max(values), 4)
