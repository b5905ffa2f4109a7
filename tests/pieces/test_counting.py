"""Whether a defect counts, and for which pieces, through reviews and late notices."""

import io

import pytest
from msgspec.structs import replace

from linescan.core.geometry import Span
from linescan.core.rules import Rule
from linescan.export.compare.runs import lay_out
from linescan.export.events import write_events
from linescan.inference.scorer import Scorer
from linescan.pieces.counting import counts
from linescan.pieces.grading import Grading
from linescan.store.query import Query
from tests.pieces.line import END, Line, notice, spots
from tests.toy import frame, spot_model, strip

BOTH = ("left", "right")


def two_coils():
    """One defect lies across the boundary, and the second coil has one of its own."""
    line = Line().push(notice(piece="a"), frame(strip(400, 64, spots=spots(196, 300))), END)
    return line.push(notice(piece="b", line=200))


def test_a_defect_across_two_coils_holds_both_until_it_is_rejected():
    line = two_coils()
    across, own = line.of("defect")
    assert line.review("rejected", across, own).verdicts == ["pass", "pass"]
    assert line.review("confirmed", across).verdicts == ["hold", "hold"]


def test_a_defect_across_two_coils_has_a_place_on_each():
    line = two_coils()
    places = [
        [(d.piece, d.from_head_m) for d in line.store.events(Query(type="defect", piece=name))]
        for name in "ab"
    ]
    assert places == [[("a", 0.196)], [("b", 0), ("b", 0.1)]]
    line.push(notice(piece="c", was="b"))
    assert [place.piece for place in line.of("defect")[0].also_on] == ["c"]
    line.push(notice(piece="c", line=100))
    assert (line.of("defect")[0].also_on, [*line.store.events(Query(piece="b"))]) == ((), [])


def test_a_long_defect_is_judged_again_on_every_coil_as_it_grows():
    pixels = strip(20_000, 64, spots=[(100, 20_000, 8, 16)])
    line = Line().push(notice(piece="a"), frame(pixels[:9000]), notice(piece="b", line=3000))
    assert line.review("rejected", *line.of("defect")).verdicts == ["pass"]
    assert line.push(frame(pixels[9000:], 9000), END).verdicts == ["pass", "pass"]
    assert line.review(None, *line.of("defect")).verdicts == ["hold", "hold"]


@pytest.fixture
def marked():
    """A roll mark, and one more defect of its class in its lane. The rules allow them all."""
    pixels = strip(4000, 64, spots=spots(*range(8, 4000, 400), 3000))
    line = Line(rules=(Rule(max_count=99),)).push(frame(pixels, piece="a"), END)
    repeats = [defect for defect in line.of("defect") if defect.lines.start != 3000]
    return line, repeats


def test_a_mark_whose_defects_are_reclassified_still_holds(marked):
    line, repeats = marked
    assert line.review("reclassified", *repeats, label="dent").verdicts == ["hold"]


@pytest.mark.parametrize("kept", [0, 9])
def test_a_mark_is_gone_with_the_last_of_its_own_defects(marked, kept):
    line, repeats = marked
    last = repeats.pop(kept)
    assert line.review("rejected", *repeats).verdicts == ["hold"]
    assert line.review("rejected", last).verdicts == ["pass"]
    assert ([mark.rejected for mark in line.of("periodic")], line.of("piece")[0].counts) == (
        [True],
        {"spot": 1},
    )
    assert line.review(None, last).verdicts == ["hold"]
    assert not line.of("periodic")[0].rejected


@pytest.mark.parametrize("which", [0, 1])
def test_a_review_of_either_sighting_holds_for_both(which):
    line = Line(names=BOTH)
    for camera in BOTH:
        line.push(frame(strip(200, 64, spots=spots(100)), piece="a"), END, camera=camera)
    assert (line.verdicts, [*map(counts, line.of("defect"))]) == (["hold"] * 2, [True, False])
    assert line.review("rejected", line.of("defect")[which]).verdicts == ["pass"] * 2
    assert [defect.review.decision for defect in line.of("defect")] == ["rejected"] * 2
    assert line.review(None, line.of("defect")[1 - which]).verdicts == ["hold"] * 2


def test_a_sighting_that_comes_after_the_review_has_it_too():
    line, seen = Line(names=BOTH), (frame(strip(200, 64, spots=spots(100)), piece="a"), END)
    line.push(*seen, camera="left").review("rejected", *line.of("defect"))
    assert line.push(*seen, camera="right").verdicts == ["pass"] * 2


