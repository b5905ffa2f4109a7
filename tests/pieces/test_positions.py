"""Positions follow the encoder, wherever there is one."""

from itertools import accumulate

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linescan.core.frame import Control
from linescan.core.geometry import Span
from linescan.pieces.positions import TOLERANCE_MM, Odometer, position_mm
from linescan.pieces.tracker import MAX_STRETCHES
from tests.pieces.line import END, Line, notice, spots
from tests.toy import frame, strip


def at(line, start, stop, lines=100, **keys):
    return frame(strip(lines, 32, **keys), line, position_mm=(start, stop))


def test_an_offset_moves_defects_and_gaps_along():
    line = Line(mm_per_line=0.5, along_offset_mm=1000)
    line.push(frame(strip(100, 32, spots=[(40, 48, 8, 16)]), 100), END)
    places = [event.along_mm for event in line.of("gap") + line.of("defect")]
    assert (places, line.of("defect")[0].from_head_m) == ([(1000, 1050), (1070, 1074)], 0.07)


@pytest.mark.parametrize("between", ["nothing", "a heartbeat", "a crash"])
def test_a_loss_after_a_stop_lies_where_the_encoder_says(between):
    line = Line().push(notice(piece="a"), at(0, 0, 100), at(100, 100, 100, 5000)).flush()
    if between == "a heartbeat":
        line.push(Control("heartbeat", "s", 5200)).flush()
    if between == "a crash":
        line.start().push(Control("heartbeat", "s", 5200))
    line.push(at(5200, 130, 230), END)
    assert line.of("gap")[-1].along_mm[1] == 130
    assert line.of("gap")[-1].along_mm[0] == (
        pytest.approx(50, abs=50) if "crash" in between else 100
    )
    assert line.of("piece")[0].length_m == 0.23


def test_a_lost_tail_goes_on_at_the_last_speed():
    line = Line().push(at(0, 1000, 950), Control("end", "s", 200))
    assert (line.of("gap")[0].along_mm, line.of("piece")[0].length_m) == ((900, 950), 0.1)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_late_notice_shares_out_length_by_the_encoder(restarts):
    line = Line().push(notice(piece="a"), at(0, 0, 10), at(100, 10, 10, 900))
    line.push(at(1000, 10, 110, spots=spots(60, left=8)), END)
    line = line.stop().start() if restarts else line
    head, tail = line.push(notice(piece="b", line=1050, stream="s")).of("piece")
    assert (head.length_m, tail.length_m, line.of("defect")[0].from_head_m) == (0.06, 0.05, 0.01)
    assert (head.line_counts, tail.line_counts) == (
        {"idle": 900, "inspected": 150},
        {"inspected": 50},
    )


def test_an_encoder_that_counts_down_is_carried_on_across_a_restart():
    line = Line().push(notice(piece="a"), at(0, 0, -100))
    line.push(frame(strip(100, 32), stream="t", position_mm=(0, -100)), END)
    assert line.of("piece")[0].length_m == 0.2


@pytest.mark.parametrize("cause", ["stops", "restarts"])
def test_an_open_piece_does_not_grow_with_its(cause):
    line, sizes = Line().push(notice(piece="a")), []
    for turn in range(4 * MAX_STRETCHES):
        if cause == "stops":
            line.push(at(32 * turn, turn, turn + 1, 16), at(32 * turn + 16, turn + 1, turn + 1, 16))
        else:
            line.push(frame(strip(16, 32), stream=f"{turn:03}"))
        sizes.append(len(msgspec.json.encode(line.store.saved_piece("camera"))))
    assert max(sizes) < max(sizes[:MAX_STRETCHES]) + 64
    pieces = {(piece.piece, piece.verdict) for piece in line.push(END).of("piece")}
    assert pieces == {("a", "pass" if cause == "stops" else "unknown")}


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(1, 300), st.sampled_from([-1, 0, 0.5, 0.501, 0.503])), min_size=1
    )
)
def test_legs_keep_every_frames_position(frames):
    lines = [*accumulate((height for height, _ in frames), initial=0)]
    places = [*accumulate((height * pitch for height, pitch in frames), initial=0)]
    odometer, legs = Odometer(), {}
    for index in range(len(frames)):
        leg = odometer.add(Span(*lines[index : index + 2]), tuple(places[index : index + 2]))
        legs[leg.lines.start] = leg
    found = [position_mm([*legs.values()], line) for line in lines]
    assert found == pytest.approx(places, abs=TOLERANCE_MM + 0.001)
    changes = sum(one[1] != other[1] for one, other in zip(frames, frames[1:]))  # noqa: B905, RUF007
    assert len(legs) <= 2 * changes + 1
