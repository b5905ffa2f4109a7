import numpy as np
import pytest

from linescan.core.spec import ThresholdSpec
from linescan.inference.scorer import Scorer
from linescan.pipeline.detect.threshold import background, detect
from linescan.pipeline.tiles.preprocess import to_bytes
from tests.toy import Run, frame, spot_model, strip

RED_BLUE = ("red", "blue")


@pytest.mark.parametrize("seed", range(4))
def test_the_detector_is_the_papers_equation(seed):
    rng = np.random.default_rng(seed)
    spec = ThresholdSpec(red=rng.uniform(1.05, 1.4), blue=rng.uniform(1.05, 1.4), offset=seed + 1)
    planes = rng.integers(0, 256, (2, 90, 40), np.uint8)
    margin, d = spec.reach, spec.offset

    def ratio(channel, offset):
        return (np.roll(planes[channel], -offset, 0) / background(planes[channel]))[margin:-margin]

    tests = [
        ratio(0, d) < 1 / spec.red,
        ratio(0, -d) > spec.red,
        ratio(1, -d) < 1 / spec.blue,
        ratio(1, d) > spec.blue,
    ]
    assert np.array_equal(detect(planes, RED_BLUE, spec) > 0, np.sum(tests, axis=0) >= 3)


@pytest.mark.parametrize("width", [1, 15, 16, 17, 300])
@pytest.mark.parametrize("contrast", [1.001, 1.4, 2.5, 300])
def test_one_channel_is_compared_with_its_background_at_every_level(width, contrast):
    noise = np.random.default_rng(width).uniform(0, 2, (400, width))
    plane = (noise * np.linspace(0, 500, 400)[:, None]).clip(0, 255).astype(np.uint8)
    spec = ThresholdSpec(contrast=contrast)
    with np.errstate(all="ignore"):
        expected = np.fmax(plane / background(plane), background(plane) / plane) > contrast
    hits = detect(plane[None], ("grey",), spec)
    assert np.array_equal(hits > 0, expected[spec.reach : -spec.reach])
    merged = detect(plane[None], ("grey",), spec, 5)
    assert np.array_equal(merged, hits.reshape(-1, 5, width).max(axis=1))


@pytest.mark.parametrize(
    ("reverse", "swap", "direction", "found"),
    [(0, 0, 1, 1), (1, 0, 1, 0), (0, 1, 1, 0), (1, 1, 1, 1), (1, 0, -1, 1), (0, 0, -1, 0)],
)
def test_only_a_cavity_is_found(reverse, swap, direction, found):
    pixels = strip(100, 32, 2)
    pixels[46:50, 12:16], pixels[50:54, 12:16] = (150, 50), (50, 150)
    pixels = pixels[:: -1 if reverse else 1, :, :: -1 if swap else 1]
    run = Run(Scorer(spot_model(RED_BLUE)), decide="threshold")
    assert len(run.push(frame(pixels, direction=direction)).finish().defects) == found


@pytest.mark.parametrize("bits", range(8, 17))
def test_sixteen_bits_become_their_top_eight(bits):
    levels = np.arange(1 << 16, dtype=np.uint16).reshape(256, 256, 1)
    assert np.array_equal(to_bytes(levels, bits), np.minimum(levels >> (bits - 8), 255))
