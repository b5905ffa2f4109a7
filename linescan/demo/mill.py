"""Play two simulated coils to a daemon: a sound one, and one from a mill with a damaged roll."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from rich.console import Console
from rich.table import Table

from linescan.acquire.simulator.mill import MM_PER_PIXEL, SHORTEST, Coil, empty_mill, simulate_coil
from linescan.core.events import Defect, Event, Periodic, Piece
from linescan.core.geometry import Span
from linescan.core.rolls import Roll, periods_mm
from linescan.demo.daemon import Footage, draw, staged

METRES, EMPTY_LINES, DRAWN_STRETCHES = 16, 1024, 16
ROLLS = Roll("F5", 700, 0.3), Roll("F6", 680, 0.25), Roll("F7", 650, 0.2)
DAMAGED = 1
PERIOD_MM = periods_mm(ROLLS)[DAMAGED]
SOUND, MARKED = "coil-1", "coil-2"
SLOW_LINES_PER_SECOND = 1280


def demonstrate(seed: int, metres: float | None, picture: Path | None, *, stay: bool) -> None:
    lines = max(round(1000 * (metres or METRES) / MM_PER_PIXEL), SHORTEST)
    coils = {SOUND: _coil(2 * seed, lines), MARKED: _coil(2 * seed + 1, lines)}
    rows = [f"{roll.name},{roll.diameter_mm},{roll.reduction}" for roll in ROLLS]
    with staged("steel", MM_PER_PIXEL, "\n".join(["name,diameter_mm,reduction", *rows])) as stage:
        camera, head = stage.camera, 0
        for name, coil in coils.items():
            if camera.line:
                camera.end()
                camera.send(empty_mill(seed, EMPTY_LINES))
            head = camera.line
            for pixels in coil.stretches():
                camera.send(pixels, piece=name)
        events = stage.events()
        _show(coils, events)
        if picture:
            _draw_start(picture, coils[MARKED], head, events)
        if stay:
            stage.stay(_later_coils(seed, lines), SLOW_LINES_PER_SECOND)


def _coil(seed: int, lines: int) -> Coil:
    """Every other one is sound."""
    if seed % 2 == 0:
        return simulate_coil(seed, lines)
    return simulate_coil(seed, lines, patches=3, scratch=True, roll_period_mm=PERIOD_MM)


def _later_coils(seed: int, lines: int) -> Footage:
    for number in count(3):
        yield None, empty_mill(seed, 4 * EMPTY_LINES)
        for pixels in _coil(2 * seed + number, lines).stretches():
            yield f"coil-{number}", pixels


def _draw_start(picture: Path, coil: Coil, head: int, events: list[Event]) -> None:
    start = np.vstack(list(islice(coil.stretches(), DRAWN_STRETCHES)))
    from_head = [
        replace(event, lines=Span(*(line - head for line in event.lines)))
        for event in events
        if isinstance(event, Defect) and event.piece == MARKED
    ]
    draw(picture, start[None], ("grey",), from_head)


def _show(coils: dict[str, Coil], events: list[Event]) -> None:
    table = Table("Coil", "Planted", "Found", "Inspected", "Verdict", title="Simulated mill")
    for piece in (event for event in events if isinstance(event, Piece)):
        flaws = coils[piece.piece].flaws if piece.piece in coils else ()
        planted = Counter(flaw.kind.replace("_", " ") for flaw in flaws)
        inspected = f"{piece.coverage:.0%} of {piece.length_m or 0:.1f} m"
        table.add_row(piece.piece, _tally(planted), _tally(piece.counts), inspected, piece.verdict)
    console = Console(highlight=False)
    console.print(table)
    for line in _about_the_roll(events):
        console.print(line, soft_wrap=True)


def _tally(counts: dict[str, int]) -> str:
    return "\n".join(f"{name}: {number}" for name, number in sorted(counts.items())) or "nothing"


def _about_the_roll(events: list[Event]) -> Iterator[str]:
    yield f"Planted: roll {ROLLS[DAMAGED].name} marks {MARKED} every {PERIOD_MM:,.0f} mm."
    marks = [event for event in events if isinstance(event, Periodic)]
    for mark in marks:
        yield (
            f"Found: {mark.repeats} marks on {mark.piece}, every {mark.period_mm or 0:,.0f} mm. "
            f"The likely roll is {mark.roll or 'not in the table'}."
        )
    if not marks:
        yield "Found no periodic mark. It takes five repeats."
