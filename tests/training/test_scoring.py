from collections import namedtuple

import numpy as np
import pytest

from linescan.core.geometry import Box, Span
from linescan.inference.engine import EngineOptions
from linescan.training.example import Example, Label
from linescan.training.scoring import (
    HIGHEST_THRESHOLD,
    candidates,
    choose_threshold,
    confusion,
    covered_area,
    curve,
    match,
    results_of,
    tally,
)
from tests.toy import spot_model, strip

Event = namedtuple("Event", ["box", "lines", "score", "label", "cnn_class"], defaults=[None])


def box(top, bottom, left=0, right=10):
    return Box(Span(top, bottom), Span(left, right))


def event(where, score=0.9, label="pit"):
    return Event(where, where.lines, score, label)


def picture(*boxes, kind=None, pixels=None):
    pixels = np.zeros((1000, 100, 1), np.uint8) if pixels is None else pixels
    return Example("a", "a", pixels, tuple(Label("pit", where) for where in boxes), kind)


def test_fragments_gain_nothing_and_touching_is_not_overlapping():
    events = [event(box(0, 2)), event(box(4, 6)), event(box(9, 12)), event(box(10, 20))]
    total = tally([match(picture(box(0, 10), box(50, 60)), events)])
    assert (total.found, total.defects, total.false_events) == (1, 2, 1)
    assert (total.recall, total.precision, total.f1) == (0.5, 0.5, 0.5)
    assert total.false_per_megapixel == pytest.approx(10)
    assert total.false_per_km(mm_per_line=0.5) == pytest.approx(2000)
    assert total.area_ratio == pytest.approx(150 / 200)


def test_one_huge_event_finds_everything_and_shows_in_the_area():
    total = tally([match(picture(box(0, 10), box(50, 60)), [event(box(0, 1000, 0, 100))])])
    assert (total.f1, total.area_ratio) == (1, 500)


def test_a_defective_picture_without_boxes_does_not_dilute_the_false_events():
    events = [event(box(0, 5)), event(box(20, 25))]
    total = tally([match(picture(kind="pit"), events), match(picture(), events)])
    assert (total.found, total.defects, total.false_events) == (1, 1, 2)
    assert total.false_per_megapixel == pytest.approx(20)
    assert (total.clean_share, total.defective_share) == (1, 1)


@pytest.mark.parametrize("seed", range(5))
def test_matching_area_and_curve_agree_with_plain_counting(seed):
    rng = np.random.default_rng(seed)

    def boxes(count):
        draws = rng.integers([0, 1, 0, 1], [800, 200, 80, 20], (count, 4)).tolist()
        return [box(top, top + lines, left, left + width) for top, lines, left, width in draws]

    labels, events = boxes(15), [event(where, round(rng.random(), 1)) for where in boxes(25)]
    results = [match(picture(*labels), events)]
    steps = curve(results)
    for index, threshold in enumerate(steps.edges[1:]):
        raised = [item.box for item in events if item.score >= threshold]
        found = sum(any(map(label.overlaps, raised)) for label in labels)
        false = sum(not any(map(where.overlaps, labels)) for where in raised)
        total = tally(results, threshold)
        assert (total.found, total.false_events) == (found, false)
        assert (steps.found[index], steps.false_events[index]) == (found, false)
    painted = np.zeros((1000, 100), bool)
    for lines, columns in labels:
        painted[lines.slice, columns.slice] = True
    assert covered_area(labels) == painted.sum()


def test_a_picture_takes_the_class_of_its_top_event():
    events = [event(box(0, 5), 0.6, "pit"), event(box(9, 12), 0.8, "crack")]
    results = [match(picture(kind=kind), events) for kind in ("pit", "crack", None)]
    assert confusion(results) == {("pit", "crack"): 1, ("crack", "crack"): 1, (None, "crack"): 1}
    assert confusion(results, 0.9) == {("pit", None): 1, ("crack", None): 1, (None, None): 1}


def test_the_threshold_lies_midway_in_the_best_range_that_the_budget_allows():
    found = [match(picture(box(0, 9)), [event(box(0, 9), score)]) for score in (0.5, 0.6, 0.9)]
    false = [match(picture(), [event(box(0, 9), score)]) for score in (0.3, 0.7)]
    assert choose_threshold(found + false) == pytest.approx(0.4)
    assert choose_threshold(found + false, clean_share=0) == pytest.approx(0.8)
    assert choose_threshold(found + false, false_per_megapixel=1) == pytest.approx(0.8)
    certain = [match(picture(), [event(box(0, 9), 1)])]
    assert choose_threshold(found + certain, clean_share=0) == HIGHEST_THRESHOLD


def test_candidates_include_events_that_only_reach_the_join_threshold():
    model = spot_model(threshold=0.999, join_threshold=0.5)
    example = picture(box(8, 16, 8, 16), pixels=strip(64, 32, spots=[(8, 16, 8, 16)]))
    results = candidates(model, [example], EngineOptions("cpu"))
    assert (tally(results, 0.5).found, tally(results, 0.999).found) == (1, 0)


def test_a_hole_is_judged_by_the_name_that_the_network_gave_it():
    hole = event(box(0, 10), 1, "hole")._replace(cnn_class="punching")
    assert confusion([match(picture(kind="punching"), [hole])]) == {("punching", "punching"): 1}


def test_a_hole_in_a_clean_picture_does_not_raise_the_threshold():
    holed, model = strip(200, 200), spot_model(stride=8)
    holed[80:110, 80:110] = 3
    examples = [picture(pixels=holed)]
    assert tally(results_of(model, examples)).false_events == 1
    assert tally(candidates(model, examples)).false_events == 0
