"""Make a piece's verdict from its events. Nothing else makes or changes one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from linescan.core.events import Defect, Event, Gap, Outcome, Periodic, Piece, Storm, Verdict
from linescan.core.geometry import Span
from linescan.core.piece import Doubt, Stretch
from linescan.core.rules import Rule
from linescan.core.shapes import always_held
from linescan.pieces.counting import counts, is_defect, with_stand_ins
from linescan.pieces.doubts import doubted, sentence
from linescan.pieces.periodic.roll_mark import period_text
from linescan.pieces.placing import lies_before
from linescan.pieces.rule_tally import RuleTally
from linescan.pieces.stretches import head_mm, meet, tail_mm

# By how much a camera may have seen less of a piece than its partner.
SHORTER_SHARE, SHORTER_LINES = 0.02, 64


class Correction(NamedTuple):
    """What judging a piece shows about one of its events."""

    event_id: str
    fields: dict[str, bool]


class Grading:
    """Takes the events of every camera's view of one piece, in any order."""

    def __init__(self, views: Sequence[Piece]) -> None:
        rules = views[0].setup.rules
        self._rules = [RuleTally(rule, number) for number, rule in enumerate(rules, 1)]
        if held := always_held(rules):
            self._rules.append(RuleTally(Rule(name="missing metal", classes=held), len(rules) + 1))
        self._views = {view.camera: _View(view) for view in views}
        self._absent = sorted({*views[0].setup.partners} - self._views.keys())
        self._first_sightings: set[str] = set()
        self._later_sightings: dict[str, Defect] = {}
        self._on_earlier_pieces: set[str] = set()  # First sightings that the line rolled back to.

    def add(self, event: Event, stretch: Stretch) -> None:
        view = self._views[event.camera]
        view.add(event, stretch)
        if not isinstance(event, Defect) or not is_defect(event):
            return
        if event.same_as and lies_before(view.piece, event):
            self._later_sightings[event.id] = event
            self._on_earlier_pieces.add(event.same_as)
            return
        for rule in self._rules:
            rule.add(event, view.piece)
        if event.same_as:
            self._later_sightings[event.id] = event
        elif event.id not in self._first_sightings:
            self._first_sightings.add(event.id)
            view.classes[event.final_label] += 1

    def doubt(self, camera: str, doubt: Doubt) -> None:
        self._views[camera].piece = doubted(self._views[camera].piece, doubt)

    def finish(self) -> tuple[list[Piece], list[Correction]]:
        """Give each view its figures and the verdict on all."""
        changed = [*self._count_later_sightings()]
        pieces, holds, doubts = [], [*filter(None, (rule.breach for rule in self._rules))], []
        for view in self._views.values():
            pieces.append(piece := view.measured())
            prefix = f"camera {piece.camera}: " if piece.setup.partners else ""
            holds += [prefix + reason for reason in view.holds()]
            doubts += [prefix + reason for reason in view.doubts(piece)]
            changed += view.changed_marks()
        doubts += [f"camera {name} has not finished this piece" for name in self._absent]
        doubts += _shortfalls(pieces)
        verdict: Verdict = "hold" if holds else "unknown" if doubts else "pass"
        reasons = tuple(dict.fromkeys([*holds, *doubts]))
        return [replace(piece, verdict=verdict, reasons=reasons) for piece in pieces], changed

    def _count_later_sightings(self) -> Iterator[Correction]:
        later, first = self._later_sightings, self._first_sightings | self._on_earlier_pieces
        for defect in with_stand_ins(later.values(), first):
            view, before = self._views[defect.camera], later[defect.id]
            defect = before if self._absent else defect  # That camera may have the first.
            view.classes[defect.final_label] += counts(defect)
            is_needed_elsewhere = before.stands_in and before.also_on
            if defect != before and not is_needed_elsewhere:
                yield Correction(defect.id, {"stands_in": defect.stands_in})


def withheld(piece: Piece, doubt: Doubt) -> Piece:
    """For a doubt that arises once the verdict has been made."""
    if doubt in piece.doubts:
        return piece
    verdict: Verdict = "hold" if piece.verdict == "hold" else "unknown"
    return replace(
        doubted(piece, doubt), verdict=verdict, reasons=(*piece.reasons, sentence(doubt))
    )


