import pytest
from msgspec.structs import replace

from linescan.core.camera_state import CameraState
from linescan.core.events import Periodic, Piece, Storm
from linescan.core.geometry import Span
from linescan.core.piece import Setup, Stretch
from linescan.plant.alarm import MAX_CAUSES, Alarm
from tests.made_events import _COMMON, defect, gap

SETUP = Setup(models=(), threshold=0.5, decide="cnn", rules=())
STORM = Storm(**_COMMON, id="s", counts={})
MARK = Periodic(**_COMMON, id="m", columns=Span(0, 4), label="pit", repeats=4, period_lines=99)


def piece(verdict, **changes):
    empty = {"reasons": (), "line_counts": {}, "counts": {}, "stretches": (), "coverage": 1}
    return Piece(**_COMMON | empty | {"id": "p", "verdict": verdict, "setup": SETUP} | changes)


@pytest.fixture
def alarm():
    return Alarm(hold_seconds=10)


def kinds(alarm, now):
    return [cause.kind for cause in alarm.causes({}, now)]


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (piece("hold"), ["hold"]),
        (piece("unknown"), ["unknown"]),
        (MARK, ["periodic"]),
        (STORM, ["storm"]),
        (piece("pass"), []),
        (replace(STORM, nuisance=True), []),
        (defect(), []),
        (gap(), []),
        (piece("hold", revision=1), []),  # An old one, judged again.
        (replace(STORM, revision=3), []),  # An old one, renamed.
    ],
)
def test_what_raises_the_alarm(alarm, event, expected):
    alarm.add_event(event, 0)
    assert (kinds(alarm, 9), kinds(alarm, 11)) == (expected, [])


def test_what_is_open_holds_the_alarm_until_it_is_over(alarm):
    alarm.add_event(replace(STORM, state="open"), 0)
    assert kinds(alarm, 100) == ["storm"]
    alarm.add_event(replace(STORM, revision=1), 100)
    assert (kinds(alarm, 109), kinds(alarm, 111)) == (["storm"], [])


def test_the_last_piece_is_followed_through_its_revisions(alarm):
    alarm.add_event(piece("pass"), 0)
    alarm.add_event(piece("hold", revision=1), 1)
    assert kinds(alarm, 2) == ["hold"]
    alarm.add_event(piece("pass", revision=2), 2)
    assert kinds(alarm, 3) == []


@pytest.mark.parametrize("verdict", ["hold", "unknown"])
def test_a_piece_that_goes_on_after_a_restart_raises_it_when_it_ends(alarm, verdict):
    first, whole = ((Stretch(stream="s", lines=Span(0, stop)),) for stop in (10, 20))
    alarm.remember(piece(verdict, stretches=first, doubts=("cut_short",)))
    alarm.add_event(piece(verdict, stretches=whole, revision=1), 0)
    assert kinds(alarm, 1) == [verdict]
    alarm.add_event(piece(verdict, stretches=whole, revision=2, piece="renamed"), 20)
    assert kinds(alarm, 21) == []


def test_a_piece_waits_a_little_for_its_other_cameras(alarm):
    alarm.add_event(piece("unknown", setup=replace(SETUP, partners=("right",))), 0)
    assert (kinds(alarm, 1), kinds(alarm, 6)) == ([], ["unknown"])


def test_a_store_that_recovers_raises_nothing_again(alarm):
    alarm.add_event(replace(STORM, stored=False), 0)
    alarm.add_event(STORM, 100)
    assert kinds(alarm, 100) == []


def test_causes_are_bounded_and_the_lasting_ones_stay(alarm):
    alarm.add_event(replace(STORM, state="open"), 0)
    for number in range(2 * MAX_CAUSES):
        alarm.add_event(piece("hold", id=str(number), piece=str(number)), 0)
    assert (len(kinds(alarm, 1)), kinds(alarm, 11)) == (MAX_CAUSES, ["storm"])


@pytest.mark.parametrize(
    ("reason", "during", "after"),
    [("dark", ["blind"], ["blind"]), ("silent", ["blind"], []), ("at_rest", [], []), ("", [], [])],
)
def test_a_blind_camera_raises_it_and_missed_lines_outlast_that(alarm, reason, during, after):
    assert [cause.kind for cause in alarm.causes({"left": CameraState(reason)}, 0)] == during
    assert (kinds(alarm, 9), kinds(alarm, 11)) == (after, [])
