"""What is known to be lost, though no line number shows it, leaves its piece in doubt."""

import pytest

from linescan.core.frame import Control
from tests.pieces.line import END, Line, notice
from tests.toy import frame, strip

PLAIN = strip(100, 32)
SECOND = 10**9


def after(*messages):
    """`None` stands for a message that was rejected."""
    line = Line()
    for message in messages:
        line.push(message) if message else line.pipelines["camera"].add_rejected()
    return [(piece.verdict, *piece.doubts) for piece in line.of("piece")]


def unnumbered(**keys):
    return frame(PLAIN, None, **keys)


PASS, REJECTED, NO_FRAMES = ("pass",), ("unknown", "rejected"), ("unknown", "no_frames")


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([unnumbered(), None, unnumbered(), END], [REJECTED]),
        ([None, unnumbered(), END, unnumbered(), END], [REJECTED, PASS]),
        ([frame(PLAIN), None, END, frame(PLAIN, 100), END], [REJECTED, PASS]),
        ([unnumbered(), END, None, unnumbered(), END], [PASS, REJECTED]),
        ([unnumbered(piece="a"), None, unnumbered(piece="b"), END], [REJECTED, REJECTED]),
        ([unnumbered(), None, notice(piece="b"), unnumbered(), END], [REJECTED, REJECTED]),
        ([unnumbered(), notice(piece="b"), None, unnumbered(), END], [PASS, REJECTED]),
        ([frame(PLAIN), None, frame(PLAIN, 100), END], [PASS]),
        ([unnumbered(counter=0), None, unnumbered(counter=1), END], [PASS]),
        ([frame(PLAIN), None, Control("end", "s", 100)], [PASS]),
    ],
)
def test_a_rejected_frame_is_a_loss_unless_numbers_prove_otherwise(messages, expected):
    assert after(*messages) == expected


@pytest.mark.parametrize(("line", "expected"), [(50, [PASS, REJECTED]), (250, [REJECTED, PASS])])
def test_a_late_boundary_leaves_the_doubt_with_its_lines(line, expected):
    frames = unnumbered(), None, unnumbered(), unnumbered()
    assert after(*frames, notice(piece="b", line=line), END) == expected


def timeline(seconds, frames_at, moving=True):
    for second in range(seconds):
        if second in frames_at:
            yield frame(PLAIN, 100 * frames_at.index(second), time_ns=second * SECOND)
        yield Control("heartbeat", moving=moving, time_ns=(second + 3600) * SECOND)
    yield END


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (timeline(13, [0]), NO_FRAMES),
        (timeline(20, [0, 1, 2, 15, 16]), NO_FRAMES),
        (timeline(16, [13, 14, 15]), NO_FRAMES),
        (timeline(20, [0, 1, 2, 11, 12]), PASS),
        (timeline(30, [0, 1, 25], moving=False), PASS),
        (timeline(70, [0, 15, 30, 65]), PASS),
        (timeline(90, [0, 15, 30, 85]), NO_FRAMES),
    ],
    ids=["at the end", "within", "at the head", "short", "at rest", "slow", "slow and late"],
)
def test_moving_with_no_frames_is_a_loss(messages, expected):
    assert after(*messages) == [expected]


OLD, NEW = frame(PLAIN), frame(PLAIN, stream="t")
CUT_SHORT, LOST_BEFORE = ("unknown", "cut_short"), ("unknown", "lost_before")
STOPPED = Control("end", "s", 100, complete=False)
ALIVE = Control("heartbeat", "t", 0)


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([OLD, NEW], [CUT_SHORT, LOST_BEFORE]),
        ([OLD, END, NEW], [PASS, PASS]),
        ([OLD, STOPPED, NEW], [CUT_SHORT, LOST_BEFORE]),
        ([notice(piece="a"), OLD, STOPPED, NEW], [("unknown",)]),
        ([notice(piece="a"), OLD, notice(piece="b"), NEW], [CUT_SHORT, LOST_BEFORE]),
        (
            [notice(piece="a"), OLD, notice(piece="b", stream="t", line=0), NEW],
            [CUT_SHORT, LOST_BEFORE],
        ),
        ([notice(piece="a"), OLD, NEW, notice(piece="b", line=0)], [CUT_SHORT, LOST_BEFORE]),
        ([OLD, STOPPED, ALIVE, notice(piece="b"), NEW], [CUT_SHORT, PASS]),
        ([notice(piece="a"), OLD, notice(piece=None), notice(piece="b"), NEW], [PASS, PASS]),
    ],
)
def test_a_sender_that_comes_back_may_be_in_the_middle_of_a_piece(messages, expected):
    assert after(*messages, END) == expected


def test_a_sender_that_comes_back_to_a_new_daemon_may_be_too():
    line = Line().push(frame(PLAIN, piece="a")).stop().start()
    assert line.push(frame(PLAIN, stream="t", piece="b"), END).verdicts == ["unknown"] * 2


def test_idle_lines_that_a_crash_puts_in_a_gap_count_once():
    moving, still = frame(PLAIN, position_mm=(0, 100)), strip(256, 32)
    line = Line().push(moving, frame(still, 100, position_mm=(100, 100))).start()
    [piece] = line.push(frame(PLAIN, 356, position_mm=(100, 200)), END).of("piece")
    assert (sum(piece.line_counts.values()), piece.line_counts["inspected"]) == (456, 100)
