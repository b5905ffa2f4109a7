import numpy as np
import pytest
from msgspec.structs import replace

from linescan.core.rolls import Roll, likely_roll, periods_mm
from linescan.pieces.periodic.finder import PeriodicMarks
from tools.measure_periodic import alarms, defect_at, repeats, strays

ROLLS = Roll("F5", 700, 0.3), Roll("F6", 680, 0.25), Roll("F7", 650, 0.2)
F6 = 2670.4


def marks(turns, period=F6, start=5000, across=300):
    places = [start + period * turn for turn in turns]
    return [defect_at(at, across, "patches", 16, f"mark {at} {across}") for at in places]


def told(defects):
    return [event for _, event in alarms(defects, ROLLS)]


def test_a_period_is_a_circumference_stretched_by_later_stands():
    assert periods_mm(ROLLS) == pytest.approx([3665.2, F6, 2042.0], abs=0.1)
    assert likely_roll(ROLLS, 1.03 * F6).name == "F6"
    assert likely_roll(ROLLS, 3150) is None


def test_the_fifth_repeat_names_the_roll_and_revisions_are_rare():
    events = list(alarms(marks([0, 2, 3, 6, 8, *range(10, 105)]), ROLLS))
    assert [(seen, event.revision, event.repeats) for seen, event in events] == [
        (seen, revision, seen) for revision, seen in enumerate((5, 10, 20, 40, 80, 100))
    ]
    assert [event.state for _, event in events] == ["open"] * 5 + ["closed"]
    assert len({(event.id, event.roll, event.label) for _, event in events}) == 1
    first = events[0][1]
    assert (first.roll, first.period_mm) == ("F6", pytest.approx(F6, rel=0.002))
    assert first.period_lines == pytest.approx(2 * F6, rel=0.002)


@pytest.mark.parametrize("cell", [16, 100])
def test_marks_are_found_among_strays_despite_misses_and_wander(cell):
    rng, in_time = np.random.default_rng(cell), 0
    for _ in range(30):
        seen, event = next(alarms(strays(rng, 30, 150, cell) + repeats(rng, F6, 50e3, 30, cell)))
        in_time += seen <= 5 and event.period_mm == pytest.approx(F6, rel=0.01)
    assert in_time >= 28


@pytest.mark.parametrize(("count", "clustered"), [(100, False), (300, True), (2000, False)])
def test_random_defects_raise_nothing(count, clustered):
    rng = np.random.default_rng(count)
    assert not any(told(strays(rng, count, 500, cell, clustered)) for cell in (8, 32, 100))


def test_a_broken_scratch_is_not_a_roll_mark():
    assert not told(marks(range(100), period=24))


@pytest.mark.parametrize("multiple", [2, 3])
def test_a_multiple_is_put_right_under_the_same_id(multiple):
    events = told(marks([*range(0, 5 * multiple, multiple), *range(5 * multiple, 40)]))
    assert events[0].period_mm == pytest.approx(multiple * F6, rel=0.01)
    assert events[-1].roll == "F6" and len({event.id for event in events}) == 1


def test_two_rolls_in_one_lane_and_fragments_are_told_apart():
    fragments = marks(range(20), across=315)
    events = told(marks(range(20)) + fragments + marks(range(30), period=2042, start=5500))
    closed = [event for event in events if event.state == "closed"]
    assert sorted(event.roll for event in closed) == ["F6", "F7"]


def test_a_mark_that_stops_is_closed_before_the_piece_ends():
    search = PeriodicMarks()
    events = [event for defect in marks([*range(6), 40.5]) for event in search.push(defect).news]
    assert [(event.state, event.repeats) for event in events] == [("open", 5), ("closed", 6)]
    assert search.finish() == []


def test_with_no_scale_the_period_is_in_lines():
    event = told([replace(mark, along_mm=None, across_mm=None) for mark in marks(range(5))])[0]
    assert (event.period_mm, event.roll) == (None, None)
    assert event.period_lines == pytest.approx(2 * F6, rel=0.01)


def test_the_encoder_may_count_down():
    defects = [replace(m, along_mm=(-m.along_mm[1], -m.along_mm[0])) for m in marks(range(9))]
    assert (told(defects)[-1].roll, told(defects)[-1].repeats) == ("F6", 9)


@pytest.mark.parametrize("change", [{"nuisance": True}, {"state": "open"}, {"restart": 1}])
def test_a_repeat_that_does_not_count_is_left_out(change):
    *four, fifth = marks(range(5))
    assert not told([*four, replace(fifth, **change)])
