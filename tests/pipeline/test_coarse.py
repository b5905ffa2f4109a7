"""What a coarse screen does to the events."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linescan.core.errors import BackendError
from linescan.inference.scorer import Scorer
from linescan.pipeline.tiles import tiler
from linescan.pipeline.tiles.tiler import network_input
from tests.pipeline.scenes import dark_model
from tests.pipeline.test_cutting import RED_BLUE, blotchy, outcome, troubled_scene, uneven
from tests.toy import Run, cut, frame, spot_model, strip, with_coarse, with_verifier


def speckled(pixels, top, bottom, left, right):
    """Bright on the whole, but in stripes that the first screen tells apart."""
    part = pixels[top:bottom, left:right]
    part[:] = 255
    part[np.arange(len(part)) % 12 < 4] = 100
    return pixels


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    shrink=st.sampled_from([4, 6, 10]),
    tile=st.sampled_from([4, 9, 40]),
    scale=st.integers(1, 2),
    has_edges=st.booleans(),
    calibrated=st.booleans(),
    verified=st.booleans(),
)
def test_the_events_depend_on_the_pixels_alone(
    seed, shrink, tile, scale, has_edges, calibrated, verified
):
    rng = np.random.default_rng(seed)
    if has_edges:
        model, pixels = dark_model(RED_BLUE, stride=8, scale=scale), troubled_scene(rng)[:2500]
        model = model.with_spec(join_threshold=0.15)
    else:
        model = spot_model(RED_BLUE, scale=scale, join_threshold=0.2)
        pixels = blotchy(rng, int(rng.integers(1, 1500)), int(rng.integers(21, 150)), 12 * scale)
    model = with_coarse(model, shrink=shrink, tile=tile, stride=4)
    scorer = Scorer(with_verifier(model, screen_threshold=0.9) if verified else model)
    calibration = uneven(rng, pixels.shape[1]) if calibrated else None
    whole = Run(scorer, calibration=calibration).push(frame(pixels)).finish()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiler, "BLOCK_MODEL_PIXELS", 1 << 13)
        run = Run(scorer, calibration=calibration)
        for each in cut(pixels, lambda: int(rng.choice([1, 7, 16, 50, 300]))):
            run.push(each)
            if rng.random() < 0.6:
                run.inspector.flush()
        run.finish()
    assert outcome(run) == outcome(whole)


@pytest.mark.parametrize("box", [(48, 192, 36, 108), (0, 240, 0, 150), (168, 240, 72, 150)])
def test_a_defect_that_the_screen_breaks_up_is_one_event_of_its_own_size(box):
    pixels = speckled(strip(240, 150), *box)
    assert len(Run(Scorer(spot_model())).push(frame(pixels)).finish().boxes) > 5
    scorer = Scorer(with_coarse(spot_model(), shrink=6))
    [found] = Run(scorer).push(frame(pixels)).finish().boxes
    assert found == pytest.approx(box, abs=4)


def test_an_outline_is_finer_than_the_coarse_cells():
    scorer = Scorer(with_coarse(with_verifier(spot_model(), bias=-30), shrink=8, stride=4))
    for stop in range(128, 160, 4):
        pixels = strip(256, 64, spots=[(64, stop, 0, 64)])
        [found] = Run(scorer).push(frame(pixels)).finish().boxes
        assert found == pytest.approx((64, stop, 0, 64), abs=4)


def test_what_the_coarse_screen_does_not_flag_is_as_it_was():
    pixels = strip(128, 96, spots=[(20, 24, 36, 40), (96, 100, 0, 4)])
    alone, both = (
        [(x.box, x.score) for x in Run(Scorer(model)).push(frame(pixels)).finish().defects]
        for model in (spot_model(), with_coarse(spot_model(), shrink=8))
    )
    assert len(alone) == 2
    assert both == alone


def test_it_sees_what_it_would_as_a_model_of_its_own():
    model = with_coarse(spot_model(RED_BLUE, scale=2), shrink=6)
    picture = frame(blotchy(np.random.default_rng(0), 301, 107, 8))
    seen = tiler.whole_block(picture, model.spec).coarse.for_network
    assert np.array_equal(seen, network_input(picture, model.spec.coarse_alone()))


def test_a_line_waits_no_longer_than_the_coarse_tiles_need():
    run = Run(Scorer(with_coarse(spot_model(), shrink=6, tile=32, stride=4)))
    for each in cut(strip(400, 32), lambda: 1):
        run.push(each).inspector.flush()
        assert each.line - run.total("lines").get("inspected", 0) <= 130


def fail(*_):
    raise BackendError("out of memory")


def test_a_coarse_screen_that_fails_leaves_a_gap():
    scorer = Scorer(with_coarse(spot_model()))
    scorer.coarse.score = fail
    assert Run(scorer).push(frame(strip(64, 32))).finish().gaps == [("engine", 0, 64)]


def test_a_coarse_cell_without_a_score_leaves_a_gap():
    scorer = Scorer(with_coarse(spot_model()))
    score = scorer.coarse.score

    def spoiled(*arguments):
        scores = score(*arguments)
        scores[:, 2, 1] = np.nan
        return scores

    scorer.coarse.score = spoiled
    assert Run(scorer).push(frame(strip(64, 32))).finish().gaps == [("engine", 16, 24)]
