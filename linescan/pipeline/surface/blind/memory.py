"""What a stream has shown so far. It outlasts each segment, as a fault does."""

import math

from linescan.pipeline.surface.blind.reference import Reference
from linescan.pipeline.surface.blind.repeats import Repeats

NARROWED_SHARE = 15 / 16  # What is left when a camera loses the smallest of taps.


class StreamMemory:
    def __init__(self, stream: tuple[str, int] | None, channels: int) -> None:
        self.stream = stream  # Its name, and its restart.
        self.background_level = math.nan  # As last seen beside the surface.
        self.channels, self.repeats = channels, Repeats(channels)
        # The piece's first sound lines show a slow change, which its latest ones follow.
        self._first: Reference | None = None
        self._latest: Reference | None = None
        self._widest = 0  # Of the piece.
        self._width = 0

    @property
    def references(self) -> list[Reference]:
        return [each for each in dict.fromkeys((self._latest, self._first)) if each]

    def add_reference(self, reference: Reference) -> None:
        self._latest = reference
        if self._first is None or self._first.lines.size < reference.lines.size:
            self._first = reference

    def begin_segment(self, width: int) -> bool:
        """Say whether the piece has been wider. Lines of another width cannot be compared."""
        if width != self._width:
            self._width, self._first, self._latest = width, None, None
        self._widest = max(self._widest, width)
        return width <= NARROWED_SHARE * self._widest

    def end_piece(self) -> None:
        self._first, self._widest = None, 0
