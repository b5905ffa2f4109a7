"""Random histories of one camera, against a plain model of what each piece should come to.

`HISTORIES=10000 pytest tests/pieces/test_histories.py` tries more of them.
"""

import os
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count, groupby
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from linescan.core.frame import Control
from linescan.pieces import judge
from linescan.pieces.counting import counts
from tests.pieces.line import Line, notice
from tests.toy import frame, strip

HEIGHT, WIDTH = 48, 72
MOST_DEFECTS = 4  # A fifth could make a periodic mark.
ANY = st.integers(0, 1000)


@dataclass
class Part:
    """Some lines, and all that is true of them."""

    piece: int
    stream: str
    lines: tuple[int, int]
    mm: tuple[float, float]
    kind: str = "inspected"  # Or idle, lost, or partly lost.
    defect: int | None = None
    seen_before_at: tuple[float, float] | None = None  # The defect's millimetres, if it was.
    precedes_restart: bool = False
    follows_restart: bool = False


def was_rolled_back_to(part, parts):
    head = parts[0].mm[0]
    way = max((each.mm[1] - head for each in parts), key=abs)
    return part.seen_before_at and all((end - head) * way < 0 for end in part.seen_before_at)


def verdict_of(parts, rejected):
    defects = {part.defect for part in parts if not was_rolled_back_to(part, parts)}
    defects -= {None, *rejected}
    kinds = {part.kind for part in parts} - {"idle"}
    is_broken = any(part.precedes_restart or part.follows_restart for part in parts)
    verdict = "hold" if defects else "unknown" if is_broken or kinds != {"inspected"} else "pass"
    return verdict, len(defects)


