import csv
import io
import json
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from linescan.store.view import StoreView
from tests.console.coils import MILLIMETRES, api, play, review, spots
from tests.rig import frame_parts, until
from tests.toy import strip


def pages(rig, path):
    items, cursor = [], ""
    while cursor is not None:
        page = api(rig, f"{path}&limit=2&cursor={cursor}")
        items, cursor = items + page["items"], page["next"]
    return items


def test_a_consumer_resumes_from_its_cursor_and_is_told_of_holes(rig):
    play(rig.start(), "a", spots(40, 100, 200))
    review(rig, "rejected", rig.events(type="defect")[0])
    seen, page = [], {"next": 0, "more": True}
    while page["more"]:
        page = api(rig, f"events?after={page['next']}&limit=2")
        seen += page["events"]
        assert not page["dropped"]
    assert seen == rig.events(every_revision=True) and seen[-1]["revision"] == 1
    end = page["next"]
    assert api(rig, f"events?after={end}") == {
        "events": [],
        "next": end,
        "more": False,
        "dropped": False,
    }
    assert "another store" in rig.get(f"/api/events?after={end + 1}")[1]
    with closing(sqlite3.connect(rig.state / "events.sqlite")) as db, db:
        db.execute("DELETE FROM events WHERE seq IN (2, ?)", [end])
    told = [api(rig, f"events?after={after}&limit=1")["dropped"] for after in (0, 1, 2, end - 1)]
    assert told == [False, True, False, True]


def test_pages_hold_each_defect_once_though_reviews_come_between(rig):
    rig.start()
    play(rig, "a", spots(40, 100, 200, 300))
    play(rig, "b", spots(40, 100, 200), first=400)
    everything = pages(rig, "defects?")
    assert len({defect["id"] for defect in everything}) == len(everything) == 7
    assert [defect["piece"] for defect in everything] == [*"bbbaaaa"]
    first = api(rig, "defects?review=unreviewed&limit=3")
    review(rig, "reclassified", *first["items"], **{"class": "dent"})
    assert api(rig, f"defects?review=unreviewed&cursor={first['next']}")["items"] == everything[3:]
    for query, count in {
        "class=dent": 3,
        "review=rejected": 0,
        "piece=a": 4,
        "camera=x": 0,
    }.items():
        assert len(pages(rig, f"defects?{query}")) == count, query
    assert api(rig, "choices")["classes"] == ["dent", "spot"]
    assert [piece["piece"] for piece in pages(rig, "pieces?verdict=hold")] == ["b", "a"]
    assert [piece["piece"] for piece in pages(rig, "pieces?name=A")] == ["a"]


def test_doubtful_defects_can_be_asked_for(rig):
    pixels = strip(400, 128, 1, spots(40))
    pixels[190:230, 60:100] = 190  # Too broad for the threshold detector, and faint for the CNN.
    rig.start({"decide": "either"})
    pixels[300:302, 20:22] = 10  # Only the threshold detector minds a dark speck.
    rig.pusher().send_multipart(frame_parts(pixels, line=0))
    defects = until(lambda: len(found := rig.events(type="defect")) >= 3 and found)
    alone = {defect["id"] for defect in defects if len(defect["detectors"]) == 1}
    assert 0 < len(alone) < len(defects)
    assert {defect["id"] for defect in pages(rig, "defects?disagreed=true")} == alone
    scores = [defect["score"] for defect in pages(rig, "defects?order=least_certain")]
    assert scores == sorted(defect["score"] for defect in defects)


def test_a_review_stands_beside_the_finding_and_changes_the_verdict(rig):
    piece = play(rig.start(), "a", spots(40))
    [defect] = rig.events(type="defect")
    status, [rejected] = review(rig, "rejected", defect)
    assert (status, rejected["class"], rejected["score"]) == (200, "spot", defect["score"])
    assert rejected["review"]["by"] == "Ada" and rejected["review"]["time"] > defect["time"]
    assert api(rig, f"pieces/{piece['id']}")["verdict"] == "pass"
    assert "review" not in review(rig, None, defect)[1][0]
    assert api(rig, f"pieces/{piece['id']}")["verdict"] == "hold"


def test_a_bad_review_changes_nothing(rig):
    piece = play(rig.start(), "a", spots(40))
    [defect], log = rig.events(type="defect"), rig.events(every_revision=True)
    assert review(rig, "rejected", defect, piece)[0] == 422
    assert review(rig, "reclassified", defect)[0] == 422
    assert review(rig, "reclassified", defect, **{"class": " "})[0] == 422
    assert rig.events(every_revision=True) == log
    for path, status in {
        "defects/x": 404,
        "pieces/x/map": 404,
        "defects?cursor=x": 422,
        "events?limit=0": 422,
    }.items():
        reply = rig.get(f"/api/{path}")
        assert (reply[0], type(json.loads(reply[1])["detail"])) == (status, str)


