from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from linescan.core.errors import InputError
from linescan.core.events import Piece, Review
from linescan.core.geometry import Span
from linescan.core.piece import Setup, Stretch
from linescan.core.route import Route
from linescan.export.compare.changes import MetreCount, compare_runs
from tests.made_events import defect, gap
from tools.measure_compare import run_over, track, trial

PLACES = [3.1, 7.9, 9.2, 16.4, 21.0, 22.3, 30.7, 38.2]


def span(start_m, stop_m):
    lines = Span(round(1000 * start_m), round(1000 * stop_m))
    return {"lines": lines, "along_mm": tuple(lines)}


def pit(at_m, length_mm=6, **changes):
    fields = {"id": f"{at_m:g}", "across_mm": (30, 36), **span(at_m, at_m + length_mm / 1000)}
    return defect(**fields | changes)


def piece(start_m, stop_m, route=None):
    place = span(start_m, stop_m)
    stretch = Stretch(stream="s", lines=place["lines"], ends_mm=place["along_mm"])
    common = {"schema": 1, "id": "p", "revision": 0, "state": "closed", "camera": "left"}
    return Piece(
        **common | place | {"stream": "s", "piece": None, "verdict": "pass", "reasons": ()},
        **{"coverage": 1, "line_counts": {}, "counts": {}, "stretches": (stretch,)},
        setup=Setup(models=("m",), threshold=0.5, decide="cnn", route=route, rules=()),
    )


def changed(earlier, later):
    changes = compare_runs(earlier, later).changes
    return {(c.after or c.before).id: c.status for c in changes if c.status != "unchanged"}


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
def test_defects_are_matched_despite_drift_and_an_unknown_start(clustered, turned):
    shared, right, wrong = trial(np.random.default_rng(5), 500, 3000, clustered, turned)
    assert right >= 0.95 * shared and wrong <= 0.03 * shared


def test_a_wheel_slip_does_not_lose_the_rest_of_the_run():
    rng = np.random.default_rng(0)
    defects, everything = track(rng, 300, 1000), np.ones(300)
    earlier = run_over(rng, defects, everything)
    defects[defects[:, 1] > 500, 1] += 3
    statuses = Counter(changed(earlier, run_over(rng, defects, everything)).values())
    assert statuses.total() <= 4


def test_unrelated_runs_are_not_aligned():
    rng = np.random.default_rng(0)
    runs = [run_over(rng, track(rng, 200, 1000), np.ones(200)) for _ in range(2)]
    assert not len(compare_runs(*runs).alignment.before_m)


def test_every_kind_of_change_is_told():
    earlier = [piece(0, 50), *map(pit, [*PLACES, 12, 26, 48]), gap(**span(33, 35))]
    later = [pit(at + 100, 12 if at == 21 else 7) for at in [*PLACES, 18, 34]]
    later += [piece(100, 145), gap(**span(125, 127))]
    unseen = dict.fromkeys(["26", "48", "134"], "unseen")
    assert changed(earlier, later) == {"121": "grown", "118": "new", "12": "gone", **unseen}


def test_a_gap_with_no_position_reaches_to_its_neighbours():
    later = [*map(pit, PLACES), gap(lines=Span(12_000, 12_100))]
    assert changed([*map(pit, [*PLACES, 15, 18])], later) == {"15": "unseen", "18": "gone"}


def test_a_rail_that_one_run_lacks_is_unseen():
    assert changed([*map(pit, PLACES), pit(5, side="r", camera="b")], [*map(pit, PLACES)]) == {
        "5": "unseen"
    }


def test_second_sightings_nuisances_and_rejections_are_left_out():
    rejected = Review(decision="rejected", by="me", time="now")
    others = [pit(5, same_as="x"), pit(6, nuisance=True), pit(11, review=rejected)]
    assert changed([*map(pit, PLACES)], [*map(pit, PLACES), *others]) == {}


def test_chainage_places_the_gaps_of_a_run_in_the_other_direction():
    up = Route(track="a", start_m=1000)
    earlier = [piece(0, 40, up), *(pit(at, chainage_m=1000 + at) for at in (5, 20))]
    down = Route(track="a", start_m=1040, increasing=False)
    later = [piece(0, 40, down), gap(**span(34, 36))]
    assert changed(earlier, later) == {"5": "unseen", "20": "gone"}


def test_density_counts_both_runs_by_the_metre():
    comparison = compare_runs([*map(pit, PLACES)], [*map(pit, [*PLACES, 9.5, 9.9])])
    assert MetreCount("left", 9, before=1, after=3, unseen=0) in comparison.densities()


def test_runs_that_cannot_be_compared_are_refused():
    with pytest.raises(InputError, match="needs mm_per_line"):
        compare_runs([pit(1)], [replace(pit(1), along_mm=None)])
    with pytest.raises(InputError, match="different tracks"):
        compare_runs([pit(1, track="up")], [pit(1, track="down")])