class Histories(RuleBasedStateMachine):
    @initialize(by_header=st.booleans(), slowly=st.booleans())
    def begin(self, by_header, slowly):
        """Judged slowly, every piece takes many steps, and other things happen meanwhile."""
        self.patch = mock.patch.object(judge, "STEP_EVENTS", 0 if slowly else judge.STEP_EVENTS)
        self.patch.start()
        self.line, self.by_header = Line(surface="all", mm_per_line=None), by_header
        self.line.settles = not slowly
        self.parts, self.names, self.rejected, self.defects = [], {}, set(), 0
        self.numbers, self.streams = count(), map("s{}".format, count())
        self.stream, self.next_line, self.mm = next(self.streams), 0, 0.0
        self.open = self.header = None

    def teardown(self):
        if hasattr(self, "line"):
            self.patch.stop()
            self.line.settles = True
            self.end()
            self.pieces_are_as_the_model_has_them()

    def new_name(self):
        number = next(self.numbers)
        self.names[number] = f"piece {number}"
        return number

    def send(self, mm_per_line, defect=None, kind="inspected"):
        if self.open is None:
            self.next_piece()
        lines = self.next_line, self.next_line + HEIGHT
        mm = self.mm, self.mm + HEIGHT * mm_per_line
        self.parts.append(Part(self.open, self.stream, lines, mm, kind, defect))
        self.next_line, self.mm = lines[1], mm[1]
        spots = [] if defect is None else [(20, 28, 8 + 16 * defect, 16 + 16 * defect)]
        keys = {"position_mm": mm, "direction": -1 if mm_per_line < 0 else 1, "piece": self.header}
        if kind != "lost":
            self.line.push(
                frame(strip(HEIGHT, WIDTH, 1, spots), lines[0], None, self.stream, **keys)
            )

    @rule(speed=st.sampled_from([0.5, 1, 2, -1]))
    def travel(self, speed):
        self.send(speed)

    @rule()
    def stand(self):
        self.send(0, kind="idle")

    @precondition(lambda self: self.defects < MOST_DEFECTS)
    @rule(rolls_back=st.booleans())
    def pass_a_defect(self, rolls_back):
        place = self.mm + 20, self.mm + 28
        self.send(1, self.defects)
        for speed in (-1, 1) if rolls_back else ():
            self.send(speed, self.defects)
            self.parts[-1].seen_before_at = place
        self.defects += 1

    @precondition(lambda self: self.open is not None)
    @rule(speed=st.sampled_from([0, 1, 3]))
    def lose_lines(self, speed):
        self.send(speed, kind="lost")
        self.send(1)

    @rule()
    def begin_a_piece(self):
        self.next_piece()
        self.send(1)

    def next_piece(self):
        self.open = self.new_name()
        if self.by_header:
            self.header = self.names[self.open]
        else:
            self.line.push(notice(piece=self.names[self.open]))

    @rule()
    def end(self):
        self.line.push(Control("end", self.stream, self.next_line))
        self.open = None

    @precondition(lambda self: self.parts)
    @rule(index=ANY, through_defect=st.booleans())
    def name_a_piece_late(self, index, through_defect):
        part = self.parts[index := index % len(self.parts)]
        if through_defect and part.defect is not None and part.lines[1] - part.lines[0] == HEIGHT:
            line, mm = part.lines[0] + HEIGHT // 2, sum(part.mm) / 2
            rest = replace(part, lines=(line, part.lines[1]), mm=(mm, part.mm[1]))
            part.lines, part.mm = (part.lines[0], line), (part.mm[0], mm)
            part.precedes_restart = rest.follows_restart = False
            self.parts.insert(index := index + 1, rest)
        self.give([p for p in self.parts[index:] if p.piece == part.piece], self.new_name(), index)

    @precondition(lambda self: self.parts)
    @rule(index=ANY, earlier=st.booleans())
    def move_a_boundary(self, index, earlier):
        part = self.parts[index := index % len(self.parts)]
        own = [n for n, each in enumerate(self.parts) if each.piece == part.piece]
        edge = own[-1] + 1 if earlier else own[0]
        if index == own[0] or not 0 < edge < len(self.parts):
            return
        before, after = self.parts[edge - 1 : edge + 1]
        if before.stream == after.stream:
            moved = self.parts[index:edge] if earlier else self.parts[edge:index]
            self.give(moved, after.piece if earlier else before.piece, index, after.piece)

    def give(self, parts, piece, index, named=None):
        """A notice says that `named`, or else `piece`, begins with the part at `index`."""
        for part in parts:
            part.piece = piece
        self.open = None if self.open is None else self.parts[-1].piece
        first, name = self.parts[index], self.names[piece if named is None else named]
        self.line.push(notice(piece=name, stream=first.stream, line=first.lines[0]))

    @precondition(lambda self: self.parts)
    @rule(index=ANY)
    def rename(self, index):
        piece = self.parts[index % len(self.parts)].piece
        was, self.names[piece] = self.names[piece], f"{self.names[piece]}'"
        self.line.push(notice(piece=self.names[piece], was=was))

    @rule(index=ANY, decision=st.sampled_from(["rejected", "confirmed", "reclassified", None]))
    def review(self, index, decision):
        if sightings := self.line.flush().of("defect"):
            sighting = sightings[index % len(sightings)]
            self.line.review(
                decision, sighting, label="dent" if decision == "reclassified" else None
            )
            defect = (sighting.columns.start - 8) // 16
            (self.rejected.add if decision == "rejected" else self.rejected.discard)(defect)

    @rule(crashes=st.booleans())
    def restart_the_daemon(self, crashes):
        if crashes and self.open is not None:
            self.send(1, kind="partly lost")  # Its last lines wait for those after them.
        (self.line.flush if crashes else self.line.stop)().start()
        if self.open is not None:
            self.send(1)

    @precondition(lambda self: self.open is not None)
    @rule()
    def restart_the_sender(self):
        self.parts[-1].precedes_restart = True
        self.stream, self.next_line, self.mm = next(self.streams), 0, 0.0
        self.send(1)
        self.parts[-1].follows_restart = True

    @rule()
    def judge_a_little(self):
        self.line.machine.judge()
        self.line.commit()

    @invariant()
    def revisions_follow_one_another(self):
        seen = Counter()
        for event in self.line.log:
            assert event.revision == seen[event.id]
            seen[event.id] += 1

    @invariant()
    def pieces_are_as_the_model_has_them(self):
        if self.line.machine.is_judging:
            return
        events = {piece.piece: piece for piece in self.line.of("piece")}
        for number, group in groupby(self.parts, key=lambda part: part.piece):
            if number != self.open:
                self.check(events.pop(self.names[number]), [*group])
        if self.open is not None:  # It may have been reported as cut short, at a restart.
            running = self.line.machine.open_piece("camera")
            events = {name: piece for name, piece in events.items() if piece.id != running.id}
        assert not events

    def check(self, piece, parts):
        is_one_stream = len({part.stream for part in parts}) == 1
        if is_one_stream or not parts[0].seen_before_at:  # The model knows one encoder's way.
            assert (piece.verdict, sum(piece.counts.values())) == verdict_of(parts, self.rejected)
        assert sum(piece.line_counts.values()) == sum(p.lines[1] - p.lines[0] for p in parts)
        assert piece.line_counts.get("idle", 0) == HEIGHT * sum(p.kind == "idle" for p in parts)
        if not is_one_stream:
            return
        head, lines = parts[0].mm[0], range(parts[0].lines[0], parts[-1].lines[1])
        length = max(abs(part.mm[1] - head) for part in parts)
        assert 1000 * (piece.length_m or 0) == pytest.approx(length, abs=0.5)
        own = [e for e in self.line.of("defect") + self.line.of("gap") if e.stream == piece.stream]
        for event in (each for each in own if each.lines.start in lines):
            assert event.piece == piece.piece
            [part] = [part for part in parts if event.lines.start in range(*part.lines)]
            if part.kind == "lost":
                assert min(part.mm) == pytest.approx(event.along_mm[0], abs=0.5)
        touching = [e for e in own if e.type == "defect" and e.lines.overlaps(piece.lines)]
        if not any(defect.also_on for defect in touching):
            assert sum(map(counts, touching)) == sum(piece.counts.values())


TestHistories = Histories.TestCase
TestHistories.settings = settings(
    max_examples=int(os.environ.get("HISTORIES", "100")),
    stateful_step_count=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
