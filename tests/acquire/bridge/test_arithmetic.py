"""Block ids, the clock, the encoder and buffer sizes."""

import numpy as np
import pytest

from linescan.acquire.bridge.blocks import Blocks
from linescan.acquire.bridge.clock import CameraClock
from linescan.acquire.bridge.encoder import Reading, TickCounter
from linescan.acquire.bridge.grab import Grab, fresh_lines
from linescan.acquire.wire.framing import Framing
from linescan.acquire.wire.messages import Dialect, decode
from linescan.core.errors import FrameError

MS = 1_000_000


@pytest.mark.parametrize(
    ("ids", "missed"),
    [
        ([0, 1, 3], [0, 0, 1]),
        ([500, 501], [0, 0]),
        ([65534, 65535, 1, 2], [0, 0, 0, 0]),
        ([65535, 0, 1], [0, 0, 0]),
        ([65533, 3], [0, 4]),
        ([65535, 65536, 65538], [0, 0, 1]),
        ([2**32 - 1, 0], [0, 0]),
        ([2**40, 2**40 + 70_001], [0, 70_000]),
        ([500, 1, 2], [0, None, 0]),
        ([70_000, 1], [0, None]),
        ([7, 2**63], [0, None]),
        ([0, 0, 0], [0, 0, 0]),
        ([1, None, 4], [0, 0, 1]),
    ],
)
def test_block_ids(ids, missed):
    assert list(map(Blocks().missed_before, ids)) == missed


@pytest.mark.parametrize(("following", "missed"), [(2, 0), (3, 0), (5, 2)])
def test_an_incomplete_buffer_is_not_counted_twice(following, missed):
    blocks = Blocks()
    blocks.missed_before(1)
    blocks.count_incomplete()
    assert blocks.missed_before(following) == missed


@pytest.mark.parametrize("drift", [-1e-4, 0, 1e-4])
def test_times_shed_the_delays_of_delivery_and_follow_the_host(drift):
    clock, rng, errors = CameraClock(), np.random.default_rng(0), []
    for taken in range(0, 600_000 * MS, 100 * MS):
        arrival = taken + round(rng.exponential(20 * MS))
        errors.append(arrival - clock.age_ns(round(7e15 + taken * (1 + drift)), arrival) - taken)
    assert 0 <= min(errors) <= max(errors[500:]) < 5 * MS


def test_a_clock_that_is_reset_or_missing_gives_the_arrival():
    clock = CameraClock()
    readings = [(900 * MS, 0), (5 * MS, 50 * MS), (None, 60 * MS), (15 * MS, 90 * MS)]
    assert [round(clock.age_ns(*reading) / MS) for reading in readings] == [0, 0, 0, 30]


def positions(odometer, counts, lines=None):
    found = []
    for line, count in zip(lines or range(0, 100 * len(counts), 100), counts, strict=True):
        odometer.read(Reading(line, count, 100))
        found.append(odometer.mm * odometer.direction)
    return found


@pytest.mark.parametrize("bits", [15, 16, 32, 64])
@pytest.mark.parametrize("signed", [False, True])
def test_counters_wrap_both_ways(bits, signed):
    lowest = -(2 ** (bits - 1)) * signed
    counts = [lowest + ticks % 2**bits for ticks in (-500, -100, 300, -100)]
    assert positions(TickCounter(0.5, bits), counts) == [0, 200, 400, -200]


def test_an_encoder_wired_backwards():
    assert positions(TickCounter(-0.5, 32), [0, -400, -200]) == [0, 200, -100]


def test_the_counter_may_go_round_while_frames_are_lost():
    counts = [0, 400, (400 * 200 + 30) % 2**15]
    assert positions(TickCounter(1, 15), counts, [0, 100, 20_000]) == [0, 400, 80_030]


def test_a_flickering_encoder_stands_still():
    assert positions(TickCounter(1, 32), [0, 9, 8, 9, 8, 7, 8]) == [0, 9, 9, 9, 9, -7, -7]


def test_positions_go_on_after_the_counter_is_reset():
    odometer = TickCounter(1, 32)
    positions(odometer, [5000, 5400])
    odometer.restart()
    assert positions(odometer, [0, 400]) == [800, 1200]


def received(grab):
    pixels, keys = fresh_lines(grab)
    return decode(Framing().frame(pixels, **keys), Dialect()).pixels


PICTURE = np.random.default_rng(0).integers(0, 256, (80, 32), np.uint8)


def test_a_stated_stride_is_honoured():
    grab = Grab(PICTURE.tobytes(), "Mono8", 28, 80, padding=4)
    assert np.array_equal(received(grab)[..., 0], PICTURE[:, :28])


@pytest.mark.parametrize(
    ("grab", "cause"),
    [
        (Grab(PICTURE.tobytes(), "Mono8", 28, 80), "padded"),
        (Grab(bytes(100), "Mono8", 32, 80, delivered_lines=80), "too few"),
        (Grab(bytes(10), "Mono8", 32, 80), "too few"),
        (Grab(bytes(64), "BayerRG8", 8, 8), "BayerRG8"),
        (Grab(bytes(64), "Mono8", 0, 8), "width"),
    ],
)
def test_a_buffer_that_disagrees_with_its_shape_is_refused(grab, cause):
    with pytest.raises(FrameError, match=cause):
        fresh_lines(grab)


@pytest.mark.parametrize(
    "grab",
    [
        Grab(PICTURE.tobytes(), "Mono8", 32, 80, delivered_lines=20),
        Grab(PICTURE.tobytes(), "Mono8", 32, 0, delivered_lines=20),
        Grab(PICTURE[:20].tobytes(), "Mono8", 32, 80),
        Grab(PICTURE[:20].tobytes() + b"chunk data" * 9, "Mono8", 32, 20),
        Grab(PICTURE.tobytes() * 3, "RGB8_Planar", 32, 80, delivered_lines=20),
    ],
)
def test_only_fresh_lines_are_passed_on(grab):
    assert np.array_equal(received(grab)[..., -1], PICTURE[:20])


@pytest.mark.parametrize(
    ("name", "packed", "width", "padding", "top_bytes"),
    [
        ("Mono12p", "bc3a12", 2, 0, [0xAB, 0x12]),
        ("Mono12Packed", "ab3c12", 2, 0, [0xAB, 0x12]),
        ("Mono12p", "bc3a12", 1, 0, [0xAB, 0x12]),
        ("Mono12p", "bc0aff2301ff", 1, 1, [0xAB, 0x12]),
    ],
)
def test_packed_pixels_keep_their_meaning(name, packed, width, padding, top_bytes):
    grab = Grab(bytes.fromhex(packed), name, width, 2 // width, padding=padding)
    assert received(grab).ravel().tolist() == top_bytes
