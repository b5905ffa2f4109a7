"""Judge a piece by its events. What could not be measured counts against it, never for it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from linescan.core.events import Defect, Event, Gap, Outcome, Periodic, Piece, Storm, Verdict
from linescan.core.rules import Rule
from linescan.pieces.stretches import from_head_m, head_mm, stretch_of, tail_mm

CUT_SHORT = "inspection stopped before the piece ended"
INTERRUPTED = "the sender restarted, and an unknown length was not inspected"
LOST_BEFORE = "lines were lost where it began, and some may be its own"
# By how much a camera may have seen less of a piece than its partner.
SHORTER_SHARE, SHORTER_LINES = 0.02, 64


def graded(views: Sequence[tuple[Piece, Iterable[Event]]]) -> list[Piece]:
    """Give every camera's view of one piece its own figures, and the verdict on them all."""
    tallies = [_Tally(rule, number) for number, rule in enumerate(views[0][0].setup.rules, 1)]
    pieces: list[Piece] = []
    holds: list[str] = []
    doubts: list[str] = []
    for piece, events in views:
        findings = _Findings(piece, tallies)
        for event in events:
            findings.add(event)
        pieces.append(findings.measured())
        prefix = f"camera {piece.camera}: " if piece.setup.partners else ""
        holds += [prefix + reason for reason in findings.holds]
        doubts += [prefix + reason for reason in findings.doubts(pieces[-1])]
    holds[:0] = filter(None, (tally.breach for tally in tallies))
    absent = {*pieces[0].setup.partners} - {piece.camera for piece in pieces}
    doubts += [f"camera {name} has not finished this piece" for name in sorted(absent)]
    doubts += _shortfalls(pieces)
    verdict: Verdict = "hold" if holds else "unknown" if doubts else "pass"
    reasons = tuple(dict.fromkeys([*holds, *doubts]))
    return [replace(piece, verdict=verdict, reasons=reasons) for piece in pieces]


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


class _Findings:
    def __init__(self, piece: Piece, tallies: Sequence[_Tally]) -> None:
        head, tail = head_mm(piece.stretches), tail_mm(piece.stretches)
        if head is not None and tail is not None:
            along = round(min(head, tail), 3), round(max(head, tail), 3)
            piece = replace(piece, along_mm=along, length_m=round(abs(tail - head) / 1000, 6))
        self._piece, self._tallies = piece, tallies
        self._classes: Counter[str] = Counter()
        self._missed: Counter[Outcome] = Counter()
        self._unmeasured: set[str] = set()
        self._storms: list[str] = []
        self._marks: list[tuple[str, str]] = []

    @property
    def holds(self) -> list[str]:
        """A mark holds nothing once a review has rejected every defect of its class."""
        return self._storms + [reason for label, reason in self._marks if label in self._classes]

    def add(self, event: Event) -> None:
        if isinstance(event, Defect) and event.counts:
            self._classes[event.final_label] += not event.same_as
            for tally in self._tallies:
                tally.add(event, self._piece)
        elif isinstance(event, Gap) and (stretch := stretch_of(self._piece, event)):
            self._missed[event.reason] += event.lines.clipped(*stretch.lines).length
            if not event.length_known:
                jumped = "the encoder jumped, over a length with no line"
                self._unmeasured.add(INTERRUPTED if event.reason == "lost" else jumped)
        elif isinstance(event, Storm) and not event.nuisance:
            self._classes.update(event.counts)
            self._storms.append("a storm of defects, too many to judge one by one")
        elif isinstance(event, Periodic) and event.state != "merged":
            period = f"{event.period_mm or event.period_lines:.0f}"
            roll = f", likely from {event.roll}" if event.roll else ""
            unit = "mm" if event.period_mm else "lines"
            self._marks.append((event.label, f"a mark every {period} {unit}{roll}"))

    def measured(self) -> Piece:
        piece, lines = self._piece, self._missed.copy()
        for stretch in piece.stretches:
            lines["idle"] += sum(span.length for span in stretch.idle)
            # They were taken to lie between pieces, until a late notice said otherwise.
            empty = sum(span.length for span in stretch.empty)
            lines["idle" if piece.piece is None else "no_surface"] += empty
        total = sum(stretch.lines.length for stretch in piece.stretches)
        lines["inspected"] = max(0, total - lines.total())
        # Rounded down, so that only full coverage reads as 1.
        coverage = lines["inspected"] * 10**6 // max(1, total - lines["idle"]) / 10**6
        counts = dict(sorted((+self._classes).items()))
        return replace(
            piece, line_counts=dict(sorted((+lines).items())), counts=counts, coverage=coverage
        )

    def doubts(self, measured: Piece) -> list[str]:
        lines = measured.line_counts
        doubts = [
            f"{count:,} lines were not inspected ({reason})"
            for reason, count in lines.items()
            if reason not in ("inspected", "idle")
        ]
        doubts += sorted(self._unmeasured)
        if not doubts and "inspected" not in lines:
            doubts.append("no line was inspected")
        return [*doubts, *measured.doubts]


class _Tally:
    """The defects that one rule counts. A defect seen twice counts once, if either view fits."""

    def __init__(self, rule: Rule, number: int) -> None:
        self._rule, self._name = rule, rule.name or f"rule {number}"
        self._places: dict[int, float] = {}

    def add(self, defect: Defect, piece: Piece) -> None:
        rule = self._rule
        is_placed = rule.per_m or rule.skip_head_m or rule.skip_tail_m
        ends = from_head_m(piece, defect) if is_placed else None
        if _fits(rule, defect) and _in_body(rule, ends, piece.length_m):
            self._places[hash(defect.same_as or defect.id)] = ends[0] if ends else math.nan

    @property
    def breach(self) -> str | None:
        rule, count, where = self._rule, len(self._places), ""
        places = np.sort(np.fromiter(self._places.values(), float))
        if rule.per_m and count and not np.isnan(places).any():
            count = int((np.searchsorted(places, places + rule.per_m) - np.arange(count)).max())
            where = f" within {rule.per_m:g} m"
        if count <= rule.max_count:
            return None
        return f"{self._name}: {count:,} found{where}, {rule.max_count:,} allowed"


def _fits(rule: Rule, defect: Defect) -> bool:
    length, width = defect.size_mm or (math.inf, math.inf)
    across, zone = defect.across_mm, rule.across_mm
    return (
        (not rule.classes or defect.final_label in rule.classes)
        and (defect.score >= rule.min_score or defect.review is not None)
        and (rule.within_edge_mm is None or (defect.from_edge_mm or 0) <= rule.within_edge_mm)
        and max(length, width) >= rule.min_size_mm
        and length * width >= rule.min_area_mm2
        and (not across or not zone or (across[0] < zone[1] and zone[0] < across[1]))
    )


def _in_body(rule: Rule, ends: tuple[float, float] | None, length_m: float | None) -> bool:
    if ends is None or length_m is None:
        return True
    in_head = rule.skip_head_m and 0 <= ends[0] <= ends[1] <= rule.skip_head_m
    in_tail = rule.skip_tail_m and ends[0] >= length_m - rule.skip_tail_m
    return not (in_head or in_tail)
