"""A piece's report: one HTML page that needs nothing else, and prints. See docs/reports.md."""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
import numpy as np

from linescan.core.errors import StoreError
from linescan.core.events import Defect
from linescan.export.defect_map import DefectMap, Dots, Lane, Range, defect_map
from linescan.export.density import per_metre
from linescan.export.thumbnail import thumbnail
from linescan.store.pieces import PieceSummary, worst_defects
from linescan.store.view import StoreView

WORST_DEFECTS, LISTED_BLANKS, DENSEST_METRES = 24, 100, 5
WIDTH, HEIGHT, BARS = 900, 132, 300  # Of a lane, in the drawing's units.
DOT = 4  # Marks are snapped to a grid this fine, which bounds the page's size.
PICTURE_SIDE = 256

_pages = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_pages.filters["moment"] = lambda time: f"{time[:10]} {time[11:19]} UTC" if time else "unknown"
_pages.filters["percent"] = lambda share: f"{math.floor(share * 10_000 + 1e-6) / 100:g} %"


class Scale(NamedTuple):
    low: float
    high: float
    size: float

    def __call__(self, value: float) -> float:
        return round((value - self.low) * self.factor, 1)

    @property
    def factor(self) -> float:
        return self.size / (self.high - self.low or 1)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        rough = (self.high - self.low or 1) / most
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= rough)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(n * step), f"{round(n * step, 6):,.12g}") for n in numbers]


class Density(NamedTuple):
    mean: float
    densest: list[tuple[int, int]]  # Metres, and their counts.
    bars: str


def report(store: StoreView, piece: PieceSummary, codes: Mapping[str, str]) -> str:
    chart = defect_map(store, piece.views)
    worst = worst_defects(store, piece.views, WORST_DEFECTS)
    along = Scale(*chart.along, WIDTH)
    return _pages.get_template("report.html").render(
        piece=piece,
        chart=chart,
        along=along,
        across=[Scale(*lane.across, HEIGHT) for lane in chart.lanes],
        dots=_dots,
        hatching=_hatching,
        densities=[
            _density(lane, along) if chart.axis != "lines" else None for lane in chart.lanes
        ],
        classes=_classes(chart),
        trace=_trace(chart),
        worst=[(defect, _picture(store, defect)) for defect in worst],
        codes=codes,
        fields=msgspec.to_builtins,
        listed_blanks=LISTED_BLANKS,
        made=datetime.now(UTC).isoformat(),
        version=metadata.version("linescan"),
    )


def file_name(piece: str | None, suffix: str) -> str:
    """A piece's name is its sender's text, and may be a path or worse."""
    stem = re.sub(r"[^\w.-]+", "_", piece or "").strip("._-")[:60]
    return f"{stem or 'piece'}.{suffix}"


def _dots(marks: Dots, along: Scale, across: Scale) -> str:
    """An SVG path with one rectangle for each distinct box on the grid."""
    sides = []
    for starts, sizes, scale in (
        (marks.along, marks.length, along),
        (marks.across, marks.width, across),
    ):
        cells = scale.factor / DOT
        first = np.minimum(np.subtract(starts, scale.low) * cells, scale.size / DOT - 1)
        sides += [first, np.maximum(np.round(np.multiply(sizes, cells)), 1)]
    boxes = np.unique(DOT * np.array(sides, np.int32), axis=1).T.tolist()
    return "".join(f"M{x} {y}h{length}v{width}h-{length}z" for x, length, y, width in boxes)


def _hatching(lane: Lane, along: Scale, storms: bool) -> str:
    """However short a gap is, it is drawn wide enough to see."""
    spans = {
        (round(along(blank.along[0])), round(along(blank.along[1])))
        for blank in lane.blanks
        if (blank.reason == "storm") == storms
    }
    return "".join(f"M{a - 1} 0H{b + 2}V{HEIGHT}H{a - 1}z" for a, b in sorted(spans))


def _density(lane: Lane, along: Scale) -> Density | None:
    """Where one bar stands for several metres, it shows the worst of them."""
    metres = per_metre(place for marks in lane.marks if marks.label for place in marks.along)
    if not metres:
        return None
    densest = metres.most_common(DENSEST_METRES)
    step = math.ceil((along.high - along.low) / BARS) or 1
    peaks = {metre // step * step: count for metre, count in reversed(metres.most_common())}
    bars = "".join(
        f"M{max(along(first), 0)} 40v-{40 * count / densest[0][1]:.1f}"
        f"H{min(along(first + step) - 0.5, WIDTH)}V40z"
        for first, count in peaks.items()
    )
    return Density(metres.total() / max(lane.along[1] - lane.along[0], 0.001), densest, bars)


def _classes(chart: DefectMap) -> dict[str | None, tuple[str, int]]:
    """Each class's colour, and how many of it are drawn."""
    classes: dict[str | None, tuple[str, int]] = {}
    for marks in (marks for lane in chart.lanes for marks in lane.marks):
        classes[marks.label] = marks.colour, classes.get(marks.label, ("", 0))[1] + len(marks.seq)
    return classes


def _trace(chart: DefectMap) -> tuple[Sequence[Range], Sequence[Range]] | None:
    """The run and its defects in a square of 200 units, north up."""
    if len(chart.trace) < 2:
        return None
    latitude, longitude = np.array([*chart.trace, *chart.places]).T
    east = np.unwrap(longitude, period=360) * math.cos(math.radians(latitude[0]))
    points = np.array([east, -latitude]).T
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    drawn = (100 + points * 95 / max(np.abs(points).max(), 1e-9)).round(1).tolist()
    return drawn[: len(chart.trace)], drawn[len(chart.trace) :]


def _picture(store: StoreView, defect: Defect) -> str | None:
    with suppress(StoreError):
        if png := store.picture(defect.id):
            jpeg = thumbnail(png, defect, PICTURE_SIDE)
            return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return None
