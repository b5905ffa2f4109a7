"""What the networks are shown, and what they are told of it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from linescan.core.geometry import Box, Span
from linescan.inference.scorer import Scorer
from linescan.training.augment import Augmentation
from linescan.training.example import Example, Label
from linescan.training.methods.supervised import Recipe
from linescan.training.methods.supervised.canvas import DEFECT, EITHER, SOUND, UNNAMED, canvas_of
from linescan.training.methods.supervised.crops import Crops, Window
from linescan.training.methods.supervised.design import design, with_close_ups_told_apart
from linescan.training.methods.supervised.places import Places
from tests.pipeline.scenes import Scene, dark_model
from tests.toy import Run, spot_model, strip, with_verifier
from tests.training.methods.pictures import CLEAN, in_folder, picture, square

SPEC = spot_model().spec


def plain(*labels, side=96, picture_class=None):
    return Example("plain", "plain", strip(side, side), labels, picture_class)


def places_of(examples, recipe, spec=None):
    spec = spec or design(examples, recipe, None)[0]
    return Places([canvas_of(x, spec) for x in examples], spec, recipe, np.random.default_rng(0))


def test_a_canvas_holds_what_the_pipeline_shows_the_verifier_beside_a_background():
    model = with_verifier(dark_model(scale=2), screen_threshold=1e-9, margin_cells=0)
    example = Example("band", "band", Scene(512, 640, sway=20).picture())
    crops, scorer = [], Scorer(model)
    verify, scorer.verify = scorer.verify, lambda shown: crops.extend(shown) or verify(shown)
    Run(scorer).push(example.frame).finish()
    canvas = canvas_of(example, model.spec)
    patches = canvas.pixels.reshape(16, 16, 20, 16).swapaxes(1, 2).reshape(-1, 16, 16)
    assert 100 < len(crops) < 200
    assert {crop.tobytes() for crop in crops} <= {patch.tobytes() for patch in patches}
    assert canvas.states[100, [10, 160]].tolist() == [EITHER, SOUND]


def test_the_rim_of_a_loose_box_may_be_either():
    states = canvas_of(plain(Label("spot", square(30, 30, 20))), SPEC).states
    expected = [SOUND, EITHER, EITHER, DEFECT, EITHER, SOUND]
    assert states[40, [20, 28, 31, 40, 52, 60]].tolist() == expected


def test_a_mask_leaves_the_rest_of_its_box_clean():
    crack = Label("spot", square(0, 0, 60), np.eye(60, dtype=bool))
    states = canvas_of(plain(crack), SPEC).states
    assert states[[0, 30, 30, 5], [0, 30, 35, 55]].tolist() == [DEFECT, DEFECT, EITHER, SOUND]


def test_a_defect_outside_the_named_classes_may_be_any_of_them():
    truth = canvas_of(plain(Label("odd", square(30, 30, 20))), SPEC).truth
    assert truth[40, 40].tolist() == [DEFECT, UNNAMED]


@pytest.mark.parametrize(
    ("side", "outside", "clean"), [(80, (), ()), (80, ("a",), ("clean",)), (20, (), ("clean",))]
)
def test_a_close_up_is_sound_outside_its_box_only_when_the_recipe_says_so(side, outside, clean):
    examples = [plain(Label(name, square(0, 0, side)), picture_class=name) for name in "ab"]
    recipe = Recipe(clean_outside_boxes=outside)
    assert design(with_close_ups_told_apart(examples, recipe), recipe, None)[0].clean == clean


@pytest.mark.parametrize(
    ("lines", "columns", "side", "scale", "stride"),
    [(6, 6, 500, 1, 4), (20, 20, 500, 1, 8), (130, 130, 1000, 8, 8), (900, 10, 1000, 2, 8)],
)
def test_scale_and_screen_follow_the_defects(lines, columns, side, scale, stride):
    label = Label("pit", Box(Span(0, lines), Span(0, columns)))
    spec, _ = design([plain(label, side=side)], Recipe(), None)
    assert (spec.scale, spec.stride) == (scale, stride)


@pytest.mark.parametrize(("emphasis", "least", "most"), [({}, 0.2, 0.4), ({"glint": 9}, 0.7, 0.9)])
def test_a_rare_class_gets_more_than_its_share_of_crops(emphasis, least, most):
    examples = [picture(seed, ("pit",)) for seed in range(25)] + [picture(25, ("glint",))]
    drawn = places_of(examples, Recipe(emphasis=emphasis)).draw(1000)
    names = Counter(place.mark.name for place in drawn if place.mark)
    assert least < names["glint"] / names.total() < most


def test_a_place_whose_crops_go_badly_is_drawn_more_often():
    places = places_of([picture(0)], Recipe())
    pit, glint = dict.fromkeys(place for place in places.draw(50) if place.mark)
    for _ in range(10):
        pit.note_loss(5), glint.note_loss(0)
    places.balance()
    drawn = Counter(places.draw(1000))
    assert drawn[pit] > 4 * drawn[glint] > 0


def test_a_search_finds_the_screens_mistakes_and_the_defects_that_have_no_label():
    spotted = strip(96, 96, spots=[(56, 64, 16, 24)])
    wrongly_clean = replace(plain(), pixels=spotted)
    places = places_of(
        [wrongly_clean, replace(wrongly_clean, picture_class="spot")], Recipe(), SPEC
    )
    places.search(spot_model())
    drawn = [place for place in dict.fromkeys(places.draw(2000)) if place.points is not None]
    defect, worst_mistake = drawn[:2]
    assert (defect.mark.name, worst_mistake.mark) == ("spot", None)
    for place in defect, worst_mistake:
        assert (np.abs(place.points - (60, 20)) <= 4).all()


@pytest.mark.parametrize("window", [Window(44, 16, 6), Window(48, 4, 8)])
def test_the_cells_called_defect_hold_it_however_the_crop_is_changed(window):
    examples = [picture(seed, ("glint",)) for seed in range(4)] + CLEAN + in_folder("glint", [9])
    limits = Augmentation(transpose=0.5, exposure=1, contrast=1)
    spec = spot_model().with_spec(classes=("clean", "glint")).spec
    crops = Crops(window, spec, limits, np.random.default_rng(0))
    batch = crops.batch(places_of(examples, Recipe(blanks=0), spec).draw(300)[::-1])
    middle = window.tile // 2
    centres = batch.pixels[:, middle::4, middle::4, 0][:, *map(slice, batch.subject.shape[1:])]
    states = batch.truth[..., 0]
    assert (states == DEFECT).sum() > 100
    assert centres[states == DEFECT].min() > 165 > centres[states == SOUND].max()
    assert not (batch.subject & (states == SOUND)).any()


@pytest.mark.parametrize("overlay", [0, 1])
def test_an_overlay_brings_another_surfaces_stains_and_leaves_the_labels(overlay):
    streaked = strip(96, 96).copy()
    streaked[:, ::2] //= 2
    examples = [plain(Label("spot", square(40, 40, 16))), Example("b", "b", streaked)]
    places = places_of(examples, Recipe(blanks=0), SPEC)
    limits = Augmentation(zoom=1, stretch=1, noise=0, streaks=0, overlay=overlay)
    crops = Crops(Window(48, 8, 8), SPEC, limits, np.random.default_rng(0), places.sound)
    batch = crops.batch([place for place in places.draw(20) if place.mark])
    middle = batch.pixels[:, :, 20:28, 0].mean(axis=1)
    assert (np.abs(np.diff(middle)).mean() > 10) == bool(overlay)
    assert batch.subject.any(axis=(1, 2)).all()