@pytest.mark.parametrize(
    ("camera", "route", "axis", "spot", "gap"),
    [
        ({}, None, "lines", 100, [300, 400]),
        (MILLIMETRES, None, "from_head_m", 0.2, [0.6, 0.8]),
        (
            MILLIMETRES,
            {"track": "up", "start_m": 50, "increasing": False},
            "chainage_m",
            49.784,
            [49.2, 49.4],
        ),
    ],
)
def test_the_map_places_defects_and_gaps_on_their_own_piece(rig, camera, route, axis, spot, gap):
    rig.start(camera, **({"route": route} if route else {}))
    play(rig, "before", spots(40), lost=50)
    piece = play(rig, "a", spots(100), lost=100, first=400)
    play(rig, "after", spots(40), first=800)
    chart = api(rig, f"pieces/{piece['id']}/map")
    [lane] = chart["lanes"]
    [marks], [blank] = lane["marks"], lane["blanks"]
    assert (chart["axis"], marks["along"], marks["class"]) == (axis, [spot], "spot")
    assert (blank["along"], blank["reason"], blank["lines"]) == (gap, "lost", 100)
    [defect] = rig.events(type="defect", piece="a")
    assert api(rig, f"defects/{defect['id']}")["piece_id"] == piece["id"]
    review(rig, "rejected", defect)
    assert api(rig, f"pieces/{piece['id']}/map")["lanes"][0]["marks"][0]["class"] is None


def test_a_periodic_mark_alarms_while_it_lasts_and_is_joined_on_the_map(rig):
    pixels = strip(4000, 128, 1, spots(*range(100, 4000, 500)))
    rig.start(MILLIMETRES).pusher().send_multipart(frame_parts(pixels, line=0, piece="a"))
    assert until(lambda: api(rig, "live")["alarms"]) == [
        "left: a periodic mark, spot every 1000 mm"
    ]
    piece = play(rig, "a", first=4000)
    assert not api(rig, "live")["alarms"]
    [series] = api(rig, f"pieces/{piece['id']}/map")["lanes"][0]["series"]
    assert (series["period"], series["across"]) == pytest.approx((1, 18), rel=0.01)


def test_a_running_piece_keeps_its_address_when_it_ends(rig):
    rig.start().pusher().send_multipart(
        frame_parts(strip(400, 128, 1, spots(40)), line=0, piece="a")
    )
    until(lambda: rig.events(type="defect"))
    [running] = api(rig, "running")
    assert api(rig, f"pieces/{running['id']}")["verdict"] == "unknown"
    assert len(api(rig, f"pieces/{running['id']}/map")["lanes"][0]["marks"][0]["seq"]) == 1
    assert (play(rig, "a", first=400)["id"], api(rig, "running")) == (running["id"], [])


def test_exports_hold_the_piece_with_the_users_codes(rig):
    (rig.folder / "codes.csv").write_text("class,code\nspot,227\n")
    piece = play(rig.start(codes="codes.csv"), "a", spots(40), lost=10)
    play(rig, "b", spots(40), first=400)
    rows = list(csv.DictReader(io.StringIO(rig.get(f"/api/pieces/{piece['id']}/export")[1])))
    assert sorted((row["type"], row["code"]) for row in rows) == [
        ("defect", "227"),
        ("gap", ""),
        ("piece", ""),
    ]
    lines = rig.get("/api/export?format=jsonl&type=defect&piece=b&since=2020-01-01T00:00Z")[1]
    assert json.loads(lines)["id"] == rig.events(type="defect", piece="b")[0]["id"]


def test_slow_queries_hold_up_neither_probes_nor_inspection(rig, monkeypatch):
    release, begun = threading.Event(), threading.Semaphore(0)
    monkeypatch.setattr(StoreView, "classes", lambda _: begun.release() or (release.wait() and []))
    rig.start()
    with ThreadPoolExecutor(50) as pool:
        try:
            asked = [pool.submit(rig.get, "/api/choices") for _ in range(50)]
            assert all(begun.acquire(timeout=60) for _ in range(40))  # Every worker is taken.
            assert rig.get("/healthz") == (200, "ok\n")
            play(rig, "a", spots(40))
            rig.wait_for_lines(400)
        finally:
            release.set()
    assert {each.result()[0] for each in asked} == {200}


def test_the_description_is_whole_and_the_manual_lists_every_route(rig):
    text = rig.start().get("/api/openapi.json")[1]
    description = json.loads(text)
    assert {*re.findall(r'"#/components/schemas/([^"]+)"', text)} <= description["components"][
        "schemas"
    ].keys()
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    listed = {*re.findall(r"^\| `(\w+) (/api/[^`?]+)", manual, re.M)} - {
        ("GET", "/api/openapi.json")
    }
    routes = description["paths"].items()
    assert listed == {
        (verb.upper(), re.sub("{.*}", "ID", path)) for path, verbs in routes for verb in verbs
    }
