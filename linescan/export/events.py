"""Write events out as JSON Lines, as CSV, as GeoJSON, or as a table for a terminal."""

import csv
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TextIO

import msgspec

from linescan.core.events import Defect, Event, Gap, Periodic, Piece, Storm
from linescan.pieces.counting import counts
from linescan.pieces.periodic.roll_mark import period_text

Format = Literal["jsonl", "csv", "geojson", "table"]
Fields = dict[str, Any]

_FIELDS = (
    *("seq", "id", "revision", "state", "type", "time", "camera", "stream", "piece", "side"),
    *("class", "code", "score", "detectors", "nuisance", "same_as", "model"),
    *("track", "chainage_m", "from_head_m", "from_edge_mm"),
    *("reason", "verdict", "reasons", "coverage", "length_m", "period_mm", "roll"),
)
_NESTED = {
    "location": ("latitude", "longitude", "fix_age_s"),
    "review": ("decision", "class", "by", "time"),
}
_SPANS = ("lines", "columns", "along_mm", "across_mm")
_HEADINGS = ("piece", "camera", "type", "what", "score", "lines", "columns", "notes")


def write_events(
    events: Iterable[Event],
    out: TextIO,
    style: Format | None = None,
    codes: Mapping[str, str] | None = None,
) -> None:
    """`codes` gives classes the user's own codes."""
    style = style or ("table" if out.isatty() else "jsonl")
    if style == "table":
        _table(events, out)
    elif style == "jsonl" and not codes:
        _json_lines(events, out)
    else:
        write = {"jsonl": _json_lines, "csv": _csv, "geojson": _geojson}[style]
        write((_fields(event, codes or {}, flat=style != "jsonl") for event in events), out)


def _fields(event: Event, codes: Mapping[str, str], *, flat: bool) -> Fields:
    """`flat` is for programs that cannot work out which defects count."""
    fields: Fields = msgspec.to_builtins(event)
    label = fields.get("class", "")
    if isinstance(event, Defect):
        label = event.final_label
        fields |= {"counted": counts(event)} if flat else {}
    return fields | {"code": codes[label]} if label in codes else fields


def _json_lines(events: Iterable[Event | Fields], out: TextIO) -> None:
    for event in events:
        out.write(msgspec.json.encode(event).decode() + "\n")


def _geojson(events: Iterable[Fields], out: TextIO) -> None:
    """An event with no location is kept, with no geometry."""
    out.write('{"type": "FeatureCollection", "features": [')
    for index, fields in enumerate(events):
        point = None
        if place := fields.get("location"):
            point = {"type": "Point", "coordinates": [place["longitude"], place["latitude"]]}
        feature = {"type": "Feature", "id": fields["id"], "geometry": point, "properties": fields}
        out.write(",\n"[not index :] + msgspec.json.encode(feature).decode())
    out.write("\n]}\n")


def _csv(events: Iterable[Fields], out: TextIO) -> None:
    out.write("\N{BYTE ORDER MARK}")  # Without it, Excel does not read UTF-8.
    writer = csv.writer(out)
    nested = [(table, key) for table, keys in _NESTED.items() for key in keys]
    ends = [f"{span}_{end}" for span in _SPANS for end in ("start", "stop")]
    writer.writerow([*_FIELDS, *map("_".join, nested), *ends, "counted"])
    for fields in events:
        cells = [*map(fields.get, _FIELDS), *(fields.get(t, {}).get(key) for t, key in nested)]
        spans = [end for span in _SPANS for end in fields.get(span) or (None, None)]
        writer.writerow([*map(_cell, cells), *spans, fields.get("counted")])


def _cell(value: Any) -> Any:
    if isinstance(value, tuple):
        value = "; ".join(value)
    # A spreadsheet would run these as formulas.
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_risky else value


def _table(events: Iterable[Event], out: TextIO) -> None:
    if rows := list(map(_row, events)):
        write_table(_HEADINGS, rows, out)
    else:
        out.write("No events.\n")


def write_table(headings: Iterable[str], rows: Iterable[list[str]], out: TextIO) -> None:
    table = [list(map(_printable, row)) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        out.write("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() + "\n")


def _row(event: Event) -> list[str]:
    lines, columns = (
        "{}-{}".format(*span) if span else ""
        for span in (event.lines, getattr(event, "columns", None))
    )
    what, notes = _gist(event)
    score = f"{event.score:.3f}" if isinstance(event, Defect) else ""
    notes += [] if event.state == "closed" else [event.state]
    where = [event.piece or "", event.camera, event.type]
    return [*where, what, score, lines, columns, "; ".join(filter(None, notes))]


def _gist(event: Event) -> tuple[str, list[str | None]]:
    match event:
        case Defect(chainage_m=chainage):
            return event.final_label, [
                ", ".join(event.detectors),
                None if chainage is None else f"{event.track} {chainage:.2f} m",
                "nuisance" * event.nuisance,
                event.same_as and "seen before",
                event.review.decision if event.review else None,
            ]
        case Gap():
            return event.reason, []
        case Piece():
            return event.verdict, [*event.reasons]
        case Periodic():
            return event.label, [period_text(event), "rejected" * event.rejected]
        case Storm():
            return f"{sum(event.counts.values()):,} defects", []
    return "", []


def _printable(text: str) -> str:
    """A sender's text must not steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
