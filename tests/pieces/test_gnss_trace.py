import pytest

from linescan.core.fix import Fix
from linescan.pieces import gnss_trace as gnss
from linescan.pieces.gnss_trace import METRES_PER_DEGREE, SECOND, Trace

EPOCH = 1_800_000_000 * SECOND


def ns(seconds):
    return EPOCH + round(seconds * SECOND)


def drive(trace, start, stop, metres, *, sky=True, host=0, camera=0, longitude=10, zero=0):
    """East along the equator, with ten frames and one fix a second."""
    for tenth in range(10 * start, 10 * stop):
        now = tenth / 10
        trace.add_odometer(ns(now + camera), 1000 * (metres(now) - zero))
        if sky and tenth % 10 == 0:
            east = (longitude + metres(now) / METRES_PER_DEGREE + 180) % 360 - 180
            trace.add_fix(Fix(ns(now), 0.0, east, "rtk", ns(now + host + 0.02)))
    return trace


def steady(seconds):
    return 30 * seconds


def metres_east(answer, longitude=10):
    return (answer.location.longitude - longitude) % 360 * METRES_PER_DEGREE


def test_there_is_no_place_before_the_first_fix():
    assert drive(Trace(), 0, 2, steady, sky=False).locate(5, ns(1)) == (None, False)


def test_a_defect_is_placed_by_its_distance_though_its_frame_began_earlier():
    answer = drive(Trace(), 0, 9, steady).locate(126_000, ns(3.9))
    assert metres_east(answer) == pytest.approx(126, abs=0.02)
    assert answer.final and answer.location.interpolated
    assert (answer.location.fix_distance_m, answer.location.quality) == (6, "rtk")


def test_a_tunnel_gives_the_last_fix_and_then_the_place_by_distance():
    def stopping(seconds):
        return 30 * min(seconds, 20) + 30 * max(seconds - 70, 0)

    trace = drive(drive(Trace(), 0, 11, stopping), 11, 90, stopping, sky=False)
    inside = trace.locate(570_000, ns(19))
    assert not inside.final and not inside.location.interpolated
    assert metres_east(inside) == pytest.approx(300, abs=0.02)
    assert (inside.location.fix_age_s, inside.location.fix_distance_m) == (9, 270)
    out = drive(trace, 90, 92, stopping).locate(570_000, ns(19))
    assert out.final and out.location.fix_distance_m == 270
    assert metres_east(out) == pytest.approx(570, abs=0.02)


def test_the_antimeridian_is_crossed_the_short_way():
    answer = drive(Trace(), 0, 5, steady, longitude=179.9996).locate(50_000, ns(1.6))
    assert answer.location.longitude == pytest.approx(-179.99995, abs=1e-5)


@pytest.mark.parametrize(("host", "camera"), [(3, 3), (-0.5, -0.5), (-1e8, -1e8), (3600, 0)])
def test_a_wrong_host_clock_does_not_move_the_defect(host, camera):
    answer = drive(Trace(), 0, 9, steady, host=host, camera=camera).locate(135e3, ns(4.5 + camera))
    assert metres_east(answer) == pytest.approx(135, abs=0.7)
    assert answer.location.fix_age_s == pytest.approx(0.5, abs=0.03)


def test_rolling_back_uses_the_fixes_of_that_pass():
    answer = drive(Trace(), 0, 9, lambda now: 40 - 10 * abs(now - 4)).locate(13_000, ns(6.7))
    assert metres_east(answer) == pytest.approx(13, abs=0.02)
    assert answer.location.fix_age_s == 0.3


def test_an_encoder_reset_in_a_tunnel_falls_back_on_time():
    trace = drive(drive(Trace(), 0, 11, steady), 11, 20, steady, sky=False)
    drive(drive(trace, 20, 40, steady, sky=False, zero=600), 40, 42, steady, zero=600)
    answer = trace.locate(450_000, ns(15))
    assert answer.final and answer.location.fix_distance_m is None
    assert metres_east(answer) == pytest.approx(450, abs=0.02)


def test_old_fixes_are_forgotten_and_the_age_shows_it(monkeypatch):
    monkeypatch.setattr(gnss, "REMEMBERED", 40)
    trace = drive(Trace(), 0, 200, steady)
    assert trace.locate(30_000, ns(1)).location.fix_age_s > 150
    assert metres_east(trace.locate(5_715_000, ns(190.5))) == pytest.approx(5715, abs=0.02)
