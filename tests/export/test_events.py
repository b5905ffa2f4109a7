import csv
import io
import json

from linescan.core.events import Location
from linescan.export.events import write_events
from tests.made_events import defect, gap


def listed(events, style, codes=None):
    out = io.StringIO()
    write_events(events, out, style, codes)
    return out.getvalue()


def test_text_stays_text_in_a_spreadsheet():
    text = listed([defect(piece='=1+1,"x"\n', across_mm=(-2.5, 1.0)), gap()], "csv")
    first, second = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))
    assert first["piece"] == '\'=1+1,"x"\n'
    assert (first["across_mm_start"], first["class"]) == ("-2.5", "pit")
    assert (second["reason"], second["lines_stop"], second["score"]) == ("lost", "24", "")


def test_text_stays_text_on_a_terminal():
    _, first, second = listed([defect(piece="[red]\x1b[2J\n"), gap()], "table").splitlines()
    assert first.split() == [
        r"[red]\x1b[2J\n",
        "left",
        "defect",
        "pit",
        "0.900",
        "16-24",
        "4-8",
        "cnn",
    ]
    assert second.split() == ["left", "gap", "lost", "16-24"]


def test_geojson_has_points_and_the_users_codes():
    here = Location(latitude=48.2, longitude=16.4, fix_age_s=0.1)
    first, second = json.loads(listed([defect(location=here), gap()], "geojson", {"pit": "007"}))[
        "features"
    ]
    assert (first["geometry"]["coordinates"], first["properties"]["code"]) == ([16.4, 48.2], "007")
    assert (second["geometry"], json.loads(listed([], "geojson"))["features"]) == (None, [])
