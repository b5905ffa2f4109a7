from linescan.pieces.sightings import REMEMBERED_DEFECTS, REMEMBERED_SECONDS, Sightings
from tests.made_events import defect


def seen(camera, name, along=(100, 104), across=(50, 54), **changes):
    return defect(camera=camera, id=name, along_mm=along, across_mm=across, **changes)


def firsts(*defects, step=0.0):
    sightings = Sightings()
    return [sightings.relate(d, n * step, lambda _: True).same_as for n, d in enumerate(defects)]


def test_a_second_camera_points_to_the_first():
    assert firsts(seen("a", "1"), seen("b", "2", across=(55, 57))) == [None, "1"]


def test_other_places_and_times_are_other_defects():
    first = seen("a", "1")
    assert firsts(first, seen("a", "2")) == [None, None]
    assert firsts(first, seen("b", "2", along=(110, 114))) == [None, None]
    assert firsts(first, seen("b", "2"), step=REMEMBERED_SECONDS + 1) == [None, None]


def test_close_neighbours_pair_off():
    one, other = {"across": (50, 53)}, {"across": (54, 57)}
    defects = [seen("a", "1", **one), seen("a", "2", **other)]
    defects += [seen("b", "3", **other), seen("b", "4", **one), seen("b", "5", **one)]
    assert firsts(*defects) == [None, None, "2", "1", None]


def test_every_revision_of_a_long_defect_keeps_its_relation():
    opened = [seen("a", "1", state="open"), seen("b", "2", state="open")]
    others = [seen("a", f"x{n}", across=(0, 1)) for n in range(REMEMBERED_DEFECTS)]
    closed = [seen("b", "2", along=(100, 900)), seen("a", "1", along=(100, 900))]
    assert firsts(*opened, *others, *closed)[-2:] == ["1", None]
