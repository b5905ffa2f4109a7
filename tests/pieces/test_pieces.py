"""Pieces and their verdicts, from frames to the final events."""

import numpy as np
import pytest

from linescan.core.frame import Control
from linescan.core.route import Route
from linescan.core.rules import Rule
from linescan.inference.scorer import Scorer
from linescan.pieces import machine, storms
from tests.pieces.line import END, SCORER, Line, notice, spots
from tests.toy import cut, frame, spot_model, strip


def test_a_clean_piece_passes_and_any_defect_holds():
    clean, spotted = strip(200, 64), strip(300, 64, spots=spots(100))
    line = Line().push(frame(clean, piece="a"), frame(spotted, 200, piece="b"), END)
    assert line.pieces == [("a", 0, 200, "pass"), ("b", 200, 500, "hold")]
    held, [defect] = line.of("piece")[1], line.of("defect")
    assert (held.length_m, held.coverage, held.counts) == (0.3, 1, {"spot": 1})
    assert held.reasons == ("any defect: 1 found, 0 allowed",)
    assert (defect.piece, defect.from_head_m, defect.from_edge_mm) == ("b", 0.1, 24)


def test_a_piece_with_a_gap_is_unknown_unless_held():
    for marks, verdict in (([], "unknown"), (spots(8), "hold")):
        line = Line().push(frame(strip(150, 64, spots=marks), piece="a"), Control("end", "s", 200))
        [piece] = line.of("piece")
        assert (piece.verdict, piece.coverage) == (verdict, 0.75)
        assert piece.line_counts == {"inspected": 150, "lost": 50}


@pytest.mark.parametrize("named_by", ["header", "notice"])
def test_a_restart_continues_the_piece_and_it_cannot_pass(named_by):
    name = {"piece": "a"} if named_by == "header" else {}
    line = Line() if name else Line().push(notice(piece="a"))
    line.push(frame(strip(100, 64), **name))
    line.push(frame(strip(100, 64, spots=spots(40)), stream="t", **name), END)
    [piece] = line.of("piece")
    assert (piece.piece, piece.length_m, line.of("defect")[0].from_head_m) == ("a", 0.2, 0.14)
    assert "unknown length" in piece.reasons[1]


def test_nothing_in_view_between_pieces_is_no_piece():
    line = Line().push(frame(strip(100, 64), piece="a"), END)
    line.push(
        frame(np.zeros((500, 64, 1), np.uint8), 100), frame(strip(100, 64), 600, piece="b"), END
    )
    assert (line.pieces, line.of("gap")) == ([("a", 0, 100, "pass"), ("b", 600, 700, "pass")], [])


def test_a_late_notice_cannot_pass_lines_that_were_taken_for_empty():
    line = Line().push(notice(piece=None), frame(np.zeros((500, 64, 1), np.uint8)))
    line.push(frame(strip(300, 64), 500), notice(piece="a", line=400), END)
    [piece] = line.of("piece")
    assert (piece.verdict, piece.line_counts) == ("unknown", {"inspected": 300, "no_surface": 100})


@pytest.mark.parametrize("seed", range(20))
def test_notices_give_the_same_pieces_however_late_they_come(seed):
    rng = np.random.default_rng(seed)
    pixels = strip(1600, 64, spots=spots(440, 720))
    messages = [*cut(pixels, lambda: rng.integers(1, 300)), END]
    for name, start in (("a", 0), ("b", 400), ("c", 800), ("d", 1200)):
        messages.insert(rng.integers(len(messages) + 1), notice(piece=name, line=start, stream="s"))
    line = Line()
    for message in messages:
        line.push(message)
        if rng.random() < 0.3:
            line.flush()
    verdicts = ["pass", "hold", "pass", "pass"]
    assert line.pieces == list(zip("abcd", range(0, 1600, 400), range(400, 2000, 400), verdicts))  # noqa: B905
    assert [(d.piece, d.from_head_m) for d in line.of("defect")] == [("b", 0.04), ("b", 0.32)]
    assert [piece.length_m for piece in line.of("piece")] == [0.4] * 4
    for event_id in {event.id for event in line.log}:
        revisions = [event.revision for event in line.log if event.id == event_id]
        assert revisions == list(range(len(revisions)))


def test_a_scratch_through_a_late_boundary_holds_both_pieces():
    line = Line().push(notice(piece="a"), frame(strip(9000, 64, spots=[(100, 9000, 8, 16)])))
    line.push(notice(piece="b", line=3000), END)
    assert line.pieces == [("a", 0, 3000, "hold"), ("b", 3000, 9000, "hold")]
    assert [defect.piece for defect in line.of("defect")] == ["a"]


