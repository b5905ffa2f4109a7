"""The second stage: what it is shown, and what becomes of its scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linescan.core.errors import BackendError
from linescan.inference.scorer import Scorer
from linescan.pipeline.tiles import tiler
from tests.pipeline.scenes import dark_model
from tests.pipeline.test_cutting import RED_BLUE, blotchy, outcome, troubled_scene, uneven
from tests.toy import Run, cut, frame, spot_model, strip, with_verifier

SPOTTED = strip(64, 96, spots=[(20, 28, 36, 44)])


class Watched(Scorer):
    def __init__(self, model):
        self.crops = []
        super().__init__(model)
        self.crops.clear()

    def verify(self, crops):
        self.crops += [crop.tobytes() for crop in crops]
        return super().verify(crops)


@settings(max_examples=30, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    cells=st.integers(1, 5),
    margin_cells=st.integers(0, 4),
    scale=st.integers(1, 3),
    has_edges=st.booleans(),
    calibrated=st.booleans(),
    block_pixels=st.sampled_from([1 << 13, 1 << 20]),
)
def test_the_crops_and_the_events_depend_on_the_pixels_alone(
    seed, cells, margin_cells, scale, has_edges, calibrated, block_pixels
):
    rng = np.random.default_rng(seed)
    if has_edges:
        screen, pixels = dark_model(RED_BLUE, stride=8, scale=scale), troubled_scene(rng)[:2500]
    else:
        screen = spot_model(RED_BLUE, scale=scale)
        pixels = blotchy(rng, int(rng.integers(1, 900)), int(rng.integers(21, 150)), 4 * scale)
    least = 0.006 if has_edges else 0.9  # About a tenth of the cells.
    model = with_verifier(
        screen, cells=cells, margin_cells=margin_cells, screen_threshold=least, screen_weight=0.1
    )
    calibration = uneven(rng, pixels.shape[1]) if calibrated else None
    at_once, in_parts = Watched(model), Watched(model)
    whole = Run(at_once, calibration=calibration).push(frame(pixels)).finish()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiler, "BLOCK_MODEL_PIXELS", block_pixels)
        run = Run(in_parts, calibration=calibration)
        for each in cut(pixels, lambda: int(rng.choice([1, 7, 16, 50, 300]))):
            run.push(each)
            if rng.random() < 0.6:
                run.inspector.flush()
        run.finish()
    assert in_parts.crops == at_once.crops
    assert outcome(run) == outcome(whole)
    assert run.total("area") == whole.total("area")


def test_only_the_patch_of_a_candidate_is_verified_and_counted():
    scorer = Watched(with_verifier(spot_model()))
    run = Run(scorer).push(frame(SPOTTED)).finish()
    assert scorer.crops == [SPOTTED[8:40, 24:56].tobytes()]
    assert run.total("area") == {"screened": 64 * 96, "verified": 16 * 16}


def test_past_the_picture_a_crop_repeats_its_edge():
    pixels = strip(18, 18, spots=[(14, 18, 14, 18)])
    scorer = Watched(with_verifier(spot_model(), screen_threshold=0.9))
    Run(scorer).push(frame(pixels)).finish()
    assert scorer.crops[-1] == np.pad(pixels[8:, 8:, 0], (0, 22), "edge").tobytes()


@pytest.mark.parametrize(("bias", "boxes"), [(30, [(16, 32, 32, 48)]), (-30, [])])
def test_the_verifier_decides_in_its_patch_and_nowhere_else(bias, boxes):
    assert Run(Scorer(spot_model())).push(frame(SPOTTED)).finish().boxes == [(20, 28, 36, 44)]
    model = with_verifier(spot_model(), bias=bias)
    assert Run(Scorer(model)).push(frame(SPOTTED)).finish().boxes == boxes


def test_the_screen_has_its_share_of_the_log_odds():
    def log_odds(model):
        pixels = strip(16, 16, spots=[(4, 8, 4, 8)])
        [defect] = Run(Scorer(model)).push(frame(pixels)).finish().defects
        return np.log(defect.score / (1 - defect.score))

    screen = spot_model()
    alone, blended = (
        log_odds(with_verifier(screen, cells=1, bias=1.5, screen_weight=weight))
        for weight in (0, 0.25)
    )
    assert abs(alone - log_odds(screen)) > 1
    assert blended == pytest.approx(0.75 * alone + 0.25 * log_odds(screen), abs=0.01)


def fail(crops):
    raise BackendError("out of memory")


@pytest.mark.parametrize(
    ("verify", "gap"), [(fail, (0, 64)), (lambda _: np.full((1, 2, 4, 4), np.nan), (16, 32))]
)
def test_a_verifier_that_fails_leaves_a_gap(verify, gap):
    scorer = Scorer(with_verifier(spot_model(), screen_weight=0.2))
    scorer.verify = verify
    run = Run(scorer).push(frame(SPOTTED)).finish()
    assert (run.gaps, run.boxes) == ([("engine", *gap)], [])
