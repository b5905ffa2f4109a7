"""Follow the surface, score only there, and hide nothing at its edge."""

import tracemalloc

import cv2
import numpy as np
import pytest

from linescan.acquire.simulator import simulate_rail
from linescan.core.camera import Camera
from linescan.core.frame import Control
from linescan.core.geometry import Span
from linescan.inference.scorer import Scorer
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.surface.finder import SurfaceFinder
from linescan.pipeline.surface_log import EVENT_LINES
from tests.pipeline.scenes import BACKGROUND, STEEL, Scene, dark_model, noisy, surfaces
from tests.toy import Run, cut, frame


@pytest.fixture(scope="module")
def scorer():
    return Scorer(dark_model())


def inspect(scorer, pixels, **camera):
    return Run(scorer, **camera).push(frame(pixels)).finish()


def survey_of(pixels):
    planes = np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1))
    finder = SurfaceFinder(planes.shape[2], 0, finds_edges=True)
    finder.advance(planes, 0, final=True)
    return finder.status(Span(0, len(pixels)))


def is_all_inspected(pixels):
    return not any(part.any() for part in survey_of(pixels))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("sway", "period"), [(0, 1), (60, 1500), (200, 3000), (30, 600)])
def test_the_edges_are_followed_closely_and_raise_nothing(scorer, sway, period, seed):
    scene = Scene(width=640 + seed, sway=sway, period=period, seed=seed)
    pixels = scene.picture()
    run = inspect(scorer, pixels, decide="either")
    assert (run.boxes, run.gaps) == ([], [])
    left, right = survey_of(pixels).backgrounds.T
    lost = np.concatenate([left - scene.left, scene.right - (pixels.shape[1] - right)])
    assert lost.min() >= 0
    assert lost.max() <= 6


@pytest.mark.parametrize("seed", range(4))
def test_stones_on_the_background_are_not_surface(seed):
    scene = Scene(stones=600, seed=seed)
    left, right = survey_of(scene.picture()).backgrounds.T
    beyond = np.concatenate([scene.left - left, 640 - right - scene.right])
    assert (beyond > 2).mean() < 0.05
    assert (beyond < -6).mean() < 0.03


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("length", "depth"), [(4, 30), (12, 12), (80, 16), (60, 120), (300, 60)])
@pytest.mark.parametrize("top", [0, 1003])
def test_a_dark_defect_at_the_edge_is_not_taken_for_background(scorer, top, length, depth, side):
    scene = Scene(sway=20, period=4000)
    scene.notch(range(top, top + length), depth, side)
    (defect,) = inspect(scorer, scene.picture()).defects
    edge = scene.left[top] + depth // 2 if side == "left" else scene.right[top] - depth // 2
    assert defect.columns.start < edge < defect.columns.stop
    assert defect.lines.stop == pytest.approx(top + length, abs=4)
    assert top == 0 or defect.lines.start == pytest.approx(top, abs=4)


@pytest.mark.parametrize(("top", "length"), [(1000, 300), (1000, 520), (1000, 800), (-20, 520)])
def test_a_crescent_cut_out_of_the_edge_is_seen(scorer, top, length):
    scene = Scene(band=400, sway=0)
    for line in range(max(top, 0), top + length):
        scene.notch([line], round(130 * (1 - (2 * (line - top) / length - 1) ** 2)), "left")
    defects = inspect(scorer, scene.picture()).defects
    assert sum(defect.lines.length for defect in defects) > length / 5


def test_an_event_stops_at_the_edge_though_its_cell_does_not():
    scene = Scene(sway=0)
    scene.levels[1000:1100, 220:300] = BACKGROUND
    run = inspect(Scorer(dark_model(stride=20, scale=5)), scene.picture())
    assert run.boxes == [pytest.approx((1000, 1100, 220, 300), abs=4)]


def test_both_rails_of_a_switch_are_inspected(scorer):
    scene = Scene(width=1024, sway=0)
    scene.levels[:, 800:950] = STEEL
    (surface,) = surfaces(inspect(scorer, scene.picture()))
    assert surface.columns == pytest.approx((412, 950), abs=5)


def test_surface_all_scores_the_background_too(scorer):
    run = inspect(scorer, Scene(sway=0).picture(), surface="all")
    assert (run.boxes, surfaces(run)) == ([(0, 3000, 0, 220), (0, 3000, 420, 640)], [])


def test_only_the_surface_is_given_to_the_network(scorer, monkeypatch):
    widths = []

    def measure(block, first_row, score=scorer.score):
        widths.append(block.shape[2])
        return score(block, first_row)

    monkeypatch.setattr(scorer, "score", measure)
    inspect(scorer, Scene(width=2048, sway=10).picture())
    assert 200 < max(widths) < 240