def test_a_later_sighting_counts_where_the_first_is_on_another_piece():
    pixels = strip(400, 64, spots=spots(300))
    line = Line().push(notice(piece="a"), frame(pixels, position_mm=(0, 400)))
    line.push(frame(pixels[::-1], 400, direction=-1, position_mm=(400, 0)), END)
    line.push(notice(piece="b", line=400))
    assert [(piece.verdict, piece.counts) for piece in line.of("piece")] == [
        ("hold", {"spot": 1})
    ] * 2
    events = [*line.store.events(Query(piece="b"))]
    write_events(events, out := io.StringIO(), "csv")
    assert [row for row in out.getvalue().splitlines() if ",defect," in row][0].endswith(",True")  # noqa: RUF015
    assert len(lay_out(events, by_chainage=False).defects) == 1


@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize("back_to", [300, 100])
def test_rolling_back_over_a_boundary_leaves_a_defect_on_its_own_coil(sense, is_late, back_to):
    pixels, boundary = strip(1000, 64, spots=spots(350)), notice(piece="b", line=400)
    line = Line().push(notice(piece="a"), *[boundary] * (not is_late))
    line.push(frame(pixels[:500], position_mm=(0, sense * 500)))
    ends = sense * 500, sense * back_to
    line.push(frame(pixels[back_to:500][::-1], 500, direction=-1, position_mm=ends))
    line.push(frame(pixels[back_to:], 1000 - back_to, position_mm=(ends[1], sense * 1000)), END)
    line.push(*[boundary] * is_late)
    found = [(piece.verdict, piece.counts) for piece in line.of("piece")]
    assert found == [("hold", {"spot": 1}), ("pass", {})]
    assert [counts(defect) for defect in line.of("defect")] == [True, False, False]


def test_a_line_that_is_in_two_gaps_counts_once():
    line = Line().push(notice(piece="a"), frame(strip(100, 64)), frame(strip(100, 64), 300), END)
    [piece], [gap] = line.of("piece"), line.of("gap")
    grading = Grading([piece])
    for each in (gap, replace(gap, id="earlier", lines=Span(50, 150), reason="covered")):
        grading.add(each, piece.stretches[0])
    assert grading.finish()[0][0].line_counts == {"covered": 100, "inspected": 150, "lost": 150}


def test_a_partner_that_is_renamed_no_longer_vouches_for_a_piece():
    line = Line(names=BOTH)
    for camera in BOTH:
        line.push(frame(strip(200, 64), piece="a"), END, camera=camera)
    assert line.push(notice(piece="b", was="a"), camera="left").verdicts == ["unknown"] * 2
    assert line.push(notice(piece="b", was="a"), camera="right").verdicts == ["pass"] * 2


@pytest.mark.parametrize("how", ["renamed before it begins", "moved earlier", "taken up again"])
def test_no_piece_passes_on_lines_that_its_own_recipe_did_not_score(how):
    blind, pixels = Scorer(spot_model(threshold=0.9999)), strip(200, 64, spots=spots(100))
    line = Line(blind, recipes={"T*": Scorer(spot_model())})
    if how == "renamed before it begins":
        line.push(notice(piece="a"), notice(piece="T", was="a"), frame(pixels))
    elif how == "moved earlier":
        line.push(notice(piece="a"), frame(pixels), notice(piece="T"), frame(strip(200, 64), 200))
        line.push(notice(piece="T", line=50))
    else:
        line.push(notice(piece="T"), frame(strip(200, 64))).stop().start().push(frame(pixels, 200))
    assert line.push(END).verdicts[-1] == (
        "hold" if how == "renamed before it begins" else "unknown"
    )


def test_a_notice_that_is_repeated_after_a_restart_does_not_split_a_held_piece():
    line = Line().push(notice(piece="a"), frame(strip(200, 64, spots=spots(100)))).stop().start()
    line.push(notice(piece="a"), frame(strip(200, 64), 200), END)
    assert line.pieces == [("a", 0, 400, "hold")]


@pytest.mark.parametrize("name", [None, "the same"])
def test_a_review_does_not_reach_a_defect_at_the_same_place_on_the_next_coil(name):
    line, pixels = Line(), strip(200, 64, spots=spots(100))
    line.push(frame(pixels, piece=name, position_mm=(0, 200)), END)
    line.review("rejected", *line.of("defect"))
    line.push(frame(pixels, 200, piece=name, position_mm=(0, 200)), END)
    assert line.verdicts == ["pass", "hold"]


def test_neighbours_defects_on_pieces_of_different_names_are_two():
    line = Line(names=BOTH)
    for camera in BOTH:
        line.push(frame(strip(200, 64, spots=spots(100)), piece=camera), END, camera=camera)
    assert [defect.same_as for defect in line.of("defect")] == [None, None]
