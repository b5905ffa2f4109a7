import pytest

from linescan.core.route import Route
from linescan.pieces.chainage import chainage_m

HEAD_MM = 7_000_000


def at(route, encoder_m):
    return chainage_m(route, HEAD_MM + 1000 * encoder_m, HEAD_MM)


def test_chainage_runs_either_way_from_the_start():
    assert at(Route(track="up", start_m=12_000), 250.5) == 12_250.5
    assert at(Route(track="down", start_m=12_000, increasing=False), 250.5) == 11_749.5


@pytest.mark.parametrize(
    ("encoder_m", "expected"),
    [(-10, 5010), (0, 5000), (501, 4500), (1002, 4000), (1501, 3500), (2100, 2900)],
)
def test_the_error_is_spread_between_mileposts(encoder_m, expected):
    route = Route(
        track="down", start_m=5000, increasing=False, mileposts=((1002, 4000), (2000, 3000))
    )
    assert at(route, encoder_m) == expected


def test_a_milepost_at_the_first_line_overrules_the_start():
    route = Route(track="up", mileposts=((0, 800),))
    assert [at(route, metres) for metres in (-1, 0, 1)] == [799, 800, 801]


def test_mileposts_out_of_order_are_refused():
    with pytest.raises(ValueError, match="rising order"):
        Route(track="up", mileposts=((2000, 2000), (1000, 1000)))