def test_the_columns_inspected_are_recorded_at_a_bounded_rate(scorer):
    scene = Scene(lines=2 * EVENT_LINES + 100)
    events = surfaces(inspect(scorer, scene.picture(), mm_per_column=0.5))
    assert [event.lines for event in events] == [(0, 4096), (4096, 8192), (8192, 8292)]
    assert [len(event.inspected) for event in events] == [16, 16, 1]
    for lines, columns in (box for event in events for box in event.inspected):
        truth = scene.left[lines.slice].max(), scene.right[lines.slice].min()
        assert columns == pytest.approx(truth, abs=6)
    assert events[0].across_mm == pytest.approx((80, 240), abs=3)


@pytest.mark.parametrize("stones", [0, 600])
def test_a_surface_that_leaves_is_a_gap_and_its_ends_are_no_defects(scorer, stones):
    scene = Scene(stones=stones)
    scene.levels[1005:2003] = scene.background[1005:2003]
    run = inspect(scorer, scene.picture())
    ((reason, *lines),) = run.gaps
    assert reason == "no_surface"
    assert all(defect.columns.length < 30 for defect in run.defects) if stones else not run.defects
    assert 1005 - 32 <= lines[0] <= 1005 and 2003 <= lines[1] <= 2003 + 80


def test_the_background_is_remembered_between_pieces_and_not_between_streams(scorer):
    scene = Scene(lines=1000)
    background = noisy(scene.background, scene.rng)
    run = Run(scorer).push(
        frame(scene.picture(), piece="a"), Control("end"), frame(background, 1000)
    )
    assert run.finish().total("lines") == {"inspected": 1000, "idle": 1000}
    assert run.push(frame(background, stream="dim")).finish().total("lines")["inspected"] == 2000


def test_a_joint_is_an_event_and_no_gap(scorer):
    scene = Scene(sway=0)
    scene.levels[1000:1048] = 2
    run = inspect(scorer, scene.picture())
    assert (run.boxes, run.gaps) == ([pytest.approx((1000, 1048, 220, 420), abs=4)], [])


def test_damage_on_steel_that_fills_the_picture_takes_nothing_from_it():
    rng = np.random.default_rng(0)
    for steel, damage, place in [
        (STEEL, 3, np.s_[500:850, :200]),
        (STEEL, 3, np.s_[:150, -200:]),
        (STEEL, 3, np.s_[:, 200:400]),
        (50, 240, np.s_[500:850, 200:400]),
        (50, 240, np.s_[:, 300:330]),
    ]:
        levels = np.full((1500, 640), steel, np.float32)
        levels[place] = damage
        assert is_all_inspected(noisy(levels, rng)), place


@pytest.mark.parametrize("width", [256, 640, 2048])
@pytest.mark.parametrize("level", [40, 220])
def test_uneven_light_is_not_an_edge(width, level):
    across = np.linspace(-1, 1, width)
    for light in (1 - 0.75 * across**2, 0.6 + 0.4 * across, np.exp(-1.5 * across**2)):
        assert is_all_inspected(noisy(np.tile(level * light, (300, 1)), np.random.default_rng(0)))


def test_simulated_rail_is_all_inspected():
    assert all(is_all_inspected(simulate_rail(seed, lines=256).pixels) for seed in range(40))


def test_real_pictures_of_steel_alone_are_all_inspected(data):
    paths = [*data.glob("rsdds/*/images/*"), *sorted(data.glob("neu/images/*"))[::5]]
    for path in [*paths, *sorted(data.glob("severstal/*/*.jpg"))[::3]]:
        pixels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        rims = pixels[:8], pixels[-8:], pixels[:, :8], pixels[:, -8:]
        if path in paths or min(rim.mean() for rim in rims) > 20:
            assert is_all_inspected(pixels), path


def test_a_pause_holds_back_little_of_steel_that_fills_the_picture(scorer):
    levels = np.full((192, 640), STEEL, np.float32)
    levels[40:48, 80:88] = BACKGROUND
    run = Run(scorer).push(frame(noisy(levels, np.random.default_rng(0))))
    run.inspector.flush()
    assert run.boxes == [(40, 48, 80, 88)]


def test_a_clip_that_starts_on_the_grid_finds_the_same_defect():
    scene, scorer = Scene(stones=100), Scorer(dark_model(scale=3))
    scene.notch(range(2200, 2260), 40, "left")
    pixels = scene.picture()
    live = Run(scorer).push(frame(pixels[:993], 7))
    start = live.inspector.push(frame(pixels[993:], 1000)).resume.accounted
    clip = Run(scorer).push(frame(pixels[start - 7 :], start))
    found = [
        [each for each in run.finish().defects if each.lines[0] > 2100] for run in (live, clip)
    ]
    assert start == 7 + 21 * 48
    assert found[0] == found[1] != []


def test_memory_stays_level(scorer):
    scene = Scene(width=320, band=100)
    scene.levels[1000:1400] = 0
    frames, sizes = cut(scene.picture(), lambda: 500), []
    inspector = Pipeline([LoadedRecipe(scorer, Camera())], lambda report: None)
    tracemalloc.start()
    for _ in range(4):
        for each in frames * 5:
            inspector.push(frame(each.pixels, None))
        inspector.flush()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[0] + 100_000
