"""Which frames are joined. The daemon's tests show that joining changes no event."""

import pytest

from linescan.acquire.wire.coalesce import Coalescer
from tests.toy import frame, strip


@pytest.mark.parametrize(("apart_ms", "joined"), [(1, 8), (8, 3), (1000, 1)])
def test_a_joined_frame_spans_little_time(apart_ms, joined):
    first, *others = (frame(strip(16, 32), 16 * n, time_ns=n * apart_ms * 10**6) for n in range(9))
    coalescer = Coalescer()
    coalescer.follow(first)
    assert [coalescer.add(each) for each in others] == [True] * joined + [False] * (8 - joined)
    assert len(coalescer.take().pixels) == 16 * joined
