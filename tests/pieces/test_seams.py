"""A defect is found whole wherever a segment ends, as long as the surface goes on."""

from dataclasses import replace

import numpy as np
import pytest

from linescan.core.camera import Camera
from linescan.core.errors import BackendError
from linescan.core.rules import Rule
from linescan.core.spec import ModelSpec
from linescan.inference.graph.layers import Convolution
from linescan.inference.graph.write_chain import tile_network
from linescan.inference.model import make_model
from linescan.inference.scorer import Scorer
from linescan.offline.session import Session
from linescan.pipeline.recipe import LoadedRecipe
from tests.pieces.line import END, SCORER, Line, notice
from tests.pipeline.scenes import Scene
from tests.toy import frame, spot_model, strip, with_coarse, with_verifier

SEAM, LINES = 302, 600


def pair_model(threshold=0.5):
    """Flags the middle between a bright place and a dark one, so neither alone is a defect."""
    spec = ModelSpec(
        name="pair",
        classes=("clean", "pair"),
        clean=("clean",),
        channels=("grey",),
        tile=36,
        stride=4,
        threshold=threshold,
    )
    weights = np.zeros((2, 1, 36, 36))
    weights[1, 0, :8, 16:20], weights[1, 0, -8:, 16:20] = 0.2 / 32, -0.2 / 32
    layers = [Convolution(weights, np.array([0, -0.2 * 140]))]
    return make_model(tile_network(layers, 1, 36), spec)


PAIR = Scorer(pair_model())


def with_pair():
    pixels = strip(LINES, 64)
    pixels[SEAM - 20 : SEAM - 8, 24:32], pixels[SEAM + 8 : SEAM + 20, 24:32] = 180, 20
    return pixels


def halves(pixels, first="a", second="a"):
    return frame(pixels[:SEAM], piece=first), frame(pixels[SEAM:], SEAM, piece=second)


def by_header(line, pixels):
    line.push(*halves(pixels, second="b"))


def by_early_notice(line, pixels):
    line.push(notice(piece="a"), notice(piece="b", line=SEAM), frame(pixels))


def by_notice(line, pixels):
    before, after = halves(pixels, None, None)
    line.push(notice(piece="a"), before, notice(piece="b"), after)


def by_end(line, pixels):
    before, after = halves(pixels, second="b")
    line.push(before, END, after)


def by_end_and_restart(line, pixels):
    before, after = halves(pixels, second="b")
    line.push(before, END).stop().start().push(after)


def by_restart(line, pixels):
    before, after = halves(pixels)
    line.push(before).stop().start().stop().start().push(after)


def by_reload(line, pixels):
    before, after = halves(pixels)
    reload(line.push(before)).push(after)


def by_reload_and_crash(line, pixels):
    before, after = halves(pixels)
    reload(line.push(before)).start().push(after)


def by_many_restarts(line, pixels):
    for top, bottom in (0, SEAM - 5), (SEAM - 5, SEAM + 3), (SEAM + 3, LINES):
        line.push(frame(pixels[top:bottom], top, piece="a")).stop().start()


def reload(line):
    scorer, camera, _ = line.recipes["camera"][0]
    line.pipelines["camera"].change([LoadedRecipe(scorer, replace(camera, offset_mm=1))])
    return line.commit()


BOUNDARIES = [by_header, by_early_notice, by_notice, by_end, by_end_and_restart]
WAYS = [*BOUNDARIES, by_restart, by_reload, by_reload_and_crash, by_many_restarts]


def uncut(line, pixels):
    line.push(frame(pixels, piece="a"))


def after(way, pixels, scorer=PAIR, **camera):
    line = Line(scorer, **camera)
    way(line, pixels)
    return line.push(END)


def boxes(line):
    return [(*each.lines, *each.columns) for each in line.of("defect") if each.state == "closed"]


def near(*expected):
    """The cells after a seam lie on a grid of their own."""
    return [pytest.approx(box, abs=3) for box in expected]


