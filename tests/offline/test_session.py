import gc

import numpy as np

import linescan
from linescan.inference.model import save_model
from tests.pieces.line import spots
from tests.toy import spot_model, strip


def test_push_keeps_nothing_of_the_pieces_that_have_gone_by(tmp_path):
    save_model(spot_model(), tmp_path / "spots.onnx")
    rng, sizes, verdicts = np.random.default_rng(0), [], []
    with linescan.Inspector(tmp_path / "spots.onnx") as inspector:
        for number in range(120):
            pixels = strip(640, 64, spots=spots(*rng.choice(range(8, 620, 16), 4, replace=False)))
            events = inspector.push(pixels[:320], piece=str(number)) + inspector.push(pixels[320:])
            verdicts += [(e.verdict, e.counts) for e in events if isinstance(e, linescan.Piece)]
            if number in (19, 119):
                gc.collect()
                [(pages,)] = inspector._session._store.rows("PRAGMA page_count")
                sizes.append((pages, len(gc.get_objects())))
    assert verdicts == [("hold", {"spot": 4})] * 119
    assert (sizes[1][0] <= sizes[0][0] + 2, sizes[1][1] < sizes[0][1] + 300) == (True, True)
