"""Gaps, restarts, pieces and channels that are sent apart."""

import numpy as np
import pytest

from linescan.core.errors import FrameError
from linescan.core.frame import Control
from linescan.core.progress import Progress
from linescan.inference.scorer import Scorer
from linescan.pipeline.stitch.stitcher import MAX_OPEN_STREAMS, MAX_SKEW_LINES
from tests.toy import Run, frame, spot_model, strip

BLANK = strip(100, 32)
SPOTTED = strip(100, 32, spots=[(40, 48, 8, 16)])


@pytest.fixture(scope="module")
def grey():
    return Scorer(spot_model())


@pytest.fixture(scope="module")
def red_blue():
    return Scorer(spot_model(("red", "blue")))


def test_a_step_forward_is_one_gap_and_no_defect_crosses_it(grey):
    before = strip(100, 32, spots=[(92, 100, 8, 16)])
    after = strip(100, 32, spots=[(0, 8, 8, 16)])
    run = Run(grey).push(frame(before), Control("heartbeat", "s", 150), frame(after, 203)).finish()
    assert run.gaps == [("lost", 100, 203)]
    assert run.boxes == [(92, 100, 8, 16), (203, 211, 8, 16)]


def test_a_missed_start_and_a_lost_tail_show(grey):
    run = Run(grey).push(frame(BLANK, 512, piece="coil"), Control("end", "s", 700))
    assert run.gaps == [("lost", 0, 512), ("lost", 612, 700)]
    assert {(event.piece, event.state) for event in run.events} == {("coil", "closed")}


def test_a_step_back_is_inspected_and_gets_new_ids(grey):
    run = Run(grey).push(frame(SPOTTED), frame(SPOTTED), Control("end"), frame(SPOTTED)).finish()
    assert run.boxes == [(40, 48, 8, 16)] * 3
    assert len({defect.id for defect in run.defects}) == 3
    assert run.total("lines") == {"inspected": 300}


def test_a_frame_overtaken_by_a_heartbeat_is_still_inspected(grey):
    run = Run(grey).push(frame(BLANK), Control("heartbeat", "s", 200), frame(SPOTTED, 100))
    assert run.finish().boxes == [(140, 148, 8, 16)]


def test_a_restart_within_a_piece_leaves_a_gap_of_unknown_length(grey):
    run = Run(grey).push(frame(BLANK, piece="coil"), frame(SPOTTED, stream="t")).finish()
    gap, defect = run.events
    assert (gap.piece, gap.stream, gap.length_known) == ("coil", "t", False)
    assert defect.piece == "coil"


def test_a_gap_belongs_to_the_piece_that_was_open(grey):
    frames = [frame(BLANK, piece="a"), frame(SPOTTED, 200, piece="b"), Control("end", "s", 300)]
    run = Run(grey).push(*frames, frame(SPOTTED, 300)).finish()
    assert [event.piece for event in run.events] == ["a", "b", None]


@pytest.mark.parametrize(
    "second",
    [
        frame(strip(50, 40, spots=[(0, 8, 8, 16)]), 48),
        frame(strip(50, 32, spots=[(0, 8, 8, 16)]), 48, direction=-1),
        frame(strip(50, 32, spots=[(0, 8, 8, 16)]).astype(np.uint16) << 8, 48),
    ],
    ids=["width", "direction", "type"],
)
def test_a_changed_header_ends_the_segment(grey, second):
    run = Run(grey).push(frame(strip(48, 32, spots=[(40, 48, 8, 16)])), second).finish()
    assert run.boxes == [(40, 48, 8, 16), (48, 56, 8, 16)]
    assert not run.gaps


def test_two_streams_may_take_turns(grey):
    frames = [frame(BLANK, line, stream=name) for line in (0, 100, 200) for name in "ab"]
    run = Run(grey).push(*frames, Control("end", "a", 300), Control("end", "b", 300)).finish()
    assert run.total("lines") == {"inspected": 600}


def test_a_frame_counter_shows_loss(grey):
    frames = [frame(SPOTTED, None, counter=counter) for counter in (0, 1, 3, 0)]
    run = Run(grey).push(*frames).finish()
    assert run.gaps == [("lost", 200, 300)]
    assert [box[0] for box in run.boxes] == [40, 140, 340, 40]


def test_unnumbered_frames_follow_one_another(grey):
    run = Run(grey).push(frame(BLANK, None), frame(BLANK[:0], None), frame(SPOTTED, None))
    assert run.finish().boxes == [(140, 148, 8, 16)]


