import re
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from linescan.inference.backends import choice as backends
from linescan.inference.backends.gpu import engine as gpu_engine
from linescan.inference.engine import EngineOptions
from linescan.inference.model import save_model
from tests.inference.networks import chain_model, rail_paper


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")
    return import_module("gpu_check")


def table(text, model):
    rows = [re.split(r" {2,}", line.strip()) for line in text.splitlines()]
    return {f"{row[1]} {row[2]}": row[3:] for row in rows if row[0] == model}


@pytest.fixture
def check(tool, tmp_path, capsys, monkeypatch):
    """Runs the tool, and gives its exit status, its text and each check's result."""
    save_model(chain_model(rail_paper(), 2, 16, 4), tmp_path / "model.onnx")
    monkeypatch.setattr(tool, "BASELINE_BATCH_PIXELS", (50 * 16 * 16, 1 << 20))

    def run():
        status = tool.main([str(tmp_path), "--side", "52", "--seconds", "0"])
        text = capsys.readouterr().out
        checks = table(text.split("\n\n")[1], "random")
        return status, text, {name: cells[-1] for name, cells in checks.items()}

    return run


@pytest.fixture
def rivals_on_cpu(gpu, monkeypatch):
    # The graph is traced for real, but the compiler would ask more of a GPU than the fake has.
    monkeypatch.setattr(torch, "compile", lambda traced, **options: traced)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, to, move=torch.Tensor.to: (
        tensor if isinstance(to, torch.device) else move(tensor, to)
    ))  # fmt: skip


def test_without_a_gpu_it_checks_cpu_and_says_why_not_the_rest(check, monkeypatch):
    monkeypatch.setattr(backends, "DRIVER", "no-such-driver")
    status, text, results = check()
    assert (status, results) == (0, {"tile baseline float32": "ok", "cpu float32": "ok"})
    assert text.count("unavailable: there is no NVIDIA driver") == 2


def test_with_a_gpu_it_checks_every_backend_in_both_precisions(rivals_on_cpu, check):
    status, text, results = check()
    assert (status, list(results.values())) == (0, ["ok"] * 11)
    assert "GPU 0: Fake 100" in text
    targets = table(text.split("\n\n")[2], "random")
    assert [cells.count("-") for cells in targets.values()] == [1] * 5


def test_targets_are_against_the_best_of_torch_and_the_papers_tiles(tool, capsys, monkeypatch):
    options, cases = EngineOptions("cuda", "float16", device=1), []
    rows = [
        tool.Row(model, method, options, error=error, speed=speed)
        for model, method, error, speed in [
            ("rail", tool.BASELINE, 0, 1),
            ("rail16", tool.BASELINE, 0, 5),
            ("rail", tool.EAGER, 0, 20),
            ("rail", tool.COMPILED, 0, 40),
            ("rail", "cuda", 0, 100),
            ("rail", "tensorrt", 1, 200),
        ]
    ]
    timing = SimpleNamespace(pixels_per_second=1.5e9)
    monkeypatch.setattr(tool, "time_daemon", lambda case, *_: cases.append(case) or timing)
    monkeypatch.setattr(tool.scenes, "rail", lambda: None)
    tool.print_targets(rows, ["cuda", "tensorrt"], 8, 0)
    assert table(capsys.readouterr().out, "rail") == {"cuda float16": ["2.50", "20.00", "1.50"]}
    assert [(case.backend, case.cameras, case.settings) for case in cases] == [
        ("cuda", 8, 'precision = "float16"\ndevice = 1')
    ]


def test_a_backend_that_fails_is_shown_and_the_rest_are_still_checked(gpu, rivals_on_cpu, check):
    gpu.refused["parse"] = len(gpu_engine.PANELS)
    status, _, results = check()
    assert status == 1
    assert "cannot parse" in results.pop("tensorrt float16")
    assert set(results.values()) == {"ok"}


def test_scores_that_go_wrong_after_the_probe_fail_the_check(gpu, rivals_on_cpu, check):
    gpu.refused["replayed work"] = 1 + gpu_engine.STREAMS * len(gpu_engine.PANELS)
    gpu.hooks["reset"] = gpu.refused.clear
    status, _, results = check()
    assert (status, results["cuda float32"]) == (1, "FAILED: differs from cpu")