def test_a_notice_that_comes_twice_changes_nothing():
    line = Line().push(notice(piece="a", line=0), frame(strip(100, 64)), notice(piece="a"))
    line.push(frame(strip(100, 64), 100), END, notice(piece="a", line=0))
    assert (line.pieces, len(line.log)) == ([("a", 0, 200, "pass")], 1)


@pytest.mark.parametrize("when", [1, 2, 3])
def test_a_correction_relabels_events_and_keeps_their_ids(when):
    pixels = strip(10_000, 64, spots=[(40, 48, 40, 48), (100, 9000, 8, 16)])
    messages = [frame(pixels[:6000], piece="typo"), frame(pixels[6000:], 6000, piece="typo"), END]
    plain = Line().push(*messages)
    route = Route(track="up main", start_m=5000, increasing=False)
    messages.insert(when, notice(piece="run 12", was="typo", route=route))
    line = Line().push(*messages)
    assert {e.id: e.piece for e in line.log} == dict.fromkeys((e.id for e in plain.log), "run 12")
    assert [(d.track, d.chainage_m) for d in line.of("defect")][0] == ("up main", 4999.952)  # noqa: RUF015


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ({"max_count": 3}, "hold"),
        ({"max_count": 4}, "pass"),
        ({"classes": ("other",)}, "pass"),
        ({"min_size_mm": 20}, "hold"),
        ({"min_size_mm": 21}, "pass"),
        ({"min_area_mm2": 401}, "pass"),
        ({"min_score": 0.99}, "pass"),
        ({"within_edge_mm": 4}, "hold"),
        ({"within_edge_mm": 3}, "pass"),
        ({"across_mm": (0, 24)}, "pass"),
        ({"across_mm": (50, 51)}, "hold"),
        ({"skip_head_m": 1.2, "skip_tail_m": 0.2}, "pass"),
        ({"skip_head_m": 1.2, "skip_tail_m": 0.09}, "hold"),
        ({"per_m": 0.5, "max_count": 2}, "pass"),
        ({"per_m": 1.05, "max_count": 2}, "hold"),
    ],
)
def test_rules(rule, verdict):
    pixels = strip(3000, 64, spots=[*spots(100, 300, 1100), *spots(2900, size=20, left=40)])
    assert Line(rules=(Rule(**rule),)).push(frame(pixels), END).pieces[0][3] == verdict


def test_a_size_that_is_not_known_counts_against_the_piece():
    line = Line(rules=(Rule(min_size_mm=100),), mm_per_line=None)
    assert line.push(frame(strip(100, 64, spots=spots(8))), END).pieces[0][3] == "hold"


def test_a_nuisance_is_stored_and_holds_nothing():
    line = Line(Scorer(spot_model(nuisance=("spot",))))
    line.push(frame(strip(100, 64, spots=spots(8))), END)
    assert (line.pieces[0][3], [d.nuisance for d in line.of("defect")]) == ("pass", [True])


def test_a_storm_is_bounded_reported_and_holds(monkeypatch):
    monkeypatch.setattr(storms, "BURST", 50)
    marks = [spot for left in range(0, 256, 16) for spot in spots(*range(0, 4000, 16), left=left)]
    line = Line(rules=(Rule(max_count=10**6),)).push(frame(strip(4000, 256, spots=marks)), END)
    [storm], [piece], told = line.of("storm"), line.of("piece"), len(line.of("defect"))
    assert told + storm.counts["spot"] == piece.counts["spot"] == len(marks)
    assert (told <= 50 + 4000 / 50, storm.revision < 16, piece.verdict) == (True, True, "hold")


def test_an_endless_stream_is_judged_in_parts(monkeypatch):
    monkeypatch.setattr(machine, "MAX_UNNAMED_EVENTS", 3)
    tops = np.random.default_rng(0).choice(np.arange(0, 20_000, 40), 30, replace=False)
    pieces = Line().push(frame(strip(20_000, 64, spots=spots(*tops))), END).of("piece")
    assert [piece.lines.start for piece in pieces[1:]] == [
        piece.lines.stop for piece in pieces[:-1]
    ]
    assert (len(pieces) > 2, sum(piece.counts.get("spot", 0) for piece in pieces)) == (True, 30)


