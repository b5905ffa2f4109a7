"""Hold a camera's latest lines, and make a picture and a set-up profile of them."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes, Channel, Frame
from linescan.core.geometry import Span
from linescan.export.pictures import visible
from linescan.pipeline.surface.finder import SurfaceFinder
from linescan.pipeline.tiles.preprocess import to_bytes

ROWS, COLUMNS = 1600, 384  # The live picture's size, at the most.
PROFILE_LINES, PROFILE_POINTS = 64, 1024
SATURATED = 254


class Thinned(NamedTuple):
    """Every `step`-th line of a frame. Row r holds line r * step."""

    row: int
    pixels: NDArray[Any]


class Snapshot(NamedTuple):
    jpeg: bytes
    stream: str
    lines: Span
    width: int


class Profile(msgspec.Struct):
    """One channel's levels, from 0 to 255, at points spread evenly across the sensor."""

    channel: Channel
    mean: list[float]
    low: list[int]
    high: list[int]
    level: float  # The rest are of the surface alone.
    saturated: float
    focus: float


class Aim(msgspec.Struct):
    """`edges` are the columns between which the surface was found."""

    width: int
    edges: Span | None
    profiles: list[Profile]
    age_s: float


class Viewfinder:
    """One thread adds, and any may look. Unwatched, it only refers to the last frames."""

    def __init__(self) -> None:
        self._last: dict[tuple[Channel, ...], tuple[Frame, int]] = {}
        self._parts: dict[tuple[Channel, ...], deque[Thinned]] = {}
        self._layout: object = None

    def add(self, frame: Frame, line: int, *, watched: bool) -> None:
        earlier = self._last.get(frame.channels)
        layout = frame.stream, frame.pixels.shape[1], frame.pixels.dtype
        if layout != self._layout or (earlier and line < earlier[1] + len(earlier[0].pixels)):
            self._layout, self._last, self._parts = layout, {}, {}
        self._last[frame.channels] = frame, line
        if not watched:
            self._parts.clear()
            return
        parts = self._parts.setdefault(frame.channels, deque())
        if len((part := _part(frame, line)).pixels):
            parts.append(part)
            while parts[0].row + len(parts[0].pixels) < part.row + len(part.pixels) - ROWS:
                parts.popleft()

    def snapshot(self) -> Snapshot | None:
        last, kept = self._last.copy(), self._parts.copy()
        parts = {names: list(kept.get(names) or [_part(*last[names])]) for names in last}
        if not any(len(each[-1].pixels) for each in parts.values()):
            return None
        frame, _ = next(iter(last.values()))
        width = frame.pixels.shape[1]
        stop = max(each[-1].row + len(each[-1].pixels) for each in parts.values())
        planes: dict[Channel, Bytes] = {}
        for names, own in parts.items():
            pixels = to_bytes(_assembled(own, stop, width), frame.bits)
            planes.update(zip(names, cv2.split(pixels), strict=True))  # type: ignore[arg-type]
        picture = cv2.transpose(visible(list(planes.values())[:3], list(planes)[:3]))
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
        step = _step(width)
        return Snapshot(jpeg, frame.stream, Span((stop - ROWS) * step, stop * step), width)

    def aim(self, age_s: float) -> Aim | None:
        planes: dict[Channel, Bytes] = {}
        for frame, _ in self._last.copy().values():
            if len(frame.pixels):
                pixels = to_bytes(frame.pixels[-PROFILE_LINES:], frame.bits)
                planes.update(zip(frame.channels, np.moveaxis(pixels, 2, 0), strict=True))
        if not planes:
            return None
        edges = _edges(planes.values())
        width = next(iter(planes.values())).shape[1]
        surface = edges or Span(0, width)
        profiles = [_profile(name, plane, surface) for name, plane in planes.items()]
        return Aim(width, edges, profiles, round(age_s, 1))


def _step(width: int) -> int:
    return math.ceil(width / COLUMNS)


def _part(frame: Frame, line: int) -> Thinned:
    """A copy of a few lines, unless all are wanted, lets the frame's memory go."""
    step = _step(frame.pixels.shape[1])
    rows = frame.pixels[-line % step :: step]
    skipped = max(0, len(rows) - ROWS)
    return Thinned(-(-line // step) + skipped, np.ascontiguousarray(rows[skipped:]))


def _assembled(parts: Sequence[Thinned], stop: int, width: int) -> NDArray[Any]:
    """The rows before `stop`, narrowed to match. Lines that never came are black."""
    like = parts[-1].pixels
    rows = np.zeros((ROWS, width, like.shape[2]), like.dtype)
    for row, pixels in parts:
        top = row - (stop - ROWS)
        if top + len(pixels) > 0 and pixels.shape[1] == width:
            rows[max(top, 0) : top + len(pixels)] = pixels[max(-top, 0) :]
    return cv2.resize(rows, (max(1, width // _step(width)), ROWS)).reshape(ROWS, -1, like.shape[2])


def _edges(planes: Iterable[Bytes]) -> Span | None:
    """As inspection finds them, though from fewer lines."""
    held = np.stack([np.resize(plane, (PROFILE_LINES, plane.shape[1])) for plane in planes])
    finder = SurfaceFinder(held.shape[2], 0, finds_edges=True)
    finder.advance(held, 0, final=True)
    left, right = np.median(finder.status(Span(0, PROFILE_LINES)).backgrounds, axis=0)
    return Span(int(left), held.shape[2] - int(right)) if left or right else None


def _profile(channel: Channel, plane: Bytes, surface: Span) -> Profile:
    starts = np.arange(0, plane.shape[1], math.ceil(plane.shape[1] / PROFILE_POINTS))
    mean = np.add.reduceat(plane.mean(axis=0), starts) / np.diff(starts, append=plane.shape[1])
    lit = plane[:, surface.slice] if surface.length > 0 else plane
    level = float(lit.mean())
    # Across the line only: along it, motion blurs whatever the lens does.
    steps = np.diff(lit.astype(np.float32), axis=1)
    return Profile(
        channel,
        mean.round(1).tolist(),
        np.minimum.reduceat(plane.min(axis=0), starts).tolist(),
        np.maximum.reduceat(plane.max(axis=0), starts).tolist(),
        level=round(level, 1),
        saturated=round(float((lit >= SATURATED).mean()), 4),
        focus=round(100 * math.sqrt(np.square(steps).sum() / lit.size) / max(level, 1), 2),
    )
