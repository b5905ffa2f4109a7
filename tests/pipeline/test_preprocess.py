from itertools import permutations

import cv2
import numpy as np
import pytest

from linescan.pipeline.tiles.preprocess import normalise, planes_of, shrink
from tests.toy import frame


def test_the_grey_of_two_channels_is_their_mean_rounded_up():
    pixels = np.indices((256, 256), np.uint8).transpose(1, 2, 0)
    assert np.array_equal(planes_of(frame(pixels), ["grey"])["grey"], (pixels.sum(axis=2) + 1) // 2)


@pytest.mark.parametrize("channels", list(permutations(["red", "green", "blue"])))
def test_luminance_follows_the_names_of_the_channels(channels):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    weights = [{"red": 0.299, "green": 0.587, "blue": 0.114}[name] for name in channels]
    grey = planes_of(frame(pixels, channels=channels), ["grey"])["grey"]
    np.testing.assert_allclose(grey, pixels @ weights, atol=0.51)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 3, 5), (2, 100, 33)])
def test_the_log_curve_reaches_every_pixel_and_leaves_the_input_alone(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)[:, :, ::-1]
    result = normalise(pixels, "log")
    assert np.array_equal(result, np.round(255 * np.log1p(pixels / 8) / np.log1p(255 / 8)))


@pytest.mark.parametrize("scale", [3, 4, 6, 7, 14, 16])
def test_shrinking_gives_the_bytes_of_opencv(scale):
    rng = np.random.default_rng(scale)
    for lines, width, least in [
        (1, 32, 0),
        (50, 33, 250),
        (97, 500, 0),
        (12 * scale, 48 * scale, 0),
    ]:
        planes = rng.integers(least, 256, (2, lines + 3, width + 5), np.uint8)[:, 3:, 2:-3]
        whole = np.pad(planes, [(0, 0), (0, -lines % scale), (0, -width % scale)], "edge")
        size = [extent // scale for extent in whole.shape[:0:-1]]
        expected = [cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in whole]
        assert np.array_equal(shrink(planes, scale), expected)
