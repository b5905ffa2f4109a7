"""What the tables of rolls, mileposts, joints and codes must hold. `tables` reads them."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from linescan.core.rolls import Roll
from linescan.core.route import Mileposts
from linescan.core.tables import Joints
from linescan.files.tables import Row, read_table

MOST_REDUCTION = 0.75
# Between mileposts, a larger disagreement is a typing error or a wrong unit, and not wheel wear.
MOST_DRIFT, SPOTTING_ERROR_M = 0.1, 20.0
JOINT_TOLERANCE_M = 2.0


def read_rolls(path: Path) -> tuple[Roll, ...]:
    """In order down the mill. Reductions are per cent if marked so, or if any is 1 or more."""
    rows = read_table(path, ["name", "diameter_mm"], ["reduction"], ["diameter_mm", "reduction"])
    _refuse_repeats(rows, "name")
    bare = [row.numbers.get("reduction", 0) for row in rows if "reduction" not in row.percentages]
    all_in_percent = max(bare, default=0) >= 1
    rolls = []
    for row in rows:
        diameter, reduction = row.numbers["diameter_mm"], row.numbers.get("reduction", 0.0)
        if all_in_percent or "reduction" in row.percentages:
            reduction /= 100
        if diameter < 10:
            raise row.error(f"diameter_mm is {diameter:g}; give a roll's diameter in millimetres")
        if not 0 <= reduction <= MOST_REDUCTION:
            raise row.error(
                f"reduction is {row.cells['reduction']!r}; give 0% to {MOST_REDUCTION:.0%}, "
                "with the % sign"
            )
        rolls.append(Roll(row.cells["name"], diameter, reduction))
    return tuple(rolls)


def read_mileposts(path: Path) -> dict[str | None, Mileposts]:
    """By piece, and sorted. Those under None are for any run that has none of its own."""
    columns = ["encoder_m", "chainage_m"]
    rows = read_table(path, columns, ["piece"], columns)
    rows.sort(key=lambda row: row.numbers["encoder_m"])
    runs = defaultdict(list)
    for row in rows:
        runs[row.cells["piece"] or None].append(row)
    for run in runs.values():
        _check_run(run)
    return {
        piece: tuple((row.numbers["encoder_m"], row.numbers["chainage_m"]) for row in run)
        for piece, run in runs.items()
    }


def read_joints(path: Path) -> Joints:
    numeric = ["chainage_m", "tolerance_m"]
    zones = defaultdict[tuple[str | None, str | None], list[tuple[float, float]]](list)
    for row in read_table(path, ["chainage_m"], ["track", "side", "tolerance_m"], numeric):
        at, tolerance = row.numbers["chainage_m"], row.numbers.get("tolerance_m", JOINT_TOLERANCE_M)
        if tolerance <= 0:
            raise row.error(f"tolerance_m is {tolerance:g}; give a length above 0")
        key = row.cells["track"] or None, row.cells["side"] or None
        zones[key].append((at - tolerance, at + tolerance))
    return Joints({key: _united(each) for key, each in zones.items()})


def read_codes(path: Path) -> dict[str, str]:
    """A code stays text, so 007 keeps its zeros."""
    rows = read_table(path, ["class", "code"])
    _refuse_repeats(rows, "class")
    return {row.cells["class"]: row.cells["code"] for row in rows}


def _united(zones: list[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    united: list[tuple[float, float]] = []
    for start, stop in sorted(zones):
        if united and start <= united[-1][1]:
            start, stop = united[-1][0], max(stop, united.pop()[1])
        united.append((start, stop))
    return tuple(united)


def _check_run(rows: list[Row]) -> None:
    rising = rows[-1].numbers["chainage_m"] >= rows[0].numbers["chainage_m"]
    for earlier, row in pairwise(rows):
        counted = row.numbers["encoder_m"] - earlier.numbers["encoder_m"]
        posted = row.numbers["chainage_m"] - earlier.numbers["chainage_m"]
        if not counted:
            raise row.error(f"encoder_m is the same as on line {earlier.line}")
        if abs((posted if rising else -posted) - counted) > MOST_DRIFT * counted + SPOTTING_ERROR_M:
            raise row.error(
                f"since line {earlier.line} the encoder counts {counted:g} m, but the chainage "
                f"changes by {posted:g} m"
            )


def _refuse_repeats(rows: list[Row], column: str) -> None:
    first: dict[str, int] = {}
    for row in rows:
        if (line := first.setdefault(row.cells[column], row.line)) != row.line:
            raise row.error(f"{column} {row.cells[column]!r} is already on line {line}")
