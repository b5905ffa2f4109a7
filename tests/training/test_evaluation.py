import base64
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from linescan.core.camera import Camera
from linescan.core.errors import BackendError, InputError
from linescan.core.geometry import Box, Span
from linescan.inference.engine import EngineOptions
from linescan.inference.model import make_model
from linescan.inference.scorer import Scorer
from linescan.training.evaluation.figures import figures_of
from linescan.training.evaluation.gallery import galleries
from linescan.training.evaluation.report import write_report
from linescan.training.evaluation.trial import run_trial
from linescan.training.example import Example, Label
from tests.toy import spot_model, strip

BRIGHT, STRAY, DARK, FAINT = (16, 24, 8, 16), (60, 68, 40, 48), (100, 104, 8, 16), (152, 160, 8, 16)


def grainy(pixels):
    """With streaks, since noise alone is what a covered lens shows."""
    streaks = np.resize(np.uint8([3, 0, 0, 3]), pixels.shape[1])[:, None]
    return pixels + streaks + np.random.default_rng(0).integers(0, 3, pixels.shape, np.uint8)


def boxed(name="a.png", kind="spot"):
    """The CNN finds BRIGHT, raises STRAY, and nearly finds FAINT. It cannot see DARK."""
    pixels = strip(200, 50, spots=[BRIGHT, STRAY])
    pixels[100:104, 8:16], pixels[152:160, 8:16] = 30, 150
    boxes = (Box(Span(*where[:2]), Span(*where[2:])) for where in (BRIGHT, DARK, FAINT))
    return Example(name, name, grainy(pixels), tuple(Label(kind, box) for box in boxes))


def whole(kind, spots=()):
    return Example("b.png", "b.png", grainy(strip(200, 50, spots=spots)), picture_class=kind)


def trial_of(examples, model=None, **camera):
    return run_trial(model or spot_model(), examples, Camera(**camera), EngineOptions("cpu"))


def figures(examples, model=None, **camera):
    return figures_of(trial_of(examples, model, **camera))


def test_each_detector_is_scored_on_its_own_events():
    result = figures([boxed(), whole(None)], mm_per_line=0.5)
    cnn, detector = result.cnn, result.threshold
    assert (cnn.found, cnn.missed, cnn.false_events, cnn.f1) == (1, 2, 1, 0.4)
    assert (detector.found, detector.false_events) == (2, 1)
    assert (cnn.false_per_megapixel, cnn.false_per_km, cnn.clean_pictures_flagged) == (50, 5000, 0)
    assert not result.warnings


def test_the_curve_passes_through_the_operating_point_and_below_it():
    points = {point.threshold: point.recall for point in figures([boxed()]).curve}
    assert (points[0.1], points[0.5]) == (0.6667, 0.3333)


def test_class_folders_give_a_confusion_matrix_in_the_models_spelling():
    examples = [whole("Spot", [BRIGHT]), whole("Spot"), whole(None), whole("dent", [BRIGHT])]
    result = figures(examples)
    assert result.confusion == {
        "spot": {"spot": 1, "(clean)": 1},
        "(clean)": {"(clean)": 1},
        "dent": {"spot": 1},
    }
    assert result.class_accuracy == 0.6667
    assert result.cnn.recall_by_class == {"Spot": 0.5, "dent": 1}


def test_what_the_data_cannot_show_is_none():
    clean, unboxed = figures([whole(None)]), figures([whole("dent", [BRIGHT])])
    assert (clean.cnn.recall, clean.cnn.f1, clean.cnn.false_per_km, clean.curve) == (
        *[None] * 3,
        [],
    )
    assert (unboxed.cnn.false_per_megapixel, unboxed.class_accuracy) == (None, None)
    assert "no event can count as false" in unboxed.warnings[0]


def test_flagging_everything_is_called_out():
    result = figures([boxed()], spot_model(threshold=0.001))
    assert result.cnn.f1 == 1
    assert "times the labelled area" in result.warnings[0]


def test_close_ups_are_said_to_show_little_of_precision():
    label = Label("spot", Box(Span(0, 100), Span(0, 50)))
    [warning] = figures([replace(boxed(), labels=(label,))]).warnings
    assert warning.startswith("labels cover 50%")


def test_a_model_with_no_clean_class_names_a_class_for_every_picture(tmp_path):
    toy = spot_model()
    model = make_model(toy.network, toy.with_spec(classes=("plain", "spot"), clean=()).spec)
    trial = trial_of([whole("plain"), whole("spot")], model)
    assert figures_of(trial).confusion == {"plain": {"plain": 1}, "spot": {"plain": 1}}
    assert [item.worst[0].caption for item in galleries(trial)] == ["spot taken for plain"]
    write_report(tmp_path / "report.html", trial, figures_of(trial), [])


def test_a_label_in_lines_that_were_not_inspected_is_missed():
    example = boxed()
    pixels = np.vstack([example.pixels, np.zeros((1000, 50, 1), np.uint8), grainy(strip(30, 50))])
    pixels[-30:] += 1  # Or they would repeat the first lines.
    hidden = Label("spot", Box(Span(700, 708), Span(8, 16)))
    result = figures([replace(example, pixels=pixels, labels=(example.labels[0], hidden))])
    assert (result.cnn.found, result.cnn.missed) == (1, 1)
    assert result.uninspected_lines == {"dark": 1000}
    assert "1000 lines were gaps (dark)" in result.warnings[-1]


def test_a_nuisance_event_neither_finds_a_defect_nor_is_false():
    cnn = figures([boxed(kind="pit")], spot_model(nuisance=("spot",))).cnn
    assert (cnn.found, cnn.false_events) == (0, 0)


def test_an_engine_failure_is_never_scored_as_no_defect(monkeypatch):
    working = Scorer.score

    def failing(scorer, *block):
        return working(scorer, *block) * (np.nan if hasattr(scorer, "probe_error") else 1)

    monkeypatch.setattr(Scorer, "score", failing)
    with pytest.raises(BackendError, match=r"a\.png"):
        figures([boxed()])


def test_a_picture_that_does_not_suit_the_model_is_named():
    with pytest.raises(InputError, match=r"a\.png: the picture is grey"):
        figures([boxed()], spot_model(("red", "blue")))


def test_the_report_stands_alone_and_keeps_text_as_text(tmp_path):
    markup = '"><script>{{ 6 * 7 }}</script>'
    trial = trial_of([boxed(markup + "\udcff", markup)], spot_model().with_spec(name=markup))
    write_report(tmp_path / "report.html", trial, figures_of(trial), [markup])
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;{{ 6 * 7 }}" in page
    links = re.findall(r'(?:href|src)="([^"]*)"', page)
    assert len(links) == 3  # Two missed defects, and a false event.
    for link in links:
        content = base64.b64decode(link.removeprefix("data:image/jpeg;base64,"))
        assert cv2.imdecode(np.frombuffer(content, np.uint8), 0).shape == (128, 50)


def test_the_gallery_shows_the_largest_miss_first():
    missed, false = galleries(trial_of([boxed()]))
    assert [mistake.box.lines for mistake in missed.worst] == [FAINT[:2], DARK[:2]]
    assert [mistake.box for mistake in false.worst] == [(STRAY[:2], STRAY[2:])]
