"""A long piece is judged in steps, between which everything else goes on."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from linescan import Sender
from linescan.core.rules import Rule
from linescan.pieces import ledger
from linescan.pieces.periodic import finder
from tests.pieces.line import END, Line, notice, spots
from tests.rig import until
from tests.toy import frame, strip

DEFECTS = 1500


@pytest.fixture
def line(monkeypatch):
    """One defect fewer would pass."""
    monkeypatch.setattr(finder, "MOST_MARKS", 0)
    tops = np.cumsum(np.random.default_rng(0).integers(4, 12, DEFECTS) * 4)
    pixels = strip(tops[-1] + 32, 32, spots=spots(*tops, left=8))
    line = Line(rules=(Rule(max_count=DEFECTS - 1),)).push(frame(pixels, piece="long"), END)
    assert line.verdicts == ["hold"]
    line.settles = False
    return line


def steps_to_settle(line):
    sizes = []
    while line.machine.is_judging:
        line.machine.judge()
        sizes.append(len(line.machine.changes.events))
        line.commit()
    return sizes


def test_another_piece_gets_its_verdict_meanwhile(line):
    line.review("rejected", line.of("defect")[0])
    assert line.push(frame(strip(64, 32), stream="t", piece="next"), END).verdicts == [
        "hold",
        "pass",
    ]
    assert (len(steps_to_settle(line)) > 3, line.verdicts) == (True, ["pass", "pass"])


def test_a_review_that_comes_meanwhile_is_not_missed(line):
    line.review("rejected", first := line.of("defect")[0]).machine.judge()
    steps_to_settle(line.commit().review(None, first))
    assert {event.verdict for event in line.log if event.type == "piece"} == {"hold"}


def test_a_crash_meanwhile_loses_neither_the_new_name_nor_the_verdict(line):
    line.review("rejected", line.of("defect")[0]).push(notice(piece="right", was="long"))
    assert max(steps_to_settle(line.start())) < DEFECTS / 4
    assert ({defect.piece for defect in line.of("defect")}, line.verdicts) == ({"right"}, ["pass"])


def test_what_waits_for_a_failing_store_is_bounded(rig, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_WAITING", 5)
    rig.start()
    with closing(sqlite3.connect(rig.state / "events.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        with Sender(rig.endpoints[0]) as sender:
            for left in range(0, 2000, 100):
                sender.send(strip(64, 2048, spots=spots(24, left=left)), piece="coil")
        until(lambda: rig.metric("pieces_total") == 1)
        assert (rig.metric("unstored_events"), rig.metric("events_never_stored_total")) == (5, 16)
    assert len(until(rig.events)) == 5
