"""Turn encoder counts, one at each frame's first line, into positions."""

from typing import NamedTuple

from linescan.core.frame import Direction

JITTER_TICKS = 1  # An encoder that rests on an edge flickers by this much.


class Reading(NamedTuple):
    line: int
    counter: int  # As the camera gave it.
    lines: int  # Of the frame that it came with.


class TickCounter:
    """Counts from 0 mm. A counter of `bits` bits may wrap, and may be signed or not."""

    def __init__(self, mm_per_tick: float, bits: int) -> None:
        self._mm_per_tick, self._range = mm_per_tick, 1 << bits
        self._last: Reading | None = None
        self._ticks = self._steady_ticks = 0  # The second is without jitter.
        self._ticks_per_line: float | None = None
        self._sign = 1 if mm_per_tick > 0 else -1

    @property
    def mm(self) -> float:
        """The position at the last reading."""
        return self._steady_ticks * self._mm_per_tick

    @property
    def direction(self) -> Direction:
        return 1 if self._sign * self._mm_per_tick > 0 else -1

    @property
    def at_rest(self) -> bool:
        return self._ticks_per_line == 0

    def span_from(self, mm: float, lines: int) -> tuple[float, float] | None:
        """Where so many lines lie, at the pace between the last two readings."""
        if self._ticks_per_line is None:
            return None
        return mm, mm + lines * self._ticks_per_line * self._mm_per_tick

    def read(self, reading: Reading) -> None:
        last, self._last = self._last, reading
        if last is None:
            return
        # While frames were lost, the counter may have gone round more than once.
        lost_lines = reading.line - last.line - last.lines
        expected, half = round(lost_lines * (self._ticks_per_line or 0)), self._range // 2
        surprise = (reading.counter - last.counter - expected + half) % self._range - half
        self._ticks += expected + surprise
        moved = self._ticks - self._steady_ticks
        if -JITTER_TICKS <= moved * self._sign <= 0:
            moved = 0
        else:
            self._sign = 1 if moved > 0 else -1
        self._steady_ticks += moved
        self._ticks_per_line = moved / (reading.line - last.line)

    def restart(self) -> None:
        """The counter may have been reset. Go on from the end of the last frame."""
        if self._last:
            self._steady_ticks += round(self._last.lines * (self._ticks_per_line or 0))
        self._ticks, self._last, self._ticks_per_line = self._steady_ticks, None, None