@pytest.mark.parametrize("way", WAYS)
def test_a_defect_that_neither_side_shows_is_found(way):
    pixels = with_pair()
    assert [boxes(after(uncut, half, PAIR)) for half in np.split(pixels, [SEAM])] == [[], []]
    line = after(way, pixels)
    assert boxes(line) == boxes(after(uncut, pixels)) != []
    assert line.verdicts == ["hold"] * (1 + (way in BOUNDARIES))
    assert sum(sum(piece.line_counts.values()) for piece in line.of("piece")) == LINES


@pytest.mark.parametrize("way", WAYS)
def test_the_parts_of_a_defect_become_one_of_its_whole_size(way):
    pixels = strip(LINES, 64, spots=[(SEAM - 14, SEAM + 14, 24, 32)])
    line = after(way, pixels, SCORER, rules=(Rule(min_size_mm=24),))
    assert boxes(line) == near((SEAM - 14, SEAM + 14, 24, 32))
    assert {(piece.verdict, piece.counts["spot"]) for piece in line.of("piece")} == {("hold", 1)}


@pytest.mark.parametrize("model", [with_coarse(spot_model()), with_verifier(spot_model())])
def test_a_verifier_and_a_coarse_screen_see_across_it_too(model):
    pixels, scorer = strip(LINES, 96, spots=[(SEAM - 70, SEAM + 6, 16, 80)]), Scorer(model)
    found, whole = (after(way, pixels, scorer) for way in (by_header, uncut))
    assert found.verdicts == ["hold", "hold"]
    across = [box for box in boxes(whole) if box[0] < SEAM < box[1]]
    assert across
    for top, bottom, *_ in across:
        assert any(box[0] <= top and bottom <= box[1] for box in boxes(found))


def test_a_long_defect_is_one_event_whatever_the_framing():
    pixels, results = strip(3000, 32, spots=[(100, 2900, 8, 16), (280, 288, 24, 32)]), []
    for height in (50, 3000):
        line = Line().push(notice(piece="a"), notice(piece="b", line=SEAM))
        for top in range(0, 3000, height):
            line.push(frame(pixels[top : top + height], top)).flush()
        assert boxes(line.push(END)) == near((100, 2900, 8, 16), (280, 288, 24, 32))
        results.append([(each.id, each.state, each.box) for each in line.of("defect")])
    assert sorted(results[0]) == sorted(results[1])


@pytest.mark.parametrize("peak", [None, 100, 1400])
def test_the_faint_end_of_a_long_defect_counts_across_it(peak):
    pixels, line = strip(1600, 32), Line(Scorer(spot_model(threshold=0.9, join_threshold=0.5)))
    pixels[100 if peak == 100 else 280 : 1408, 8:16] = 200
    if peak:
        pixels[peak : peak + 8, 8:16] = 250
    line.awaits_seams = True
    for top in range(0, 1600, 100):
        line.push(frame(pixels[top : top + 100], top, piece="ab"[top >= 300])).flush()
    verdicts = [event.verdict for event in line.push(END).log if event.type == "piece"]
    assert (verdicts, len(boxes(line))) == (["hold" if peak else "pass"] * 2, bool(peak))


@pytest.mark.parametrize("way", [by_header, by_early_notice, by_notice])
def test_no_pass_is_given_while_the_lines_that_could_undo_it_are_coming(way):
    line = Line(PAIR)
    line.awaits_seams = True
    way(line, with_pair())
    assert [event.verdict for event in line.push(END).log if event.type == "piece"] == ["hold"] * 2


@pytest.mark.parametrize("then", ["lines", "pause", "standstill", "crash"])
def test_a_verdict_waits_no_longer_than_that(then):
    line, pixels = Line(PAIR), strip(LINES, 64)
    line.awaits_seams = True
    line.push(frame(pixels, piece="a"), frame(pixels[:8], LINES, piece="b"))
    assert not line.verdicts
    match then:
        case "lines":
            line.push(frame(pixels, LINES + 8)).flush()
        case "pause":
            line.pipelines["camera"].flush(quiet=True)
        case "standstill":
            line.push(frame(pixels, LINES + 8, position_mm=(0, 0)))
        case "crash":
            line.start()
    assert line.commit().verdicts[0] == ("unknown" if then == "crash" else "pass")


