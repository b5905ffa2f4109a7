"""`linescan compare`: what has changed between two runs over one track."""

import logging
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from typer import Argument, Option

from linescan.core.errors import InputError, StoreError

if TYPE_CHECKING:
    from linescan.core.events import Defect, Event
    from linescan.export.compare.changes import Change, Comparison

_RUN = "A piece in the store, or a JSON Lines file of its events."

log = logging.getLogger(__name__)


def compare(
    run_a: Annotated[str, Argument(help=f"The earlier run. {_RUN}")],
    run_b: Annotated[str, Argument(help="The later run.")],
    config: Annotated[
        Path | None, Option("--config", "-c", metavar="FILE", help="Settings that name the store.")
    ] = None,
    growth_mm: Annotated[
        float, Option(min=0, help="The least gain in length or width that counts as growth.")
    ] = 3.0,
    density: Annotated[
        bool, Option("--density", help="List defects per metre in both runs instead.")
    ] = False,
    style: Annotated[
        Literal["jsonl", "table"] | None,
        Option("--format", help="By default a table on a terminal, and JSON Lines elsewhere."),
    ] = None,
) -> None:
    """Align two runs over one track, and list what is new, grown, gone and unchanged."""
    import msgspec

    from linescan.export.compare.changes import compare_runs
    from linescan.export.events import write_table

    comparison = compare_runs(_events_of(run_a, config), _events_of(run_b, config), growth_mm)
    if style == "jsonl" or not (style or sys.stdout.isatty()):
        for record in comparison.densities() if density else comparison.changes:
            print(msgspec.json.encode(record).decode())
    elif density:
        rows = [list(map(str, msgspec.structs.astuple(row))) for row in comparison.densities()]
        write_table(("rail", "metre", "before", "after", "unseen"), rows, sys.stdout)
    else:
        where = "chainage m" if comparison.by_chainage else "along m"
        headings = ("status", "rail", where, "class", "before mm", "after mm", "id")
        write_table(headings, list(map(_row, comparison.changes)), sys.stdout)
    _summarise(comparison)


def _events_of(run: str, config: Path | None) -> list[Event]:
    from linescan.settings.file import load_settings
    from linescan.store.query import Query
    from linescan.store.reader import FILE_NAME, StoreReader

    if config and ((state_dir := load_settings(config).state_dir) / FILE_NAME).exists():
        with StoreReader(state_dir) as store:
            if events := list(store.events(Query(piece=run))):
                if store.damaged:
                    raise StoreError(f"{run} has damaged records, so it cannot be compared")
                return events
    if not Path(run).exists():
        advice = "nor a piece in the store" if config else "and a stored piece needs --config"
        raise InputError(f"{run} is not a file, {advice}")
    return _read_events(Path(run))


def _read_events(path: Path) -> list[Event]:
    import json

    import msgspec

    from linescan.core.events import Event, final_revisions

    content, decode, events = path.read_bytes(), msgspec.json.Decoder(Event).decode, []
    # PowerShell's `>` writes UTF-16.
    text = content.decode(json.detect_encoding(content), "replace")
    for number, line in enumerate(text.split("\n"), 1):
        try:
            events += [decode(line)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise InputError(f"{path}, line {number}: this is not an event: {error}") from None
    events = final_revisions(events)
    if not events:
        raise InputError(f"{path} holds no events")
    if len(pieces := {event.piece for event in events if event.piece}) > 1:
        raise InputError(
            f"{path} holds {len(pieces)} pieces; export one with `linescan events --piece`"
        )
    return events


def _row(change: Change) -> list[str]:
    latest = change.after or change.before
    label, name = (latest.final_label, latest.id) if latest else ("", "")
    sizes = _size(change.before), _size(change.after)
    return [change.status, change.rail, f"{change.position_m:.3f}", label, *sizes, name]


def _size(defect: Defect | None) -> str:
    from linescan.export.compare.changes import size_mm

    return " x ".join(f"{mm:.1f}" for mm in size_mm(defect) if mm) if defect else ""


def _summarise(comparison: Comparison) -> None:
    from linescan.export.compare.changes import Status

    alignment = comparison.alignment
    if pairs := len(alignment.before_m):
        notes = [", in opposite directions"] * (alignment.direction < 0)
        notes += [", with the rails swapped"] * alignment.swapped
        log.info("Aligned on %d defects%s.", pairs, "".join(notes))
    else:
        log.warning("the runs share too few defects to be aligned; positions are taken as given")
    counts = Counter(change.status for change in comparison.changes)
    log.info("%s", ", ".join(f"{counts[status]} {status}" for status in get_args(Status)))
