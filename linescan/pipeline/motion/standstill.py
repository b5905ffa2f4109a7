"""Check lines that are said to stand still against their pixels.

They are judged in pages, on a fixed grid from the standstill's first line, so the frames do not
matter. Where the encoder stands, a page rests unless its picture changes. Where only a heartbeat
says so, every page is scored, and a change takes away its excuse for being dark or frozen.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.pipeline.motion.encoder import COARSEST_STEP_LINES, ROUNDING_LINES
from linescan.pipeline.motion.stillness import Stillness
from linescan.pipeline.report import Doubted
from linescan.pipeline.stitch.stitcher import Lines

PAGE_LINES = COARSEST_STEP_LINES  # So an encoder's step changes at most one whole page.
# The travel before a stop and that after it are one step together. Slices show how long they took.
SLICE_LINES, MOST_CHANGING_SLICES = 32, 6

Witness = Literal["encoder", "heartbeat"]


class Standstill:
    def __init__(self) -> None:
        self._witness: Witness | None = None
        self._held: list[Lines] = []  # Less than a page.
        self._next: object = None  # What the lines that continue it begin with.
        self._moved_lines = 0  # Between the last standstill and this one.
        self._first_line = self._pages = self._changing_slices = 0
        self._stillness, self._has_changed = Stillness(), False

    def push(self, lines: Lines) -> Iterator[Lines | Doubted]:
        witness = _witness_of(lines)
        continues = self._next == (lines.origin[:2], lines.layout, lines.span.start)
        if self._witness and not (continues and witness == self._witness):
            *before, lines = self._ended_by(lines) if continues else (*self.release(), lines)
            yield from before
            self._witness, self._moved_lines = None, 0
        if witness is None:
            self._moved_lines += lines.span.length
            yield lines
            return
        if self._witness is None:
            self._witness, self._first_line, self._pages = witness, lines.span.start, 0
            self._stillness, self._has_changed, self._changing_slices = Stillness(), False, 0
        self._next = lines.origin[:2], lines.layout, lines.span.stop
        yield from self._add(lines)

    def release(self, next_lines: int = PAGE_LINES) -> list[Lines]:
        """Judge what is held, though it is less than a page."""
        page, self._held = self._held, []
        if not page:
            return []
        is_changing = self._look_at(page) or self._has_changed
        return self._judged(page, is_changing or self._is_step(page, next_lines))

    def _add(self, lines: Lines) -> Iterator[Lines | Doubted]:
        line, stop = lines.span
        while line < stop:
            room = PAGE_LINES - sum(part.span.length for part in self._held)
            part = lines.part(Span(line, min(stop, line + room)))
            line = part.span.stop
            if part.span.length < room:  # The caller may reuse its buffer.
                self._held.append(replace(part, planes=[plane.copy() for plane in part.planes]))
            else:
                page, self._held = [*self._held, part], []
                yield from self._turn_page(page)

    def _turn_page(self, page: list[Lines]) -> Iterator[Lines | Doubted]:
        had_changed, has_changed = self._has_changed, self._look_at(page)
        if self._witness == "heartbeat":  # Only a live picture can bear it out again.
            has_changed |= had_changed and not self._stillness.is_live
        # The first page and the last may hold the travel that a coarse encoder has yet to count.
        is_stuck = had_changed and (has_changed or self._pages > 1)
        if has_changed and not is_stuck and self._witness == "encoder":
            slices = np.split(_pixels_of(page), PAGE_LINES // SLICE_LINES, axis=1)
            self._changing_slices += sum(Stillness().shows_change(each) for each in slices)
            is_stuck = self._changing_slices > MOST_CHANGING_SLICES
        self._has_changed, self._pages = has_changed, self._pages + 1
        yield from self._judged(page, has_changed)
        if is_stuck and self._witness == "encoder":
            last = page[-1]
            yield Doubted("encoder_stuck", last.origin, Span(self._first_line, last.span.stop))

    def _ended_by(self, lines: Lines) -> list[Lines]:
        """A coarse encoder's step is shared out among the lines that led up to it."""
        parts = [*self.release(lines.span.length), lines]
        first, ends = parts[0], lines.position_mm
        if self._pages or first.resting or not (first.position_mm and ends):
            return parts
        start, count = first.span.start, lines.span.stop - first.span.start
        ends = first.position_mm[0], ends[1]
        rows = (Span(part.span.start - start, part.span.stop - start) for part in parts)
        shares = (each.share_of(ends, count) for each in rows)
        return [replace(p, position_mm=share) for p, share in zip(parts, shares, strict=True)]

    def _look_at(self, page: list[Lines]) -> bool:
        has_changed = self._stillness.shows_change(_pixels_of(page))
        return has_changed or (self._stillness.is_veiled and self._witness == "encoder")

    def _is_step(self, page: list[Lines], next_lines: int) -> bool:
        """Whether a coarse encoder is between two counts. Pixels may be too plain to say."""
        if self._pages or self._witness != "encoder":
            return False
        stood, moved = sum(part.span.length for part in page), self._moved_lines
        is_brief = min(stood, moved or next_lines) < ROUNDING_LINES
        return is_brief or (moved < PAGE_LINES and self._stillness.is_live)

    def _judged(self, page: list[Lines], is_moving: bool) -> list[Lines]:
        if is_moving:
            return [replace(part, at_rest=False) for part in page]
        return [replace(part, resting=self._witness == "encoder") for part in page]


def _pixels_of(page: list[Lines]) -> Bytes:
    return np.concatenate([part.planes for part in page], axis=1)


def _witness_of(lines: Lines) -> Witness | None:
    if lines.position_mm is None:
        return "heartbeat" if lines.at_rest else None
    return "encoder" if lines.position_mm[0] == lines.position_mm[1] else None
