"""Put the checks together for one segment, and say which of its lines the camera was blind in.

Every window gets a glance, all at once. Only a suspect one is studied.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from linescan.core.calibration import Response
from linescan.core.events import GapReason
from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.pipeline.surface.blind.columns import Columns
from linescan.pipeline.surface.blind.detail import Focus, Glance
from linescan.pipeline.surface.blind.flicker import HELD_LINES, Flicker
from linescan.pipeline.surface.blind.line_sums import line_sums
from linescan.pipeline.surface.blind.memory import StreamMemory
from linescan.pipeline.surface.blind.reference import Reference
from linescan.pipeline.surface.blind.repeats import RUN_LINES
from linescan.pipeline.surface.blind.windows import (
    NARROWEST,
    WINDOW_LINES,
    Flags,
    Windows,
)
from linescan.pipeline.surface.faults import CODES, DARK_LEVEL, is_all_faulty

# How many windows in a row make a fault. A defect may look like one for a while.
WINDOWS_NEEDED: dict[GapReason, int] = {
    "dead_tap": 2,
    "glare": 2,
    "monochrome": 2,
    "covered": 3,
    "defocused": 3,
}
REFERENCE_WINDOWS = 16
PLAIN_STEPS, PLAIN_CHUNK = 16, 8  # A plain line changes its level fewer times. Lines at once.
LAG = HELD_LINES + 4 * WINDOW_LINES  # The most lines that can be waiting for a decision.


class Sight:
    def __init__(
        self, memory: StreamMemory, width: int, responses: Sequence[Response] = ()
    ) -> None:
        """`responses` is the calibration of each channel, if there is one."""
        self.memory = memory
        self._usual = CODES["narrowed"] if memory.begin_segment(width) else 0
        self._calibrated, self._known_dead = [], np.zeros(width, np.bool_)
        if responses:
            flats = np.array([[response.flat] for response in responses])
            self._calibrated = [Reference(flats.clip(0, 255).astype(np.uint8))]
            self._known_dead[[*chain.from_iterable(each.dead for each in responses)]] = True
        self._flickers = [Flicker() for _ in range(memory.channels)]
        self._focuses = [Focus(each, self._calibrated) for each in range(memory.channels)]
        self._start = 0  # The first line that is not plain. All below count from there.
        self._summed = 0  # Lines.
        self._repeats = np.zeros(0, np.bool_)  # Of the last of them, which a run may yet take in.
        self._windows = self._given = 0  # Judged, and given out.
        self._faults: dict[int, int] = {}  # By window, of those not given out.
        self._suspect = Span(0, 0)  # The latest windows in a row that looked faulty,
        self._reason: GapReason | None = None  # and how the last one did.
        self._recent: Bytes | None = None  # A few lines from each of the latest windows.

    def advance(self, held: Bytes, received: int, *, final: bool) -> tuple[Flags, Bytes]:
        """Look at the new lines, with which [channels, lines, width] ends.

        Give, for the lines that are now certain, whether each is a repeat, and its other fault.
        The second lags behind the first.
        """
        plain = 0
        if not self._summed:
            plain = _plain_lines(held[:, held.shape[1] - (received - self._start) :])
            self._start += plain
        repeats, codes = np.zeros(plain, np.bool_), np.full(plain, self._usual, np.uint8)
        if received == self._start:
            return repeats, codes
        own = held[:, self._start - received :]
        return (
            np.concatenate([repeats, self._look(own, received - self._start, final)]),
            np.concatenate([codes, self._give_out(final)]),
        )

    def _look(self, held: Bytes, received: int, final: bool) -> Flags:
        new, self._summed = received - self._summed, received
        checksums, levels = line_sums(held[:, held.shape[1] - new :])
        repeats = np.concatenate([self._repeats, np.zeros(new, np.bool_)])
        repeats[self.memory.repeats.push(checksums, held) - held.shape[1]] = True
        certain = len(repeats) if final else max(0, len(repeats) - RUN_LINES + 1)
        self._repeats = repeats[certain:]

        if new and held.shape[2] >= NARROWEST:
            for flicker, own, plane in zip(self._flickers, levels, held[:, -new:], strict=True):
                for start, stop in flicker.push(own, plane):
                    self._mark(Span(start // WINDOW_LINES, stop // WINDOW_LINES + 1), "flicker")
            if count := received // WINDOW_LINES - self._windows:
                unjudged = held[:, self._windows * WINDOW_LINES - received :]
                self._judge(Windows.of(unjudged[:, : count * WINDOW_LINES], self._windows))
        self._windows = received // WINDOW_LINES
        return repeats[:certain]

    def _judge(self, windows: Windows) -> None:
        columns, glance = Columns.of(windows), Glance.at(windows.few_lines)
        recent = [] if self._recent is None else [self._recent]
        lines = np.concatenate([*recent, windows.few_lines], axis=1)
        self._recent = lines[:, -REFERENCE_WINDOWS:]
        suspects = (columns.suspects | glance.is_soft.any(axis=0) | glance.is_monochrome).tolist()
        for index, is_suspect in enumerate(suspects):
            if is_suspect and (reason := self._study(windows, index, columns, glance)):
                self._add_suspect(windows.first + index, reason)
            if _is_due(done := windows.first + index + 1):
                self._add_reference(lines[:, : lines.shape[1] - len(suspects) + index + 1], done)

    def _study(
        self, windows: Windows, index: int, columns: Columns, glance: Glance
    ) -> GapReason | None:
        references = self.memory.references
        faults = chain(
            columns.faults(windows, index, [*references, *self._calibrated], self._known_dead),
            (focus.fault_of(windows, index, glance, references) for focus in self._focuses),
        )
        reason = next(filter(None, faults), None)
        if not reason and glance.is_monochrome[index] and windows.is_live(0, index):
            reason = "monochrome"
        return None if not reason or is_all_faulty(windows.pixels[:, index]) else reason

    def _add_reference(self, lines: Bytes, windows_done: int) -> None:
        """Take the last of [channels, windows, lines, width], unless a fault touched them."""
        count = min(windows_done, REFERENCE_WINDOWS)
        if not self._reason or self._suspect.stop < windows_done - count:
            kept = lines[:, -count:].reshape(len(lines), -1, lines.shape[-1])
            is_lit = kept.max(axis=2).min(axis=0) > DARK_LEVEL
            if 2 * np.count_nonzero(is_lit) > len(is_lit):
                self.memory.add_reference(Reference(kept[:, is_lit]))

    def _add_suspect(self, window: int, reason: GapReason) -> None:
        start = self._suspect.start if window == self._suspect.stop else window
        self._suspect, self._reason = Span(start, window + 1), reason
        if self._suspect.length >= (needed := WINDOWS_NEEDED[reason]):
            self._mark(Span(window + 1 - needed, window + 1), reason)

    def _mark(self, windows: Span, reason: GapReason) -> None:
        """A fault begins and ends somewhere in the windows next to those that show it."""
        code = CODES[reason]
        for window in range(max(windows.start - 1, self._given), windows.stop + 1):
            self._faults[window] = min(self._faults.get(window, code), code)

    def _give_out(self, final: bool) -> Bytes:
        received, stop = self._summed, self._windows
        if final and self._reason and self._suspect == (0, stop):  # No more could be asked for.
            self._mark(self._suspect, self._reason)
        if self._suspect.stop == stop:
            stop = max(self._suspect.start, stop - max(WINDOWS_NEEDED.values()) + 1)
        stop = min([stop, *(each.undecided // WINDOW_LINES for each in self._flickers)])
        stop = -(-received // WINDOW_LINES) if final else max(stop - 1, self._given)
        first, self._given = self._given, stop
        codes = np.full(stop - first, self._usual, np.uint8)
        for window in [window for window in self._faults if window < stop]:
            codes[window - first] = self._faults.pop(window)
        return codes.repeat(WINDOW_LINES)[: received - first * WINDOW_LINES]


def _plain_lines(planes: Bytes) -> int:
    """How many lines at the top show neither grain nor noise, and so no sensor to judge."""
    for top in range(0, planes.shape[1], PLAIN_CHUNK):
        chunk = planes[:, top : top + PLAIN_CHUNK]
        steps = (chunk[:, :, 1:] != chunk[:, :, :-1]).sum(axis=2).max(axis=0)
        if steps.max() >= PLAIN_STEPS:
            return top + int(np.argmax(steps >= PLAIN_STEPS))
    return int(planes.shape[1])


def _is_due(windows: int) -> bool:
    """Whether a new reference is taken after so many. The first ones come sooner."""
    return windows % REFERENCE_WINDOWS == 0 or windows in (2, 4, 8)
