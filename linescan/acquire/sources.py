"""Image files and recordings, as the messages that a camera sent or would have sent."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from linescan.acquire.images import IMAGE_SUFFIXES, find_images, read_image
from linescan.acquire.recording.format import SUFFIX, RecordingInfo, read_info, read_recording
from linescan.core.errors import InputError
from linescan.core.frame import Channel, Control, Frame
from linescan.core.progress import Progress

log = logging.getLogger(__name__)


@dataclass
class Source:
    """One image file, or recordings that follow one another with nothing left out."""

    paths: list[Path]
    label: RecordingInfo | None = None  # Of the last recording.
    problem: InputError | None = None
    _start: Progress | None = field(default=None, init=False)

    def messages(self, bits: int | None = None) -> Iterator[Frame | Control]:
        if self.problem:
            raise self.problem
        return self._recorded() if self.label else _pictured(self.paths[0], bits)

    def recall(self, stream: str) -> Progress | None:
        """How far a stream had got when the recording began. What lay before is not a gap."""
        return self._start if self._start and self._start.stream == stream else None

    def _recorded(self) -> Iterator[Frame | Control]:
        begun: set[tuple[Channel, ...]] = set()
        for message, resume in chain.from_iterable(map(read_recording, self.paths)):
            start = self._start = self._start or resume
            if start is None and not (isinstance(message, Control) and message.notice):
                continue
            if start and isinstance(message, Frame) and message.channels not in begun:
                # Earlier lines are dropped, so that the replay's tiles lie where the daemon's did.
                early = start.accounted - (message.line or 0)
                if message.stream == start.stream and early > 0:
                    if early >= len(message.pixels):
                        continue
                    message = message.part(early, len(message.pixels))
                begun.add(message.channels)
            yield message


def find_sources(paths: Sequence[Path]) -> list[Source]:
    """A path that cannot be used is a source too, which raises its error when it is read."""
    sources: list[Source] = []
    seen: set[Path] = set()
    for given in paths:
        try:
            found = find_images([given], IMAGE_SUFFIXES | {SUFFIX})
        except InputError as problem:
            sources.append(Source([given], problem=problem))
            continue
        for path in found:
            if path not in seen:
                seen.add(path)
                _add(sources, path)
    return sources


def _add(sources: list[Source], path: Path) -> None:
    try:
        label = read_info(path) if path.suffix.lower() == SUFFIX else None
    except InputError as problem:
        sources.append(Source([path], problem=problem))
        return
    last = sources[-1] if sources else None
    if label and last and last.label and label.follows == last.label.id:
        last.paths.append(path)
        last.label = label
    else:
        sources.append(Source([path], label))


def _pictured(path: Path, bits: int | None) -> Iterator[Frame | Control]:
    frames = read_image(path, bits)
    if frames[0].pixels.dtype == np.uint16:
        _warn_of_bits(path, max(int(frame.pixels.max()) for frame in frames), bits)
    yield from frames
    yield Control("end", frames[0].stream, sum(len(frame.pixels) for frame in frames))


def _warn_of_bits(path: Path, brightest: int, bits: int | None) -> None:
    needed = next(depth for depth in (10, 12, 14, 16) if brightest < 1 << depth)
    if bits is None and needed <= 12:
        log.warning(
            "%s has 16 bits but no value above %d, so it looks nearly black; "
            "if the camera has %d bits, pass --bits %d",
            *(path, brightest, needed, needed),
        )
    elif bits is not None and brightest >> bits:
        log.warning("%s has values up to %d, more than --bits %d can hold", path, brightest, bits)