def test_the_largest_line_numbers_stay_exact(grey):
    start = 2**63 - 101
    run = Run(grey).push(frame(SPOTTED, start)).finish()
    assert run.boxes == [(start + 40, start + 48, 8, 16)]
    assert run.total("lines") == {"lost": start, "inspected": 100}


def test_a_new_process_reports_what_went_by_while_none_ran(grey):
    recalled = Progress("s", restart=2, accounted=80, seen=100, piece="coil")
    run = Run(grey, lambda stream: recalled).push(frame(BLANK, 500, piece="next")).finish()
    assert run.gaps == [("lost", 80, 500)]
    assert run.events[0].piece == "coil"
    assert run.progress == Progress("s", 2, 600, 600, "next")


def test_the_mark_stays_behind_a_defect_that_is_not_yet_told(grey):
    run = Run(grey).push(frame(strip(400, 32, spots=[(200, 400, 8, 16)])))
    run.inspector.flush()
    assert (run.progress.accounted, run.progress.seen) == (200, 384)


def test_end_waits_for_the_other_channel(red_blue):
    run = Run(red_blue).push(frame(SPOTTED, channels=("red",)), Control("end", "s", 100))
    run.inspector.flush()
    assert not run.events
    run.push(frame(BLANK, channels=("blue",)))
    assert run.boxes == [(40, 48, 8, 16)]


def test_a_channel_that_never_comes_is_given_up_and_counted_once(red_blue):
    run = Run(red_blue).push(frame(BLANK, channels=("red",)), Control("end", "s", 100))
    run.inspector.flush(quiet=True)
    assert run.gaps == [("unpaired", 0, 100)]
    run.push(frame(BLANK, channels=("blue",)), Control("end", "s", 100)).finish()
    assert run.total("lines") == {"unpaired": 100}


def test_past_the_skew_limit_the_oldest_lines_are_unpaired_and_the_rest_pair(red_blue):
    block, count = strip(1024, 16), MAX_SKEW_LINES // 1024 + 4
    run = Run(red_blue).push(*(frame(block, 1024 * n, ("red",)) for n in range(count)))
    assert run.total("lines") == {"unpaired": 3 * 1024}
    run.push(*(frame(block, 1024 * n, ("blue",)) for n in range(count))).finish()
    assert run.gaps == [("unpaired", 0, 3 * 1024)]
    assert run.total("lines")["inspected"] == MAX_SKEW_LINES + 1024


def test_waiting_streams_are_bounded(red_blue):
    frames = (frame(BLANK[:1], 0, ("red",), str(n)) for n in range(MAX_OPEN_STREAMS + 10))
    assert Run(red_blue).push(*frames).total("lines") == {"unpaired": 10}


def test_channels_of_different_widths_do_not_pair(red_blue):
    frames = frame(BLANK, channels=("red",)), frame(strip(100, 30), channels=("blue",))
    assert Run(red_blue).push(*frames).finish().gaps == [("unpaired", 0, 100)]


@pytest.mark.parametrize("order", [("red", "green", "blue"), ("blue", "green", "red")])
def test_colour_frames_are_read_by_channel_name(red_blue, order):
    pixels = np.dstack([SPOTTED if name == "red" else BLANK for name in order])
    green_alone = frame(SPOTTED, 7, ("green",))
    run = Run(red_blue).push(frame(pixels, channels=order), green_alone).finish()
    assert (run.boxes, run.gaps) == ([(40, 48, 8, 16)], [])


def test_a_grey_frame_is_refused_by_a_red_blue_model_and_changes_nothing(red_blue):
    run = Run(red_blue).push(frame(strip(100, 32, 2)))
    with pytest.raises(FrameError, match="grey, and the model needs red and blue"):
        run.push(frame(BLANK, 5000, stream="other"))
    assert run.push(frame(strip(100, 32, 2), 100)).finish().total("lines") == {"inspected": 200}


def test_a_red_and_blue_model_refuses_grey_in_three_channels():
    run = Run(Scorer(spot_model(("red", "blue"))))
    run.push(frame(np.zeros((64, 64, 3), np.uint8)))
    with pytest.raises(FrameError, match="the picture is grey"):
        run.push(frame(strip(64, 64, spots=[(8, 16, 8, 16)]).repeat(3, axis=2), 64))
