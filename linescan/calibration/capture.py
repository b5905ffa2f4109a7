"""Gather the lines of one calibration step, as the pipeline would see them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from linescan.acquire.sources import find_sources
from linescan.core.errors import InputError
from linescan.core.frame import OPPOSITE_LIGHT, USUAL_CHANNELS, Bytes, Channel, Control, Frame
from linescan.pipeline.stitch.stitcher import Lines, Stitcher
from linescan.pipeline.tiles.preprocess import planes_of

log = logging.getLogger(__name__)

MIN_LINES = 32
MAX_LINES = 1 << 15
MAX_PIXELS = 1 << 25


@dataclass(frozen=True, eq=False)
class Capture:
    step: str  # dark, flat or texture
    channels: tuple[Channel, ...]
    # Unbroken stretches of [lines, width, channels], turned as if travelling forwards.
    stretches: list[Bytes]

    @property
    def width(self) -> int:
        return int(self.stretches[0].shape[1])

    @property
    def lines(self) -> int:
        return sum(map(len, self.stretches))

    def plane(self, channel: Channel) -> Bytes:
        """All the lines of one channel. The grey of a colour capture is its luminance."""
        frames = (Frame(stretch, self.channels) for stretch in self.stretches)
        return np.concatenate([planes_of(frame, [channel])[channel] for frame in frames])

    def shaped_like(self, other: Capture) -> Capture:
        """Undo what image files do to channels.

        Red and blue are saved with an empty green, and an all-black colour file is read as grey.
        """
        has_spare_green = (self.channels, other.channels) == (USUAL_CHANNELS[3], USUAL_CHANNELS[2])
        if has_spare_green and not self.plane("green").any():
            return Capture(self.step, other.channels, [s[:, :, ::2].copy() for s in self.stretches])
        if self.channels != ("grey",) or any(np.ptp(s, axis=0).any() for s in self.stretches):
            return self
        repeated = [stretch.repeat(len(other.channels), axis=2) for stretch in self.stretches]
        return Capture(self.step, other.channels, repeated)

    def check_matches(self, other: Capture) -> None:
        mine, theirs = _describe(self.width, self.channels), _describe(other.width, other.channels)
        if mine != theirs:
            raise InputError(
                f"the {self.step} capture is {mine}, and the {other.step} capture {theirs}; "
                "take both with the same camera settings"
            )


def read_capture(step: str, paths: Sequence[Path], bits: int | None = None) -> Capture:
    """From image files, recordings and folders of them."""
    sources = find_sources(paths)
    lossy = any(source.paths[0].suffix.lower() in (".jpg", ".jpeg") for source in sources)
    if step == "texture" and lossy:
        log.warning("JPEG mixes red with blue, which pulls their offset towards 0; prefer PNG")
    return gather(step, chain.from_iterable(source.messages(bits) for source in sources))


def gather(step: str, messages: Iterable[Frame | Control], lines: int | None = None) -> Capture:
    """Read until there are `lines` lines, the messages end, or memory would be wasted."""
    frames = (m for m in messages if isinstance(m, Frame) and m.pixels.size)
    if (first := next(frames, None)) is None:
        raise InputError(f"the {step} capture holds no lines")
    channels, width = _channels_of(first), first.pixels.shape[1]
    room = min(lines or MAX_LINES, MAX_LINES, MAX_PIXELS // width)
    runs: list[list[Lines]] = []
    for part in _paired(_alike(step, first, frames), channels, room):
        if not runs or not _follows(runs[-1][-1], part):
            runs.append([])
        runs[-1].append(part)
    capture = Capture(step, channels, [_stretch(run, channels) for run in runs])
    if not runs:
        raise InputError(f"the {step} capture has no line in both red and blue")
    if capture.lines < MIN_LINES:
        raise InputError(f"the {step} capture has {capture.lines} lines; take {MIN_LINES} or more")
    log.info("%s: using %d lines, %s", step, capture.lines, _describe(width, channels))
    return capture


def _channels_of(frame: Frame) -> tuple[Channel, ...]:
    """One colour alone is taken to come from a camera that sends red and blue apart."""
    if frame.channels == ("grey",) or len(frame.channels) > 1:
        return tuple(name for name in (*USUAL_CHANNELS[3], "grey") if name in frame.channels)
    return USUAL_CHANNELS[2]


def _describe(width: int, channels: tuple[Channel, ...]) -> str:
    return f"{width} px wide in {'/'.join(channels)}"


def _alike(step: str, first: Frame, rest: Iterable[Frame]) -> Iterator[Frame]:
    expected = _describe(first.pixels.shape[1], _channels_of(first))
    for frame in chain([first], rest):
        if (found := _describe(frame.pixels.shape[1], _channels_of(frame))) != expected:
            raise InputError(
                f"the {step} capture mixes pictures: {first.stream or 'one'} is {expected}, "
                f"and {frame.stream or 'another'} {found}"
            )
        yield frame


def _paired(frames: Iterable[Frame], channels: tuple[Channel, ...], room: int) -> Iterator[Lines]:
    stitcher = Stitcher(channels, recall=lambda stream: None)
    arrived = 0
    for frame in frames:
        for item in stitcher.push_frame(frame)[1]:
            if isinstance(item, Lines):
                # Copies, because a source may use its buffer again.
                item.planes[:] = [plane[:room].copy() for plane in item.planes]
                yield item
                if (room := room - item.span.length) <= 0:
                    return
                arrived = 0
        if (arrived := arrived + len(frame.pixels)) > 2 * MAX_LINES:
            return  # One channel comes without the other.


def _follows(last: Lines, part: Lines) -> bool:
    here = (last.origin, last.layout, last.span.stop)
    return here == (part.origin, part.layout, part.span.start)


def _stretch(run: list[Lines], channels: tuple[Channel, ...]) -> Bytes:
    pixels = np.concatenate([np.stack(part.planes, axis=2) for part in run])
    if run[0].layout.direction == 1:
        return pixels
    if OPPOSITE_LIGHT.keys() <= set(channels):  # The stitcher has swapped them.
        pixels = pixels[:, :, [channels.index(OPPOSITE_LIGHT.get(c, c)) for c in channels]]
    return np.ascontiguousarray(pixels[::-1])
