import numpy as np
import pytest

from linescan.core.calibration import Calibration, Response
from linescan.core.errors import FrameError, InputError
from linescan.core.geometry import Span
from linescan.inference.scorer import Scorer
from linescan.pipeline.surface.finder import LineStatus
from linescan.pipeline.tiles.block import Cutter
from linescan.pipeline.tiles.flat_field import FlatField
from tests.toy import PLAIN, Run, cut, frame, spot_model, strip

WIDTH = 80
RED_BLUE = ("red", "blue")


def response(gain=1.0, dark=0.0, dead=()):
    gain, dark = np.broadcast_to(gain, WIDTH), np.broadcast_to(dark, WIDTH)
    return Response(tuple(dark.tolist()), tuple((dark + gain * PLAIN).tolist()), dead)


def corrected(planes, spec, calibration, direction=1):
    cutter, lines = Cutter(spec, WIDTH, FlatField(calibration, spec, direction)), len(planes[0])
    block = cutter.cut(
        Span(0, -(-lines // spec.cell)), np.stack(planes), LineStatus.of_sound(lines)
    )
    before, after = spec.margins
    return block.for_network[:, before:-after, before:-after].astype(int)


@pytest.mark.parametrize("scale", [1, 5])
def test_an_even_surface_comes_out_even(scale):
    rng = np.random.default_rng(0)
    gain, dark = rng.uniform(0.5, 1.5, WIDTH), rng.integers(0, 20, WIDTH).astype(float)
    gain[[0, 33, 34]] = 0
    calibration = Calibration(channels={"grey": response(gain, dark, (0, 33, 34))})
    seen = np.tile(np.rint(dark + gain * 120).astype(np.uint8), (40, 1))
    assert np.ptp(corrected([seen], spot_model(scale=scale).spec, calibration)) <= 3


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("lag", [2, 1.5, -3.25])
def test_blue_is_laid_over_red_in_both_directions(lag, direction):
    calibration = Calibration(blue_lag_lines=lag, channels=dict.fromkeys(RED_BLUE, response()))
    lines = np.arange(48.0)[:, None].repeat(WIDTH, axis=1)
    red, blue = ((20 + 4 * (lines - shift)).astype(np.uint8) for shift in (0, direction * lag))
    planes = [red, blue][::direction]
    first, second = corrected(planes, spot_model(RED_BLUE).spec, calibration, direction)
    assert np.array_equal(first[5:-5], second[5:-5])


def test_the_cutting_does_not_matter_with_a_calibration():
    scorer, rng = Scorer(spot_model(RED_BLUE)), np.random.default_rng(1)
    channels = {name: response(rng.uniform(0.9, 1.1, WIDTH)) for name in RED_BLUE}
    calibration = Calibration(blue_lag_lines=2.5, channels=channels)
    pixels = strip(600, WIDTH, 2, [(0, 8, 0, 8), (300, 312, 40, 52), (592, 600, 72, 80)])
    whole = Run(scorer, calibration=calibration).push(frame(pixels)).finish()
    pieces = Run(scorer, calibration=calibration)
    for part in cut(pixels, lambda: rng.integers(1, 20)):
        pieces.push(part).inspector.flush()
    assert pieces.finish().events == whole.events
    assert [defect.calibration for defect in whole.defects] == [calibration.id] * 3


def test_a_calibration_of_another_camera_is_refused():
    calibration = Calibration(channels={"grey": response()})
    with pytest.raises(InputError, match="has grey, and model spots needs red and blue"):
        Run(Scorer(spot_model(RED_BLUE)), calibration=calibration)
    with pytest.raises(FrameError, match="64 px wide, and the calibration 80"):
        Run(Scorer(spot_model()), calibration=calibration).push(frame(strip(16, 64)))


@pytest.mark.parametrize("lag", [0, 0.3])
def test_fixed_point_agrees_with_the_formula_on_any_columns(lag):
    rng, spec = np.random.default_rng(2), spot_model(RED_BLUE, tile=4).spec
    gain, dark = rng.uniform(0.2, 2, WIDTH), rng.integers(0, 20, WIDTH).astype(float)
    channels = dict.fromkeys(RED_BLUE, response(gain, dark))
    flat_field = FlatField(Calibration(blue_lag_lines=lag, channels=channels), spec, 1)
    planes = rng.integers(20, 256, (2, 4000, WIDTH), np.uint8)
    reach, got = flat_field.reach, flat_field.apply(planes)
    blue = (1 - lag) * planes[1] + lag * np.roll(planes[1], -1, axis=0)
    exact = ((np.stack([planes[0], blue]) - dark) * np.median(gain) / gain).clip(0, 255)
    assert np.abs(got - exact[:, reach : 4000 - reach]).max() < 2
    assert np.array_equal(flat_field.apply(planes[:, :, 12:40], 12), got[:, :, 12:40])


def test_a_column_that_the_flat_left_unlit_is_not_amplified():
    gain = np.where(np.arange(WIDTH) < 20, 0.02, 1)
    calibration = Calibration(channels={"grey": response(gain)})
    seen = np.full((40, WIDTH), 9, np.uint8)
    assert corrected([seen], spot_model().spec, calibration).max() == 9
