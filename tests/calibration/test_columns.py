import numpy as np
import pytest

from linescan.acquire.images import read_image
from linescan.core.errors import InputError
from linescan.pipeline.tiles.flat_field import FlatField
from linescan.pipeline.tiles.preprocess import planes_of
from tests.calibration.camera import LEVEL, WIDTH, FlawedCamera, card, estimate_from
from tests.toy import frame, spot_model


def corrected(pixels, found, channels=("red", "blue")):
    spec = spot_model(channels, tile=4).spec  # Its tiles need no margins.
    planes = np.stack(list(planes_of(frame(pixels), channels).values()))
    return FlatField(found.calibration, spec, 1).apply(planes)


@pytest.mark.parametrize("channels", [("red", "blue"), ("grey",)])
@pytest.mark.parametrize("level", [40, 200])
def test_an_even_surface_comes_out_even_at_another_exposure(channels, level):
    camera = FlawedCamera()
    camera.gain[50, 0] = 0
    found = camera.calibrate()
    means = corrected(camera.see(card(level=level)), found, channels).mean(axis=1)
    assert np.ptp(means) < 2
    assert found.warnings == []


def test_dead_stuck_hot_and_flickering_columns_are_found_and_weak_ones_are_not():
    camera = FlawedCamera()
    broken = {0: 0, 20: 0, 21: 0, 22: 0, 40: 90, 60: 255, 61: 255, 62: 255, WIDTH - 1: 0}
    for column, level in broken.items():
        camera.gain[column, 0], camera.dark[column, 0] = 0, level
    camera.dark[80, 0] = 70
    camera.gain[90, 0], camera.gain[100, 0] = 3, 0.5
    dark, flat = camera.see(card(64, 0)), camera.see(card())
    dark[::2, 120, 0] += 40
    channels = estimate_from(dark=dark, flat=flat).calibration.channels
    assert channels["red"].dead == channels["grey"].dead == tuple(sorted([*broken, 80, 90, 120]))
    assert channels["blue"].dead == ()


@pytest.mark.parametrize("lines", [slice(100, 140), slice(0, 150), slice(40, 220)])
@pytest.mark.parametrize("contrast", [0.4, 1.4])
def test_a_defect_in_the_flat_is_not_learned(lines, contrast):
    camera, flat = FlawedCamera(), card()
    flat[lines, 70:76] *= contrast
    assert np.abs(camera.gain_error(camera.calibrate(flat))[70:76].mean()) < 0.04


def test_most_of_a_moving_texture_is_not_learned():
    camera, flat = FlawedCamera(), card(512, contrast=0.1, size=12)
    camera.gain[:] = camera.gain.mean()
    found = camera.calibrate(flat)
    assert camera.gain_error(found).std() < 0.7 * found.channels["red"].measured.std() / LEVEL


def test_lines_without_the_target_and_a_flickering_lamp_do_no_harm():
    camera, flat = FlawedCamera(), card(512)
    flat *= 1 + 0.25 * np.sin(np.arange(512) / 9)[:, None, None]
    flat[:300] = 0
    assert np.abs(camera.gain_error(camera.calibrate(flat))).max() < 0.02


def test_what_lasts_through_the_flat_earns_a_warning():
    scratched = card()
    scratched[:, 70:74] *= 0.6
    assert "in columns 70-73" in FlawedCamera().calibrate(scratched).warnings[0]
    standing = card(contrast=0.08)[:1].repeat(256, axis=0)
    assert "stood still" in FlawedCamera().calibrate(standing).warnings[0]


@pytest.mark.parametrize("bed", ["unlit", "dim", "ballast"])
def test_what_lies_beside_the_surface_is_not_brightened(bed):
    camera, flat = FlawedCamera(), card(512)
    camera.gain[:] = 1
    sleepers = np.where(np.arange(512) % 100 < 50, 0.2, 0.9)[:, None, None]
    flat[:, 100:] *= {"unlit": 0.01, "dim": 0.35, "ballast": sleepers}[bed]
    found, seen = camera.calibrate(flat), camera.see(flat)
    after = corrected(seen, found)[0].mean(axis=0)
    assert np.abs(after - flat[:, :, 0].mean(axis=0))[104:].max() < 3
    assert "not brightened" in found.warnings[-1]


def test_a_real_track_bed_stays_dark(data):
    [flat] = read_image(sorted((data / "rail400" / "images").iterdir())[110])
    found = estimate_from(dark=np.zeros_like(flat.pixels[:32]), flat=flat.pixels)
    before = flat.pixels[:, :, 0].mean(axis=0)
    after = corrected(flat.pixels, found, ("grey",))[0].mean(axis=0)
    assert (after - before)[before < 10].max() < 2


def glint():
    return 105 * np.exp(-(((np.arange(WIDTH) - 80) / 5) ** 2))[:, None]


def lit_half_way():
    dark = card(64, 0)
    dark[32:] = 20
    return dark


@pytest.mark.parametrize(
    ("scenes", "cause"),
    [
        ({"flat": card(level=260)}, "flat is saturated: red clips in columns"),
        ({"flat": card() + glint()}, "flat is saturated: red clips in columns"),
        ({"flat": card(level=20)}, "flat is too dark: red is at most 2. levels"),
        ({"flat": card() * [1, 0.05]}, "flat is too dark: blue"),
        ({"flat": card(64, contrast=0.1, size=4)}, "64 lines, too few to tell its texture"),
        ({"flat": card(8)}, "flat capture has 8 lines"),
        ({"dark": card(64), "flat": card(level=0)}, "dark is lit.*swapped"),
        ({"dark": card(64, 22)}, "dark is lit: red shows the shape of the flat"),
        ({"dark": lit_half_way()}, "dark is lit: red changes by"),
    ],
)
def test_a_bad_capture_is_refused_with_its_cause(scenes, cause):
    with pytest.raises(InputError, match=cause):
        FlawedCamera().calibrate(**scenes)


@pytest.mark.parametrize("step", ["dark", "flat", "texture"])
@pytest.mark.parametrize(
    ("part", "cause"), [(np.s_[:, :100], "100 px wide"), (np.s_[:, :, :1], "px wide in grey")]
)
def test_captures_of_different_cameras_are_refused(step, part, cause):
    camera = FlawedCamera()
    seen = {"dark": camera.see(card(level=0)), "flat": camera.see(card())}
    seen["texture"] = seen["flat"]
    seen[step] = np.ascontiguousarray(seen[step][part])
    with pytest.raises(InputError, match=cause):
        estimate_from(**seen)


def test_a_colour_capture_that_is_all_black_or_all_white_is_not_taken_for_grey():
    camera, black = FlawedCamera(), np.zeros((64, WIDTH, 1), np.uint8)
    assert "blue" in estimate_from(dark=black, flat=camera.see(card())).channels
    with pytest.raises(InputError, match="saturated"):
        estimate_from(dark=camera.see(card(level=0)), flat=black + 255)
