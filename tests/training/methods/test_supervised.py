"""The method as a whole. A screen alone learns these pictures, and needs no download."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from linescan.core.errors import InputError, ModelError
from linescan.core.spec import ThresholdSpec
from linescan.inference.model import load_model
from linescan.training.evaluation.figures import judged_pairs, right_count
from linescan.training.export import export
from linescan.training.methods.supervised import Recipe, method, train
from linescan.training.methods.supervised.thresholds import event_thresholds, keep_back
from linescan.training.networks import network_from
from linescan.training.scoring import results_of, tally
from tests.training.methods.pictures import CLEAN, MARKED, UNSEEN, in_folder, picture

LAYERS = ((8, 4, 4), (12, 3, 1))
# To so small a tile, a pit at the border looks like a blank's dark edge.
QUICK = Recipe(backbone="none", layers=LAYERS, steps=300, learning_rate=0.03, blanks=0)
BRIEF = changed(QUICK, steps=10, batch=4)


@pytest.fixture(scope="module")
def model():
    return train(MARKED + CLEAN, QUICK)


@pytest.fixture(scope="module")
def hesitant(model):
    """The model scores every event 1, where no threshold could part them."""
    network = network_from(model, model.spec.classes)
    for parameter in network[-1].parameters():
        parameter.data /= 4
    return export(network, model.spec)


def accuracy(model, examples):
    pairs = judged_pairs(results_of(model, examples), model.spec)
    return right_count(pairs) / pairs.total()


def test_it_finds_and_names_defects_on_unseen_pictures(model):
    results = results_of(model, UNSEEN)
    counts = tally(results)
    assert (counts.found, counts.false_events) == (20, 0)
    assert counts.area_ratio < 4
    assert all([event.label for event in x.events] == ["pit", "glint"] for x in results)
    assert model.spec.detector != ThresholdSpec()


def test_one_class_in_a_folder_and_one_in_boxes_are_both_learned():
    boxed = [picture(seed, ("pit",)) for seed in range(10)]
    model = train(boxed + in_folder("glint", range(20, 36)) + CLEAN, QUICK)
    unseen = in_folder("glint", range(50, 60)) + in_folder("pit", range(60, 70))
    assert accuracy(model, unseen + [picture(seed, ()) for seed in range(70, 80)]) >= 0.95


def test_without_clean_pictures_it_says_so_and_names_a_class_for_everything(caplog):
    model = train(in_folder("pit", range(4)) + in_folder("glint", range(4, 8)), BRIEF)
    assert "No picture is clean" in caplog.text
    assert all(result.events for result in results_of(model, CLEAN))


def test_a_clean_class_is_learned_and_raises_nothing():
    model = train(MARKED + CLEAN, changed(QUICK, clean_classes=("glint",)))
    assert model.spec.clean == ("clean", "glint")
    counts = tally(results_of(model, UNSEEN))
    assert (counts.defects, counts.found, counts.false_events) == (10, 10, 0)


def test_reviews_of_one_class_leave_the_other_and_the_thresholds_as_they_were(model):
    reviews = [replace(picture(seed, ("pit",)), reviewed=True) for seed in range(30, 40)]
    further = train(reviews, Recipe(steps=100), model)
    assert further.id != model.id
    assert changed(further.spec, name=model.spec.name) == model.spec
    assert tally(results_of(further, UNSEEN)).f1 == 1


@pytest.mark.parametrize("name", ["rail", "rail-grey", "rail-track"])
def test_training_goes_on_from_a_shipped_model(name):
    start = load_model(name)
    reviews = [
        replace(x, pixels=x.pixels.repeat(len(start.spec.channels), axis=2), reviewed=True)
        for x in MARKED[:2]
    ]
    further = train(reviews, Recipe(steps=10, verifier_steps=10, batch=4, verifier_batch=4), start)
    assert set(further.spec.classes) == {*start.spec.classes, "pit", "glint"}
    assert further.spec.verifier == start.spec.verifier


def test_the_same_seed_gives_the_same_model():
    first, again, other = (train(MARKED[:3], changed(BRIEF, seed=seed)).id for seed in (0, 0, 1))
    assert first == again != other


def test_thresholds_come_from_pictures_not_learned_from(monkeypatch):
    learned, scored, canvas_of = set(), set(), method.canvas_of

    def watched(example, *others):
        learned.add(example.source)
        return canvas_of(example, *others)

    def choose(model, kept_back, *_):
        scored.update(example.source for example in kept_back)
        return 0.75, 0.25

    monkeypatch.setattr(method, "canvas_of", watched)
    monkeypatch.setattr(method.thresholds, "event_thresholds", choose)
    spec = train(MARKED + CLEAN, BRIEF).spec
    assert (len(learned), len(scored), learned & scored) == (15, 5, set())
    assert (spec.threshold, spec.join_threshold) == (0.75, 0.25)


@pytest.mark.parametrize(("count", "kept"), [(3, 0), (40, 10), (98, 49), (400, 100)])
def test_enough_clean_pictures_are_kept_back_to_show_the_budget(model, count, kept):
    clean = [replace(CLEAN[0], source=str(number)) for number in range(count)]
    assert len(keep_back(clean, model.spec, Recipe())[1]) == kept


@pytest.mark.parametrize(("count", "flagged", "warns"), [(30, 0, True), (99, 1, False)])
def test_with_no_options_a_new_clean_picture_is_flagged_once_in_fifty(
    hesitant, caplog, count, flagged, warns
):
    """Of 99, a new picture ranks first or second with just that chance."""
    doubtful = [replace(picture(seed, ("pit",)), labels=()) for seed in range(200, 205)]
    clean = doubtful + [picture(seed, ()) for seed in range(300, 295 + count)]
    threshold, join = event_thresholds(hesitant, clean, Recipe(), None)
    model = hesitant.with_spec(threshold=threshold, join_threshold=join)
    assert tally(results_of(model, clean)).clean_with_events == flagged
    assert ("that takes 49, out of 98" in caplog.text) == warns


def test_a_budget_by_area_gives_up_recall_for_fewer_false_events(hesitant):
    half_marked = replace(UNSEEN[0], labels=UNSEEN[0].labels[:1])
    for budget, false in (None, 1), (0, 0):
        recipe = Recipe(false_per_megapixel=budget)
        threshold, join = event_thresholds(hesitant, [half_marked, *UNSEEN[1:]], recipe, None)
        model = hesitant.with_spec(threshold=threshold, join_threshold=join)
        assert tally(results_of(model, [half_marked])).false_events == false


def test_a_recall_raises_the_threshold_as_far_as_it_allows(hesitant):
    threshold, join = event_thresholds(hesitant, UNSEEN, Recipe(recall=0.72), None)
    model = hesitant.with_spec(threshold=threshold, join_threshold=join)
    assert tally(results_of(model, UNSEEN)).found == 15


def test_one_picture_trains_with_a_warning(caplog):
    train(MARKED[:1], BRIEF)
    assert "the threshold is a guess" in caplog.text


@pytest.mark.parametrize(
    ("examples", "changes", "error", "message"),
    [
        (CLEAN, {}, InputError, "--clean-only"),
        (in_folder("pit", range(2)), {}, InputError, "one class, pit"),
        (MARKED, {"clean_classes": ("pit", "glint")}, InputError, "no picture shows a defect"),
        (MARKED, {"clean_classes": ("dirt",)}, InputError, "names the class dirt"),
        (MARKED, {"emphasis": {"dent": 2}}, InputError, "names the class dent"),
        (MARKED, {"clean_class": "pit"}, InputError, "both the clean class"),
        (MARKED, {"layers": ((8, 2, 4),)}, ModelError, "would skip pixels"),
        (MARKED, {"layers": ((8, 5, 3),), "backbone": None}, ModelError, "layers step by 3"),
    ],
)
def test_mistakes_are_named(examples, changes, error, message):
    with pytest.raises(error, match=message):
        train(examples, changed(BRIEF, **changes))


def test_a_model_to_start_from_must_fit(model):
    with pytest.raises(ModelError, match="layers must be left out"):
        train(MARKED, changed(BRIEF, layers=((4, 4, 4),)), model)
    with pytest.raises(InputError, match="the picture is grey"):
        train(MARKED, Recipe(), load_model("rail"))
    with pytest.raises(ModelError, match="cannot train on from steel40"):
        train(MARKED, Recipe(), load_model("steel40"))
