"""A review that is answered as saved is on disk, stays there, and counts."""

import sqlite3
from contextlib import closing

from linescan import Sender
from tests.console.coils import play, review, spots
from tests.rig import until
from tests.toy import strip


def verdict(rig):
    [piece] = rig.events(type="piece")
    return piece["verdict"]


def test_a_review_stays_with_an_open_defect_as_it_grows_and_closes(rig):
    scratched = strip(8192, 64, spots=[(0, 8192, 24, 32)])
    with Sender(rig.start().endpoints[0]) as sender:
        sender.send(scratched, piece="coil")
        [young] = until(lambda: rig.events(type="defect"))
        assert young["state"] == "open"
        assert review(rig, "rejected", young)[0] == 200
        for _ in range(3):
            sender.send(scratched)
    until(lambda: rig.events(type="piece"))

    log = rig.events(type="defect", every_revision=True)
    decisions = [event.get("review", {}).get("decision") for event in log]
    since = log[decisions.index("rejected") :]
    assert {*decisions[-len(since) :]} == {"rejected"}
    assert any(e["state"] == "open" and e["lines"][1] > since[0]["lines"][1] for e in since)
    assert (log[-1]["id"], log[-1]["state"]) == (young["id"], "closed")
    assert verdict(rig) == "pass"


def test_a_review_is_not_answered_as_saved_while_the_store_fails(rig):
    play(rig.start(), "coil", spots(40))
    [defect] = rig.events(type="defect")
    with closing(sqlite3.connect(rig.state / "events.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        status, answer = review(rig, "rejected", defect)
        assert status == 503
        assert "store" in answer["detail"]
        assert (rig.events(type="defect"), verdict(rig)) == ([defect], "hold")

    until(lambda: review(rig, "confirmed", defect)[0] == 200)
    assert rig.events(type="defect")[0]["review"]["decision"] == "confirmed"


def test_a_confirmed_defect_counts_whatever_its_score(rig):
    piece = play(rig.start(rules=[{"min_score": 0.999}]), "coil", spots(40))
    [defect] = rig.events(type="defect")
    assert (defect["score"] < 0.999, piece["verdict"]) == (True, "pass")
    for decision, expected in (
        ("confirmed", "hold"),
        (None, "pass"),
        ("confirmed", "hold"),
        ("rejected", "pass"),
    ):
        assert review(rig, decision, defect)[0] == 200
        assert verdict(rig) == expected, decision


def test_a_review_that_was_refused_is_never_stored_later(rig):
    play(rig.start(), "coil", spots(40))
    [defect] = rig.events(type="defect")
    with closing(sqlite3.connect(rig.state / "events.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert review(rig, "rejected", defect)[0] == 503
    play(rig, "next", stream="t")
    assert (rig.events(type="defect"), rig.events(type="piece")[0]["verdict"]) == ([defect], "hold")


def test_a_review_of_an_older_revision_is_refused_with_the_newer_one(rig):
    play(rig.start(), "coil", spots(40, 200))
    first, second = rig.events(type="defect")
    status, [confirmed] = review(rig, "confirmed", first, revision=0)
    assert (status, confirmed["revision"]) == (200, 1)
    status, answer = review(rig, "rejected", second, first, revision=0)
    assert (status, answer["defects"]) == (409, [confirmed])
    assert rig.events(type="defect") == [second, confirmed]
