import subprocess
import sys

import cv2
import numpy as np
import pytest

from linescan.cli.evaluate import evaluate
from linescan.cli.train import train
from linescan.core.errors import InputError
from linescan.inference.model import load_model, save_model
from linescan.training import plan
from linescan.training.methods import supervised
from tests.toy import spot_model

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from linescan.cli.app import main
main()
"""
QUICK = ["steps=10", "batch=8", "backbone=none"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in ("oil stain", "dent", "fine"):
        (tmp_path / "set" / name).mkdir(parents=True)
        for index in range(5):
            pixels = rng.integers(60, 200, (32 + index, 40, 3), np.uint8)
            cv2.imwrite(str(tmp_path / "set" / name / f"{index}.png"), pixels)
    return tmp_path / "set"


def test_it_chooses_trains_measures_and_writes(folder, capsys, caplog):
    caplog.set_level("INFO")
    out = folder.parent / "line 3" / "model.onnx"
    train(out, [folder], assignments=QUICK, clean_class=["fine"])
    spec = load_model(out).spec
    assert (spec.name, spec.classes) == ("line 3", ("clean", "dent", "oil stain"))
    assert "Using the method supervised" in caplog.text
    assert ["pictures", "3"] in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_cross_validation_scores_every_picture_once(folder, capsys):
    train(folder / "a.onnx", [folder], assignments=QUICK, folds=2)
    assert "of 15)" in capsys.readouterr().out


def test_evaluate_gives_the_figures_that_train_gave(folder, capsys, caplog, monkeypatch):
    monkeypatch.setattr(plan, "hold_out", lambda examples, *_: (examples, examples))
    train(folder / "a.onnx", [folder], assignments=QUICK, clean_class=["fine"])
    _, printed = capsys.readouterr().out.split("Held-out pictures")
    assert printed.split()[:3] == ["defective", "pictures", "missed"]
    caplog.set_level("INFO")
    evaluate([folder], str(folder / "a.onnx"), clean_class=["fine"])
    assert printed in caplog.text


def test_a_model_that_has_become_worse_is_called_so(folder, caplog, monkeypatch):
    save_model(spot_model(threshold=1e-6), folder / "eager.onnx")
    monkeypatch.setattr(supervised, "train", lambda *_: spot_model(threshold=0.9999))
    train(folder / "a.onnx", [folder], start=str(folder / "eager.onnx"))
    assert "3 defects missed, not 0" in caplog.text


def test_options_outrank_the_recipe_and_simulated_rail_needs_no_data(folder, capsys):
    recipe = folder / "recipe.toml"
    recipe.write_text(
        'name = "sim"\nhold_out = 0.5\n[simulate]\ncount = 5\n[rename]\ncavity = "pit"'
    )
    train(folder / "a.onnx", recipe=recipe, method="classes", hold_out=0, assignments=[*QUICK])
    assert load_model(folder / "a.onnx").spec.classes == ("clean", "pit")
    assert "Held-out" not in capsys.readouterr().out


def test_an_interrupted_run_leaves_the_old_model(folder, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(supervised, "train", interrupted)
    out = folder.parent / "old.onnx"
    out.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        train(out, [folder])
    assert out.read_bytes() == b"old"
    assert {path.name for path in folder.parent.iterdir()} == {"set", "old.onnx"}


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("set/dent/0.png/a.onnx", {}, "cannot write"),
        ("set/dent/0.png", {}, "ends in .onnx"),
        ("a.onnx", {"clean_only": True, "method": "boxes"}, "either"),
        ("a.onnx", {"method": "classes", "false_alarms": 5.0}, "false_alarms"),
    ],
)
def test_a_mistake_is_named_before_any_picture_is_read(folder, out, options, message):
    with pytest.raises(InputError, match=message):
        train(folder.parent / out, [folder / "absent"], **options)


def test_without_torch_one_line_says_what_to_install(folder):
    command = [sys.executable, "-c", WITHOUT_TORCH, "train", "set", "--out", "a.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "error: training needs torch: pip install 'linescan[train]'\n"
