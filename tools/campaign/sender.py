"""Turn a journey into messages, with the names of the daemon's mishaps among them."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from linescan.core.frame import USUAL_CHANNELS, Control, Frame
from linescan.core.geometry import Span
from linescan.core.notice import Notice

SECOND, LINE_NS, SILENT_SECONDS = 10**9, 10**6, 12
LEAVES_STREAM = ("sender died", "bridge stopped")


class Sent(NamedTuple):
    messages: list[Frame | Control | str]
    lines: dict[str, int]  # How many of each stream the messages tell of.
    lost: list[tuple[str, Span]]


def send(journey) -> Sent:
    sender = _Sender(journey)
    for start, stop in pairwise(_cuts(journey)):
        sender.take(Span(start, stop))
    return sender.finish()


def _cuts(journey):
    count = len(journey.rows)
    cuts = {*range(0, count, journey.frame_lines), count, *journey.boundaries}
    cuts |= {*(np.flatnonzero(np.diff(journey.ways)) + 1).tolist()}
    cuts |= {line for _, line in journey.mishaps}
    for lines in (*journey.said_to_rest, *(lines for _, lines in journey.unsent)):
        cuts.update(lines)
    return sorted(cuts)


class _Sender:
    def __init__(self, journey):
        self._journey, self._messages, self._lost, self._late = journey, [], [], []
        self._stream, self._lines, self._time_ns = "0", {"0": 0}, 0
        self._piece, self._is_away, self._way = None, False, 1
        self._told = {}
        # With no numbers a lost frame leaves no trace, as the manual says.
        self._is_numbered = journey.is_numbered or any(f == "lost" for f, _ in journey.unsent)

    def take(self, lines):
        journey = self._journey
        self._messages += (mishaps := [name for name, at in journey.mishaps if at == lines.start])
        if "crash" in mishaps:  # Only the stream's next message can show what it took.
            self._told.pop(self._stream, None)
        fates = {fate for fate, where in journey.unsent if where.overlaps(lines)}
        self._way = int(journey.ways[lines.start]) or self._way
        if not fates.isdisjoint(LEAVES_STREAM):
            if "bridge stopped" in fates and not self._is_away:
                self._say("end", complete=False)
            self._is_away = True
            return
        if self._is_away:
            self._is_away, self._stream = False, str(len(self._lines))
            self._lines[self._stream] = 0
        self._name(journey.piece_at(lines.start))
        if "silent" in fates:
            self._stay_silent(lines)
        elif "untaken" not in fates:
            self._send(lines, fates)

    def finish(self):
        if not self._is_away:
            self._say("end")
        # What a crash takes from a stream with no numbers cannot be counted afterwards.
        told = self._told if self._is_numbered or "crash" not in self._messages else {}
        lost = [(stream, lines.clipped(0, told.get(stream, 0))) for stream, lines in self._lost]
        return Sent(self._messages + self._late, told, lost)

    def _send(self, lines, fates):
        journey, line = self._journey, self._lines[self._stream]
        self._say("heartbeat", moving=not any(lines.overlaps(r) for r in journey.said_to_rest))
        if "lost" in fates or ("rejected" in fates and self._is_numbered):
            self._lost.append((self._stream, Span(line, line + lines.length)))
        if "lost" not in fates:
            self._messages.append("rejected" if fates else self._frame(lines, line))
        self._lines[self._stream] += lines.length * (self._is_numbered or not fates)
        self._time_ns += lines.length * LINE_NS
        if not fates:
            self._told[self._stream] = self._lines[self._stream]

    def _frame(self, lines, line):
        journey = self._journey
        return Frame(
            journey.pixels[lines.slice],
            USUAL_CHANNELS[journey.pixels.shape[2]],
            stream=self._stream,
            line=line if self._is_numbered else None,
            direction=self._way if journey.tells_direction else None,
            piece=None if "notice" in journey.named_by else self._piece,
            time_ns=self._time_ns,
            position_mm=None if journey.mm is None else (*journey.mm[[*lines]].tolist(),),
        )

    def _stay_silent(self, lines):
        for _ in range(2):
            self._say("heartbeat", moving=True)
            self._time_ns += SILENT_SECONDS * SECOND

    def _name(self, piece):
        if piece == self._piece:
            return
        notice = Notice(piece=piece, stream=self._stream, line=self._lines[self._stream])
        control, how = Control("notice", notice=notice), self._journey.named_by
        if how == "end" and self._piece:
            self._say("end")
        elif how == "late notice" and self._piece:
            self._late.append(control)
        elif "notice" in how:
            self._messages.insert(0, control)
        self._piece = piece

    def _say(self, kind, **keys):
        line = self._lines[self._stream] if self._is_numbered else None
        self._told[self._stream] = self._lines[self._stream]
        self._messages.append(
            replace(Control(kind, self._stream, line, time_ns=self._time_ns), **keys)
        )
