"""One trial, from its number alone, and what it came to."""

from typing import NamedTuple

import numpy as np

from linescan.core.events import Event, Gap, Piece
from linescan.core.geometry import Span
from tools.campaign.bench import Bench
from tools.campaign.faults import ENCODER, FAULTS, LEAST_LINES, MOST_LINES
from tools.campaign.journey import journey_of
from tools.campaign.sender import send

EDGE = 16  # Lines. Nothing can know of a loss before the first line ever, or after the last.


class Trial(NamedTuple):
    name: str
    source: str
    faults: list[str]
    pieces: list[Piece]  # Those that have the defect or, in a sound trial, all.
    is_accounted: bool
    events: list[Event]
    # One that passed with part of a defect, whose rest was on a piece that a fault kept from view.
    passed_with_part: bool = False


def faulty_trial(strips, number, seed=0):
    """The first fault befalls the defect, and any others do so or not by chance."""
    rng, strip = np.random.default_rng([seed, 1, number]), strips[number % len(strips)]
    kinds = [name for name in FAULTS if name != "monochrome" or strip.pixels.shape[2] == 2]
    names = [str(name) for name in rng.choice(kinds, rng.integers(1, 4), replace=False)]
    journey = journey_of(strip, rng, needs_encoder=not ENCODER.keys().isdisjoint(names))
    count, faults = len(journey.rows), []
    for name in sorted(names, key=[*FAULTS].index):
        row = rng.integers(strip.defect.start + 1, strip.defect.stop)
        is_elsewhere = name != names[0] and rng.random() < 0.7
        line = int(rng.integers(1, count)) if is_elsewhere else journey.line_of(row)
        length = int(rng.integers(LEAST_LINES, MOST_LINES))
        start = int(np.clip(line - rng.integers(length), EDGE, count - length - EDGE))
        FAULTS[name](journey, Span(start, start + length), line, rng)
        faults.append(f"{name} at {line} in {start}-{start + length}")
    first, last = (journey.line_of(row) for row in (strip.defect.start, strip.defect.stop - 1))
    defective = {journey.piece_at(line) for line in (first, last)}
    trial = _played(strip, journey, number, faults, rng)
    pieces = [piece for piece in trial.pieces if piece.piece in defective]
    stopped = [piece for piece in pieces if piece.verdict != "pass"]
    names = {piece.piece for piece in stopped}
    if len(defective) > 1 and len(names) == 1 and len(stopped) < len(pieces):
        is_unseen = any(p.doubts or p.coverage < 1 or p.verdict == "unknown" for p in stopped)
        if is_unseen and all(p.piece not in names for p in pieces if p not in stopped):
            return trial._replace(pieces=stopped, passed_with_part=True)
    return trial._replace(pieces=pieces)


def sound_trial(strips, number, seed=0):
    """Half of the strips are two pieces."""
    rng, strip = np.random.default_rng([seed, 0, number]), strips[number % len(strips)]
    journey = journey_of(strip, rng)
    if rng.random() < 0.5:
        journey.boundaries.add(journey.line_of(rng.integers(64, len(strip.pixels) - 64)))
    return _played(strip, journey, number, [], rng)


def _played(strip, journey, number, faults, rng):
    sent = send(journey)
    events = Bench(strip.scorer, rng).play(sent.messages)
    pieces = [event for event in events if isinstance(event, Piece)]
    name = f"trial {number} on {strip.source} {strip.name}, by {journey.named_by}"
    return Trial(name, strip.source, faults, pieces, _is_accounted(sent, pieces, events), events)


def _is_accounted(sent, pieces, events):
    """Every line is on a piece, which counts it once, and every lost line is in a gap."""
    stretches = [stretch for piece in pieces for stretch in piece.stretches]
    gaps = [event for event in events if isinstance(event, Gap)]
    return (
        all(_covered(stretches, stream) >= count for stream, count in sent.lines.items())
        and all(_covered(gaps, stream, lines) == lines.length for stream, lines in sent.lost)
        and all(
            sum(piece.line_counts.values()) == sum(each.lines.length for each in piece.stretches)
            for piece in pieces
        )
    )


def _covered(parts, stream, within=Span(0, 1 << 62)):  # noqa: B008 - it is a tuple
    own = (part for part in parts if part.stream == stream)
    return len({(part.restart, n) for part in own for n in range(*part.lines.clipped(*within))})
