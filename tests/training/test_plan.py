import numpy as np
import pytest

from linescan.core.errors import InputError
from linescan.core.geometry import Box, Span
from linescan.training import plan
from linescan.training.evaluation.summary import rows_of
from linescan.training.example import Example, Label
from linescan.training.scoring import results_of
from tests.toy import spot_model, strip

BOX = Box(Span(8, 16), Span(8, 16))


def example(source, picture_class=None, label=None, pixels=None):
    pixels = np.zeros((32, 32, 1), np.uint8) if pixels is None else pixels
    labels = (Label(label, BOX),) if label else ()
    return Example(str(source), str(source), pixels, labels, picture_class)


@pytest.mark.parametrize("seed", range(6))
def test_holding_out_splits_no_source_and_takes_no_class_away(seed):
    common = [example(index // 2, "common") for index in range(40)]
    examples = common + [example(name, name) for name in "abcde"] + [example("clean")]
    taught, held = plan.hold_out(examples, 0.2, seed)
    assert (len(taught), len(held)) == (38, 8)
    assert {item.picture_class for item in held} == {"common"}
    assert not {item.source for item in taught} & {item.source for item in held}


def test_too_few_pictures_are_all_learned_from(caplog):
    examples = [example(index, "a") for index in range(3)]
    assert plan.hold_out(examples, 0.2, 0) == (examples, [])
    assert "unmeasured" in caplog.text


def test_renaming_reaches_classes_and_boxes_and_refuses_a_typing_error():
    [item] = plan.renamed([example(0, "gap", "gap")], {"gap": "joint"})
    assert (item.picture_class, item.labels[0].name) == ("joint", "joint")
    with pytest.raises(InputError, match="cannot rename gaps"):
        plan.renamed([item], {"gaps": "joint"})


def test_figures_count_only_events_that_reach_the_threshold():
    spotted = strip(32, 32, spots=[(8, 16, 8, 16)])
    examples = [example(0, label="spot", pixels=spotted), example(1, pixels=spotted)]

    def figures(threshold):
        model = spot_model(threshold=threshold, join_threshold=0.5)
        return dict(rows_of(results_of(model, examples), model.spec))

    assert figures(0.6)["F1"] == "0.667"
    assert figures(0.6)["clean pictures flagged"] == "100.0% (1 of 1)"
    assert figures(0.999)["defective pictures missed"] == "100.0% (1 of 1)"
