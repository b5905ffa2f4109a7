"""Pieces in the daemon: notices, recipes, groups of cameras, and stopping half way."""

import json
import sqlite3
from contextlib import closing

import cv2
import pytest

from linescan import Sender
from linescan.store.reader import FILE_NAME
from tests.rig import control_parts, frame_parts, printed, until
from tests.toy import strip

SPOT = (40, 48, 8, 16)


def verdicts(rig):
    return [(piece["piece"], piece["verdict"]) for piece in rig.events(type="piece")]


def test_a_late_notice_over_http_relabels_stored_events(rig):
    with Sender(rig.start().endpoints[0]) as sender:
        sender.send(strip(1000, 64, spots=[(640, 648, 8, 16)]), piece="first")
    until(lambda: verdicts(rig) == [("first", "hold")])
    assert rig.post("/api/notices", {"piece": "secnod", "line": 600})[0] == 202
    assert rig.post("/api/notices", {"piece": "second", "was": "secnod"})[0] == 202
    until(lambda: verdicts(rig) == [("first", "pass"), ("second", "hold")])
    log = rig.events(type="defect", every_revision=True)
    assert [event["piece"] for event in log] == ["first", "secnod", "second"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"peice": "a"}, "peice"),
        ({}, "needs a piece"),
        ({"piece": "a", "line": -1}, "line"),
        ({"piece": "a", "camera": "right"}, "no camera or group 'right'"),
        ({"recipe": "tin"}, "no recipe 'tin'"),
    ],
)
def test_a_bad_notice_is_refused_with_its_cause(rig, body, cause):
    status, answer = rig.start().post("/api/notices", body)
    assert (status, cause in answer) == (422, True)


def test_recipes_switch_between_pieces_and_lose_no_line(rig):
    recipes = {
        "lenient": {"rules": [{"max_count": 5}]},
        "blind": {"pieces": ["B-*"], "threshold": 0.9999},
    }
    pixels = strip(200, 64, spots=[SPOT])
    with Sender(rig.start(recipes=recipes).endpoints[0]) as sender:
        sender.send(pixels, piece="1")
        until(rig.boxes)
        rig.post("/api/notices", {"recipe": "lenient"})
        for piece in ("1", "2", "B-3", "4"):
            sender.send(pixels, piece=piece)
    rig.wait_for_lines(1000, outcome="inspected")
    until(lambda: len(verdicts(rig)) == 4)
    pieces = [
        (p["setup"].get("recipe"), p["counts"], p["verdict"]) for p in rig.events(type="piece")
    ]
    lenient = ("lenient", {"spot": 1}, "pass")
    assert pieces == [(None, {"spot": 2}, "hold"), lenient, ("blind", {}, "pass"), lenient]

    cv2.imwrite(str(rig.folder / "B-5.png"), pixels)
    rig.configure(recipes={"blind": recipes["blind"] | {"pieces": ["*/B-*"]}})
    [piece] = printed("inspect", rig.folder / "B-5.png", "--config", rig.config)
    assert (piece["camera"], piece["setup"]["recipe"]) == ("left", "blind")


@pytest.mark.parametrize(("spots", "verdict"), [([], "pass"), ([SPOT], "hold")])
def test_a_piece_waits_for_every_camera_of_its_group(rig, spots, verdict):
    rig.start(*({"name": side, "side": side, "group": "mill"} for side in ("top", "bottom")))
    with Sender(rig.endpoints[0]) as sender:
        sender.send(strip(100, 64), piece="coil")
    [piece] = until(lambda: rig.events(type="piece"))
    assert piece["reasons"] == ["camera bottom has not finished this piece"]
    assert piece["verdict"] == "unknown"
    with Sender(rig.endpoints[1]) as sender:
        sender.send(strip(100, 64, spots=spots), piece="coil")
    until(lambda: verdicts(rig) == [("coil", verdict)] * 2)


