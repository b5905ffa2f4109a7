"""Losses that are known of, though no line number shows them. They leave pieces in doubt."""

from collections.abc import Iterator

from linescan.core.frame import Control, Frame
from linescan.core.piece import LineDoubt
from linescan.pipeline.motion.silences import Silences


class Losses:
    def __init__(self) -> None:
        self._silences, self._has_rejected = Silences(), False

    def add_rejected(self) -> None:
        self._has_rejected = True

    def before_frame(self, frame: Frame, *, is_whole: bool) -> Iterator[LineDoubt]:
        """For the lines on both sides of where it begins."""
        if self._has_rejected and frame.line is None and frame.counter is None:
            yield "rejected"
        self._has_rejected = False
        if is_whole:  # Channels that come apart would halve the period.
            self._silences.add_frame(frame)
        if self._silences.was_too_long(final=False):
            yield "no_frames"

    def add_control(self, control: Control) -> None:
        if control.line is not None:  # Whatever was lost is now a gap.
            self._has_rejected = False
        self._silences.add_control(control)

    def forget_piece(self) -> None:
        """The sender has ended it, even if none of its lines came."""
        self._has_rejected = False
        self._silences.was_too_long(final=True)

    def at_end_of_piece(self) -> Iterator[LineDoubt]:
        if self._has_rejected:
            yield "rejected"
        if self._silences.was_too_long(final=True):
            yield "no_frames"