@pytest.mark.parametrize("way", [by_header, by_end])
def test_pictures_of_two_surfaces_are_not_joined(way):
    pixels = strip(LINES, 64)
    pixels[:SEAM] += 120
    pixels[SEAM:] -= 50
    assert after(uncut, pixels).verdicts == ["hold"]
    assert after(way, pixels).verdicts == ["pass", "pass"]


@pytest.mark.parametrize(("way", "is_break"), [(by_restart, True), (by_header, False)])
def test_the_space_between_two_pieces_is_no_break(way, is_break):
    pixels = Scene(LINES, 320, band=320, sway=0).picture()
    pixels[SEAM - 12 : SEAM + 12] //= 40
    labels = [defect.label for defect in after(way, pixels, SCORER).of("defect")]
    assert ("break" in labels) == is_break


@pytest.mark.parametrize("has_encoder", [True, False])
def test_a_short_roll_back_on_a_defect_does_not_hide_it(has_encoder):
    pixels, line, first = with_pair(), Line(PAIR), 0
    for start, stop in (0, SEAM), (SEAM, SEAM - 6), (SEAM - 6, LINES):
        way = 1 if stop > start else -1
        rows, position = pixels[min(start, stop) : max(start, stop)][::way], (start, stop)
        line.push(frame(rows, first, direction=way, position_mm=position if has_encoder else None))
        first += len(rows)
    assert line.push(END).verdicts == ["hold"]


@pytest.mark.parametrize("recipes", [{"a": PAIR}, {"b": PAIR}])
def test_each_recipe_looks_across_a_change_of_recipe(recipes):
    assert after(by_header, with_pair(), SCORER, recipes=recipes).verdicts == ["hold", "hold"]


def test_a_backend_that_fails_on_a_seam_passes_neither_side(monkeypatch):
    def score(pixels, row):
        if pixels.max() == 180 and pixels.min() == 20:
            raise BackendError("no")
        return PAIR.score(pixels, row)

    monkeypatch.setattr(scorer := Scorer(PAIR.model), "score", score)
    assert {p.doubts for p in after(by_header, with_pair(), scorer).of("piece")} == {
        ("seam_unscored",)
    }


def test_saved_lines_that_are_damaged_leave_a_doubt():
    before, rest = halves(with_pair())
    line = Line(PAIR).push(before).stop()
    line.store.db.execute("UPDATE saved SET content = content || 'x'")
    assert line.start().push(rest, END).of("piece")[0].doubts == ("seam_unscored",)


def test_a_session_that_forgets_old_pieces_still_revises_the_last():
    pixels = with_pair()
    pixels[20:32, 8:16], pixels[48:60, 8:16] = 180, 20
    before, rest = halves(pixels, second="b")
    with Session([LoadedRecipe(PAIR, Camera())]) as session:
        events = []
        for message in before, END, rest.part(0, 4), rest.part(4, LINES), END:
            session.push(message)
            events += session.take_revisions()
    counts = {event.piece: event.counts for event in events if event.type == "piece"}
    assert counts == {"a": {"pair": 2}, "b": {"pair": 1}}


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("at", [None, 100, 150])
def test_a_notice_for_a_line_yet_to_come_outlives_the_daemon(at, crashes):
    pixels = strip(100, 32)
    line = Line().push(notice(piece="a"), frame(pixels), notice(piece="b", line=at))
    (line if crashes else line.stop()).start().push(frame(pixels, 100), END)
    assert [piece[:3] for piece in line.pieces] == [("a", 0, at or 100), ("b", at or 100, 200)]
    line.stop().start().push(frame(pixels, 200), END)
    assert line.pieces[2:] == [(None, 200, 300, "pass")]