def test_a_piece_whose_sender_died_cannot_pass():
    line = Line().push(frame(strip(100, 64), piece="a"))
    line.push(frame(strip(100, 64), stream="t", piece="b"), END)
    assert line.pieces == [("a", 0, 100, "unknown"), ("b", 0, 100, "unknown")]


def test_a_loss_across_a_boundary_leaves_both_pieces_in_doubt():
    line = Line().push(frame(strip(100, 64), piece="a"), frame(strip(100, 64), 300, piece="b"))
    line.push(frame(strip(100, 64), 400, piece="c"), END)
    assert [verdict for *_, verdict in line.pieces] == ["unknown", "unknown", "pass"]
    assert [gap.piece for gap in line.of("gap")] == ["a"]


@pytest.mark.parametrize(("start", "verdict"), [(101, "pass"), (20, "unknown"), (5000, "unknown")])
def test_an_encoder_that_leaps_leaves_a_gap(start, verdict):
    line = Line().push(frame(strip(100, 64), position_mm=(0, 100)))
    line.push(frame(strip(100, 64), 100, position_mm=(start, start + 100)), END)
    assert line.pieces[0][3] == verdict
    assert [gap.along_mm for gap in line.of("gap")] == [(*sorted([100, start]),)] * (start != 101)


@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize(("wrong", "right", "held"), [(700, 400, "b"), (400, 700, "a")])
def test_a_corrected_boundary_moves_and_makes_no_third_piece(wrong, right, held, ended):
    line = Line().push(notice(piece="a"), frame(strip(1000, 64, spots=spots(500))))
    line.push(notice(piece="b", line=wrong), *[END] * ended, notice(piece="b", line=right), END)
    verdicts = ["hold", "pass"] if held == "a" else ["pass", "hold"]
    assert line.pieces == [("a", 0, right, verdicts[0]), ("b", right, 1000, verdicts[1])]
    assert [defect.piece for defect in line.of("defect")] == [held]


def test_dark_lines_that_wait_for_a_block_are_not_idle_once_the_piece_is_named():
    line = Line().push(notice(piece=None), frame(np.zeros((2000, 64, 1), np.uint8)))
    [piece] = line.push(notice(piece="a", line=100), END).of("piece")
    assert piece.line_counts == {"no_surface": 1900}


def test_rolling_back_does_not_make_everything_the_tail():
    pixels = strip(400, 64, spots=spots(100))
    line = Line(rules=(Rule(skip_tail_m=0.01),)).push(frame(pixels, position_mm=(0, 400)))
    line.push(frame(pixels[::-1], 400, direction=-1, position_mm=(400, 0)), END)
    assert [(piece.length_m, piece.verdict) for piece in line.of("piece")] == [(0.4, "hold")]


def test_a_cell_torn_between_a_nuisance_and_a_defect_raises_one_of_them():
    class Torn:
        classes = ("clean", "spot", "joint")
        model = SCORER.model.with_spec(classes=classes, nuisance=("joint",), threshold=0.8)
        backend = "cpu"

        def score(self, *given):
            clean, spot = SCORER.score(*given)
            return np.stack([clean, 0.6 * spot, 0.4 * spot])

    line = Line(Torn()).push(frame(strip(100, 64, spots=spots(8))), END)
    assert ([defect.label for defect in line.of("defect")], line.pieces[0][3]) == (["spot"], "hold")


def test_rolling_back_counts_a_defect_once():
    pixels = strip(400, 64, spots=spots(300, 320))
    passes = [(pixels, 0, 400), (pixels[::-1], 400, 0), (pixels, 0, 400)]
    line = Line()
    for index, (seen, start, stop) in enumerate(passes):
        keys = {"direction": 1 if stop else -1, "position_mm": (start, stop), "piece": "run"}
        line.push(frame(seen, 400 * index, **keys))
    first, second, *again = line.push(END).of("defect")
    assert [d.same_as for d in again] == [second.id, first.id, first.id, second.id]
    assert [(piece.counts, piece.length_m) for piece in line.of("piece")] == [({"spot": 2}, 0.4)]


def test_a_review_changes_the_verdict_and_can_be_taken_back():
    pixels = strip(4000, 64, spots=spots(*range(8, 4000, 400)))
    line = Line().push(frame(pixels, piece="a"), END)
    assert line.of("periodic")
    for decision, verdict in (("rejected", "pass"), (None, "hold")):
        line.review(decision, *line.of("defect"))
        assert (line.pieces[0][3], line.of("defect")[0].label) == (verdict, "spot")