@pytest.mark.parametrize(("resumed_at", "verdict"), [(128, "pass"), (256, "unknown")])
def test_a_piece_is_unknown_when_stopped_and_goes_on_after(rig, resumed_at, verdict):
    rig.start().pusher().send_multipart(frame_parts(strip(128, 64), line=0, piece="coil"))
    rig.wait_for_lines(1)
    rig.stop()
    assert verdicts(rig) == [("coil", "unknown")]
    pusher = rig.start().pusher()
    pusher.send_multipart(frame_parts(strip(128, 64), line=resumed_at, piece="coil"))
    pusher.send_multipart(control_parts("end"))
    until(lambda: rig.events(type="piece")[0]["revision"] == 1)
    assert verdicts(rig) == [("coil", verdict)]


def test_a_piece_cut_short_by_a_crash_is_unknown(rig):
    rig.spawn().pusher().send_multipart(frame_parts(strip(512, 64), line=0, piece="coil"))
    rig.wait_for_lines(1)
    rig.process.kill()
    rig.process.wait()
    rig.start()
    assert until(lambda: verdicts(rig)) == [("coil", "unknown")]


def test_a_piece_cannot_pass_while_the_store_fails(rig):
    subscriber = rig.start().subscriber()
    with closing(sqlite3.connect(rig.state / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        with Sender(rig.endpoints[0]) as sender:
            sender.send(strip(128, 64), piece="coil")
        piece = json.loads(subscriber.recv_multipart()[1])
        assert (piece["verdict"], piece["stored"]) == ("unknown", False)
    assert until(lambda: verdicts(rig)) == [("coil", "unknown")]


def test_a_roll_mark_is_named_and_chainage_follows_the_mileposts(rig):
    (rig.folder / "rolls.csv").write_text("name,diameter_mm\nF6,95.5\nF7,127.3\n")
    (rig.folder / "posts.csv").write_text("encoder_m,chainage_m\n2,102.1\n")
    tables = {"rolls": "rolls.csv", "mileposts": "posts.csv"}
    rig.start(
        {"mm_per_line": 1, "mm_per_column": 1}, route={"track": "up", "start_m": 100}, **tables
    )
    with Sender(rig.endpoints[0]) as sender:
        sender.send(strip(4000, 64, spots=[(top, top + 8, 8, 16) for top in range(200, 4000, 400)]))
    [piece], [mark] = until(lambda: rig.events(type="piece")), rig.events(type="periodic")
    assert (mark["roll"], round(mark["period_mm"]), mark["state"]) == ("F7", 400, "closed")
    assert "a mark every 400 mm, likely from F7" in piece["reasons"]
    assert [event["chainage_m"] for event in rig.events(from_m=101, to_m=101.5)] == [101.05, 101.47]


def test_a_camera_that_saw_less_than_its_partner_cannot_pass_the_piece(rig):
    rig.start(*({"name": side, "side": side, "group": "mill"} for side in ("top", "bottom")))
    for endpoint, lines in zip(rig.endpoints, (2000, 500), strict=True):
        with Sender(endpoint) as sender:
            sender.send(strip(lines, 64), piece="coil")
    reasons = [["camera bottom saw only 25% of its length"]] * 2
    until(lambda: [piece["reasons"] for piece in rig.events(type="piece")] == reasons)


def test_a_renamed_piece_is_judged_by_the_recipe_of_its_name(rig):
    lax = {"rules": [{"max_count": 5}]}
    recipes = {
        "lax": lax | {"pieces": ["L-*"]},
        "keen": lax | {"pieces": ["K-*"], "threshold": 0.1},
    }
    with Sender(rig.start(recipes=recipes).endpoints[0]) as sender:
        sender.send(strip(200, 64, spots=[SPOT]), piece="L-1")
    for was, name, verdict in (
        ("L-1", "1", "hold"),
        ("1", "K-1", "unknown"),
        ("K-1", "L-1", "pass"),
    ):
        until(lambda was=was: [piece for piece, _ in verdicts(rig)] == [was])
        rig.post("/api/notices", {"piece": name, "was": was})
        until(lambda expected=(name, verdict): verdicts(rig) == [expected])
