from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose

from linescan.training.descent import Descent
from linescan.training.example import Example
from linescan.training.methods import steel_paper
from linescan.training.methods.steel_paper.network import initial_network
from tools.papers import rail, steel
from tools.papers.report import rail_report, steel_report
from tools.papers.runs import run

RECIPE = steel_paper.Recipe(tile=28, pretrain=False)


@pytest.fixture(scope="module")
def examples():
    """Each picture is flat, at a level of its own, so a tile tells which it came from."""
    return [
        Example(f"{level}", f"{level}", np.full((56, 56, 1), level, np.uint8), (), "ab"[level % 2])
        for level in range(18)
    ]


@pytest.mark.parametrize(("kind", "leaks"), [("paper", True), ("image", False)])
def test_only_the_papers_split_puts_one_picture_on_both_sides(examples, kind, leaks):
    split = steel.split_of(examples, RECIPE, kind)
    assert (len(split.train_tiles), len(split.test_tiles)) == (60, 48)
    assert bool(np.intersect1d(split.train_tiles, split.test_tiles).size) == leaks


def test_noise_has_the_power_that_was_asked_for():
    tiles = np.full((20, 1, 40, 40), 100, np.uint8)
    assert steel.noisy(tiles, 20, np.random.default_rng(0)).std() == pytest.approx(10, rel=0.03)


def test_a_run_goes_on_from_its_file_and_a_finished_one_is_not_repeated(examples, tmp_path):
    split, starts = steel.split_of(examples, RECIPE, "paper"), []

    def trained(folder, epochs):
        def start():
            starts.append(epochs)
            return Descent(initial_network(split.train_tiles, 2, RECIPE), RECIPE)

        (tmp_path / folder).mkdir(exist_ok=True)
        return run(tmp_path / folder, replace(RECIPE, epochs=epochs), split, start)

    trained("broken", 1)
    resumed = trained("broken", 2)
    assert resumed.curve[:, 0].tolist() == [1, 2]
    assert_allclose(resumed.logits, trained("unbroken", 2).logits, atol=1e-6)
    trained("broken", 2)
    assert starts == [1, 2, 2]


def test_the_steel_report_runs_a_change_with_what_it_is_compared_to(examples, tmp_path):
    (tmp_path / "runs").mkdir()
    changes = [steel.FEW_RANDOM, "ReLU"]
    report = steel_report(examples, replace(RECIPE, epochs=1), changes, tmp_path, full=False)
    titles = [line.split(" | ")[0].strip("| ") for line in report.splitlines()]
    assert titles[-3:] == ["ReLU", steel.FEW, steel.FEW_RANDOM]
    assert "| A tenth of the tests at 15 dB | 5.77 |" in report
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_the_rail_report_has_our_figures_beside_the_papers(tmp_path):
    recipe = replace(rail.SHORT, patches=40, epochs=1, pretrain_patches=50, pretrain_iterations=1)
    data = rail.simulated_set(recipe)
    assert sum(len(tested) for _, tested in data.folds) == 40
    assert not any(set(taught.pictures) & set(tested.pictures) for taught, tested in data.folds)
    (tmp_path / "runs").mkdir()
    rows = [line.split(" | ") for line in rail_report([data], recipe, 1, tmp_path).splitlines()]
    ours = {row[0].strip("| "): float(row[2].strip(" |")) for row in rows[2:]}
    errors = {"Threshold detector": rail.detector_error(data)}
    for title in rail.EXPERIMENTS:  # Counted afresh, from the scores that the runs saved.
        runs = rail.conduct(title, data, recipe, 1, tmp_path / "runs").first
        flagged = np.concatenate([each.logits.argmax(axis=1) for each in runs])
        errors[title] = np.mean(flagged != np.concatenate([t.defective for _, t in data.folds]))
    assert ours == pytest.approx({title: 100 * error for title, error in errors.items()}, abs=0.01)
    assert len({*ours.values()}) > 2, "too alike to show a figure in the wrong row"
    manual = (Path(__file__).parents[2] / "docs" / "papers.md").read_text()
    assert not [row for row in rows[2:] if f"{row[0]} | {row[1]} |" not in manual]
    assert len(list(tmp_path.glob("*.png"))) == 3
