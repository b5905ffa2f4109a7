"""How missing metal holds a piece, and what the table of joints makes of a neat gap."""

import numpy as np
import pytest

from linescan import Sender
from linescan.core.route import Route
from linescan.core.rules import Rule
from linescan.core.tables import Joints, Tables
from linescan.inference.scorer import Scorer
from tests.pieces.line import END, Line, notice
from tests.rig import until
from tests.toy import frame, spot_model

MODEL = spot_model(stride=8)
KNOWS_JOINTS = Scorer(MODEL.with_spec(classes=("clean", "joint"), nuisance=("joint",)))
LENIENT = Rule(min_size_mm=500, max_count=9, skip_head_m=100)
AT_1000 = Tables(joints=Joints({(None, None): ((1000.1, 1000.3),)}))


def steel(top, bottom, left, right):
    rng = np.random.default_rng(bottom)
    levels = np.full((400, 320, 1), 100.0) + rng.normal(0, 4, (320, 1))
    levels[top:bottom, left:right] = 5
    return (levels + rng.normal(0, 1, levels.shape)).astype(np.uint8)


HOLED, CUT = steel(200, 230, 100, 130), steel(200, 212, 0, 320)


@pytest.mark.parametrize("decide", ["cnn", "threshold", "both"])
def test_a_hole_holds_whatever_the_rules_say_until_it_is_rejected(decide):
    line = Line(Scorer(MODEL), rules=(LENIENT,), decide=decide).push(frame(HOLED, piece="a"), END)
    [piece], [hole] = line.of("piece"), line.of("defect")
    assert (piece.verdict, piece.reasons) == ("hold", ("missing metal: 1 found, 0 allowed",))
    assert line.review("confirmed", hole).verdicts == ["hold"]
    assert line.review("rejected", hole).verdicts == ["pass"]


@pytest.mark.parametrize(
    ("nuisance", "rule", "verdicts"),
    [
        (("hole",), Rule(), ["pass", "hold"]),
        ((), Rule(classes=("hole",), max_count=1), ["pass", "hold"]),
        ((), Rule(classes=("hole",)), ["hold", "hold"]),
        ((), Rule(classes=("break",), max_count=1), ["hold", "pass"]),
    ],
)
def test_the_user_tolerates_a_class_by_naming_it(nuisance, rule, verdicts):
    line = Line(Scorer(MODEL.with_spec(nuisance=nuisance)), rules=(rule,))
    assert line.push(frame(HOLED, piece="a"), frame(CUT, 400, piece="b"), END).verdicts == verdicts


@pytest.mark.parametrize(
    ("tables", "route", "label"),
    [
        (None, None, "joint"),
        (AT_1000, Route(track="up", start_m=1000), "joint"),
        (AT_1000, Route(track="up", start_m=1001), "break"),
        (AT_1000, None, "break"),
    ],
)
def test_a_neat_gap_is_a_break_where_the_table_lists_no_joint(tables, route, label):
    line = Line(KNOWS_JOINTS, tables=tables, route=route).push(frame(CUT, piece="a"), END)
    [gap], is_break = line.of("defect"), label == "break"
    assert (gap.label, gap.nuisance, gap.unlisted_joint) == (label, not is_break, is_break)
    assert line.verdicts == ["hold" if is_break else "pass"]


def test_a_corrected_route_checks_the_joints_again():
    line = Line(KNOWS_JOINTS, tables=AT_1000).push(frame(CUT, piece="a"), END)
    for start_m, label, verdict in (1000, "joint", "pass"), (990, "break", "hold"):
        line.push(notice(piece="a", was="a", route=Route(track="up", start_m=start_m)))
        assert ([each.label for each in line.of("defect")], line.verdicts) == ([label], [verdict])


@pytest.mark.parametrize(
    ("pixels", "line", "route", "verdict"),
    [
        *((CUT, line, None, "pass") for line in (200, 206, 212)),
        (CUT, 206, Route(track="up"), "hold"),
        (HOLED, 215, None, "hold"),
    ],
)
def test_a_cut_between_two_strips_is_no_break(pixels, line, route, verdict):
    frames = frame(pixels[:line], piece="a"), frame(pixels[line:], line, piece="b")
    assert Line(Scorer(MODEL), route=route).push(*frames, END).verdicts == [verdict] * 2


def test_the_daemon_holds_a_hole_that_comes_in_low_frames(rig):
    rig.start()
    with Sender(rig.endpoints[0]) as sender:
        for top in range(0, len(HOLED), 7):
            sender.send(HOLED[top : top + 7], piece="a")
    until(lambda: rig.events(type="piece", piece="a"))
    [piece], [hole] = rig.events(type="piece", piece="a"), rig.events(type="defect")
    assert (piece["verdict"], hole["class"], hole["lines"]) == ("hold", "hole", [200, 232])
