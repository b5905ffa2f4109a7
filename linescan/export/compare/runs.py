"""Lay a run's events out along the track, rail by rail, in metres."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from linescan.core.errors import InputError
from linescan.core.events import Defect, Event, Gap, Piece
from linescan.core.piece import Stretch
from linescan.core.route import Route
from linescan.pieces.chainage import chainage_m
from linescan.pieces.counting import counts

Metres = tuple[float, float]


class Placed(NamedTuple):
    at_m: float
    length_m: float
    rail: str
    defect: Defect


@dataclass
class Run:
    defects: list[Placed] = field(default_factory=list)  # In order along the track.
    extents: dict[str, Metres] = field(default_factory=dict)  # By rail.
    gaps: dict[str, list[Metres]] = field(default_factory=dict)  # Both ends are in rising order.

    def saw(self, rail: str, start_m: float, stop_m: float) -> bool:
        """Whether all of this stretch was inspected."""
        first, last = self.extents.get(rail, (math.inf, math.inf))
        gaps = self.gaps.get(rail, [])
        begun = bisect_right(gaps, (stop_m, math.inf))
        return first <= start_m and stop_m <= last and not (begun and gaps[begun - 1][1] >= start_m)


def has_chainage(events: Iterable[Event]) -> bool:
    known = [
        bool(event.setup.route) if isinstance(event, Piece) else event.chainage_m is not None
        for event in events
        if isinstance(event, Defect | Piece)
    ]
    return bool(known) and all(known)


def lay_out(events: Iterable[Event], by_chainage: bool) -> Run:
    """Take the final revisions of one run's events."""
    cameras = defaultdict(list)
    for event in events:
        cameras[event.camera].append(event)
    run = Run()
    for camera, own in cameras.items():
        _add_camera(run, camera, own, by_chainage)
    run.defects.sort(key=lambda placed: placed.at_m)
    for rail, gaps in run.gaps.items():
        gaps.sort()
        stops = accumulate((stop for _, stop in gaps), max)
        run.gaps[rail] = [(start, stop) for (start, _), stop in zip(gaps, stops, strict=True)]
    return run


def _add_camera(run: Run, camera: str, events: list[Event], by_chainage: bool) -> None:
    defects = [event for event in events if isinstance(event, Defect)]
    piece = next((event for event in events if isinstance(event, Piece)), None)
    sides = [defect.side for defect in defects] + [piece.setup.side if piece else None]
    rail = next(filter(None, sides), camera)
    metres = _scale(defects, piece, by_chainage)

    def ends(event: Event) -> list[float]:
        places = (metres(event, along_mm) for along_mm in event.along_mm or ())
        return sorted(filter(math.isfinite, places))

    known = [end for event in events if event is not piece for end in ends(event)]
    if piece:
        parts = piece.stretches
        known += [metres(part, end) for part in parts for end in part.ends_mm or ()] or ends(piece)
    for defect in defects:
        if by_chainage and defect.chainage_m is not None:
            at_m = defect.chainage_m + _length_m(defect) / 2
        elif defect.along_mm:
            at_m = sum(ends(defect)) / 2
        else:
            raise InputError(f"camera {camera!r} gave no positions; it needs mm_per_line")
        known.append(at_m)
        if counts(defect):
            run.defects.append(Placed(at_m, _length_m(defect), rail, defect))
    if known := known + list(run.extents.get(rail) or ()):
        run.extents[rail] = min(known), max(known)

    rail_gaps = run.gaps.setdefault(rail, [])
    streams: dict[tuple[str, int], list[Event]] = defaultdict(list)
    for event in events:
        if not isinstance(event, Piece):
            streams[event.stream, event.restart].append(event)
    for stream in streams.values():
        rail_gaps += _gaps_in(stream, ends)


def _length_m(defect: Defect) -> float:
    """A defect's chainage is that of its lower end, and runs are compared by middles."""
    start, stop = defect.along_mm or (0, 0)
    return (stop - start) / 1000


def _gaps_in(stream: list[Event], ends: Callable[[Event], list[float]]) -> Iterator[Metres]:
    """A gap with no position may reach to the events on either side of it, or to the run's end."""
    stream.sort(key=lambda event: event.lines)
    placed = [event for event in stream if ends(event)]
    sign = 1 if placed and ends(placed[-1]) > ends(placed[0]) else -1
    for gap in (event for event in stream if isinstance(event, Gap)):
        reach = ends(gap)
        if not reach and len(placed) < 2:
            reach = [-math.inf, math.inf]
        elif not reach:
            later = bisect_left(placed, gap.lines, key=lambda event: event.lines)
            reach += ends(placed[later - 1]) if later else [-sign * math.inf]
            reach += ends(placed[later]) if later < len(placed) else [sign * math.inf]
        yield min(reach), max(reach)


def _scale(
    defects: list[Defect], piece: Piece | None, by_chainage: bool
) -> Callable[[Event | Stretch, float], float]:
    """From an event's millimetres to the run's metres. It gives NaN where nothing tells."""
    stretches = piece.stretches if piece else ()
    shifts = {(part.stream, part.restart): part.shift_mm for part in stretches}
    head_mm = next((part.ends_mm[0] + part.shift_mm for part in stretches if part.ends_mm), None)
    route = piece and piece.setup.route

    def carried(event: Event | Stretch, along_mm: float) -> float:
        return along_mm + shifts.get((event.stream, event.restart), 0)

    if not by_chainage:
        return lambda event, along_mm: carried(event, along_mm) / 1000
    if not (route and head_mm is not None):  # The defects then stand in for mileposts.
        posts = {
            carried(defect, sum(defect.along_mm) / 2) / 1000: (
                defect.chainage_m + _length_m(defect) / 2
            )
            for defect in defects
            if defect.along_mm and defect.chainage_m is not None
        }
        if len(posts) < 2:
            return lambda event, along_mm: math.nan
        (first, start_m), (_, stop_m) = min(posts.items()), max(posts.items())
        mileposts = tuple(sorted((encoder - first, at) for encoder, at in posts.items()))
        route = Route(track="", start_m=start_m, increasing=stop_m > start_m, mileposts=mileposts)
        head_mm = 1000 * first
    return lambda event, along_mm: chainage_m(route, carried(event, along_mm), head_mm)