def _shortfalls(views: Sequence[Piece]) -> list[str]:
    """A camera that dies half way leaves no gap, but its view is shorter than the others'."""
    lines = [sum(n for kind, n in view.line_counts.items() if kind != "idle") for view in views]
    metres = [view.length_m for view in views if view.length_m is not None]
    lengths = metres if len(metres) == len(views) else lines
    return [
        f"camera {view.camera} saw only {length / max(lengths):.0%} of its length"
        for view, count, length in zip(views, lines, lengths, strict=True)
        if length * (1 + SHORTER_SHARE + SHORTER_LINES / max(count, 1)) < max(lengths)
    ]


class _View:
    def __init__(self, piece: Piece) -> None:
        head, tail = head_mm(piece.stretches), tail_mm(piece.stretches)
        piece = replace(piece, along_mm=None, length_m=None)  # It may have been cut since.
        if head is not None and tail is not None:
            along = round(min(head, tail), 3), round(max(head, tail), 3)
            piece = replace(piece, along_mm=along, length_m=round(abs(tail - head) / 1000, 6))
        self.piece = piece
        self.classes: Counter[str] = Counter()
        self._gaps: defaultdict[tuple[str, int], list[tuple[Span, Outcome]]] = defaultdict(list)
        self._unmeasured: set[str] = set()
        self._has_storm = False
        self._marks: dict[str, Periodic] = {}
        self._standing: set[str] = set()  # Defects, and the marks that they are repeats of.
        self._machine_classes: set[str] = set()

    def add(self, event: Event, stretch: Stretch) -> None:
        match event:
            case Defect() if is_defect(event):
                self._standing.update((event.id, event.repeat_of or event.id))
                self._machine_classes.add(event.label)
            case Gap():
                lines = event.lines.clipped(*stretch.lines)
                self._gaps[event.stream, event.restart].append((lines, event.reason))
                if not event.length_known:
                    jumped = "the encoder jumped, over a length with no line"
                    is_restart = event.reason == "lost"
                    self._unmeasured.add(sentence("interrupted") if is_restart else jumped)
            case Storm(nuisance=False):
                self.classes.update(event.counts)
                self._has_storm = True
            case Periodic() if event.state != "merged":
                self._marks[event.id] = event

    def holds(self) -> list[str]:
        storm = ["a storm of defects, too many to judge one by one"] * self._has_storm
        return storm + [f"a mark {period_text(m)}" for m in self._marks.values() if self._stands(m)]

    def changed_marks(self) -> Iterator[Correction]:
        """A mark that reaches into another piece may have repeats there."""
        for mark in self._marks.values():
            rejected = not self._stands(mark) and not mark.also_on
            if rejected != mark.rejected:
                yield Correction(mark.id, {"rejected": rejected})

    def measured(self) -> Piece:
        piece, lines = self.piece, self._missed()
        for stretch in piece.stretches:
            lines["idle"] += stretch.resting_lines
            # They were taken to lie between pieces, until a late notice said otherwise.
            lines["idle" if piece.piece is None else "no_surface"] += stretch.empty_lines
        total = sum(stretch.lines.length for stretch in piece.stretches)
        lines["inspected"] = max(0, total - lines.total())
        # Rounded down, so that only full coverage reads as 1.
        coverage = lines["inspected"] * 10**6 // max(1, total - lines["idle"]) / 10**6
        classes = dict(sorted((+self.classes).items()))
        return replace(
            piece, line_counts=dict(sorted((+lines).items())), counts=classes, coverage=coverage
        )

    def doubts(self, measured: Piece) -> list[str]:
        lines = measured.line_counts
        doubts = [
            f"{count:,} lines were not inspected ({reason})"
            for reason, count in lines.items()
            if reason not in ("inspected", "idle")
        ]
        doubts += sorted(self._unmeasured)
        if not all(meet((one,), (other,)) for one, other in pairwise(measured.stretches)):
            doubts.append(sentence("interrupted"))
        if not doubts and "inspected" not in lines:
            doubts.append("no line was inspected")
        return [*doubts, *map(sentence, measured.doubts)]

    def _missed(self) -> Counter[Outcome]:
        """What a crash takes may include lines that already had a gap. Each counts once."""
        missed: Counter[Outcome] = Counter()
        for gaps in self._gaps.values():
            reached = 0
            for (start, stop), reason in sorted(gaps):
                missed[reason] += max(stop - max(start, reached), 0)
                reached = max(reached, stop)
        return missed

    def _stands(self, mark: Periodic) -> bool:
        if not mark.found_by:  # Store format 1 did not say, so any of its class may be its own.
            return mark.label in self._machine_classes
        return not self._standing.isdisjoint([mark.id, *mark.found_by])
