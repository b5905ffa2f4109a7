"""Draw an estimate as SVG: a panel for each channel's columns, and one for the red/blue offset."""

import math
import textwrap
from collections.abc import Iterator
from html import escape

import numpy as np

from linescan.calibration.estimate import Estimate
from linescan.calibration.lag import MIN_SIGNIFICANCE, Lag
from linescan.calibration.profiles import PerColumn, runs_of
from linescan.calibration.response import ChannelColumns
from linescan.calibration.summary import describe_columns, describe_lag
from linescan.core.frame import Channel
from linescan.export.printable import printable
from linescan.export.ticks import ticks

WIDTH, LEFT, RIGHT = 960, 64, 936
HEADER, PANEL, AXES, TEXT_LINE = 72, 216, 150, 18
COLOURS: dict[Channel, str] = {"red": "#c22", "green": "#183", "blue": "#25c", "grey": "#555"}
MEASURED, DARK, DEAD, OUTSIDE = "#bbb", "#000", "#f90", "#eee"


def draw(estimate: Estimate, title: str) -> str:
    parts = [_text(LEFT, 28, title, 'font-size="18" font-weight="bold"'), *_legend()]
    top = HEADER
    for channel, columns in estimate.channels.items():
        parts += _channel_panel(top, channel, columns)
        top += PANEL
    if estimate.lag and estimate.lag.curve:
        parts += _lag_panel(top, estimate.lag, *estimate.lag.curve)
        top += PANEL
    for warning in estimate.warnings:
        for line in textwrap.wrap(f"Warning: {warning}", 125):
            top += TEXT_LINE
            parts.append(_text(LEFT, top, line, 'fill="#a50"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top + TEXT_LINE}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


class _Axes:
    def __init__(self, top: int, across: tuple[float, float], up: tuple[float, float]) -> None:
        self._top, self._bottom = top + 24, top + 24 + AXES
        self._across, self._up = across, up

    def frame(self, title: str, across: str, up: str) -> Iterator[str]:
        yield _text(LEFT, self._top - 8, title, 'font-size="13" font-weight="bold"')
        for tick in ticks(*self._up, most=6):
            y = float(np.interp(tick, self._up, (self._bottom, self._top)))
            yield f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="#ddd"/>'
            yield _text(LEFT - 6, y + 4, f"{tick:g}", 'text-anchor="end"')
        for tick in ticks(*self._across, most=14):
            yield f'<path d="M{self._x(tick):.1f} {self._bottom}v4" stroke="#888"/>'
            yield _text(self._x(tick), self._bottom + 16, f"{tick:g}", 'text-anchor="middle"')
        yield _text((LEFT + RIGHT) / 2, self._bottom + 31, across, 'text-anchor="middle"')
        yield _text(-self._top - AXES / 2, 20, up, 'text-anchor="middle" transform="rotate(-90)"')
        yield self.band(*self._across, 'fill="none" stroke="#888"')

    def band(self, start: float, stop: float, style: str) -> str:
        left, width = self._x(start), max(self._x(stop) - self._x(start), 1.5)
        return f'<rect x="{left:.1f}" y="{self._top}" width="{width:.1f}" height="{AXES}" {style}/>'

    def line(self, across: PerColumn, up: PerColumn, colour: str) -> str:
        xs = np.interp(across, self._across, (LEFT, RIGHT))
        ys = np.interp(up, self._up, (self._bottom, self._top))
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        return f'<polyline points="{points}" fill="none" stroke="{colour}"/>'

    def _x(self, value: float) -> float:
        return float(np.interp(value, self._across, (LEFT, RIGHT)))


def _channel_panel(top: int, channel: Channel, columns: ChannelColumns) -> Iterator[str]:
    axes = _Axes(top, (0, len(columns.dark)), (0, 255))
    for run in runs_of(~columns.surface):
        yield axes.band(*run, f'fill="{OUTSIDE}"')
    yield from axes.frame(f"{channel}: {describe_columns(columns)}", "column", "level")
    centres, live = np.arange(0.5, len(columns.dark), dtype=np.float64), ~columns.dead
    yield axes.line(centres[live], (columns.dark + columns.measured)[live], MEASURED)
    yield axes.line(centres[live], columns.dark[live], DARK)
    for run in runs_of(columns.surface & live):
        learned = (columns.dark + columns.span)[run.slice]
        yield axes.line(centres[run.slice], learned, COLOURS[channel])
    for run in runs_of(columns.dead):
        yield axes.band(*run, f'fill="{DEAD}"')


def _lag_panel(top: int, lag: Lag, lags: PerColumn, significance: PerColumn) -> Iterator[str]:
    centre = round(lag.lines)
    shown = np.abs(lags - centre) <= (math.inf if lag.doubt else 12)
    lags, significance = lags[shown], significance[shown]
    up = (min(significance.min(), 0) * 1.1, max(significance.max(), 2 * MIN_SIGNIFICANCE) * 1.1)
    axes = _Axes(top, (lags[0], lags[-1]), up)
    if not lag.doubt:
        yield axes.band(lag.lines - lag.uncertainty, lag.lines + lag.uncertainty, 'fill="#9c9"')
    yield from axes.frame(f"offset: {describe_lag(lag)}", "lines after red", "significance")
    yield axes.line(lags, significance, "#639")


def _legend() -> Iterator[str]:
    keys = {
        "flat as measured": MEASURED,
        "flat as learned": COLOURS["red"],
        "dark": DARK,
        "dead, stuck or hot": DEAD,
        "no even, lit surface": OUTSIDE,
    }
    for index, (name, colour) in enumerate(keys.items()):
        left = LEFT + 170 * index
        yield f'<rect x="{left}" y="44" width="18" height="10" fill="{colour}"/>'
        yield _text(left + 24, 53, name)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(printable(words))}</text>'
