"""The README's commands, taken from its text. Only the ports differ."""

import json
import os
import re
import shlex
import subprocess
import sysconfig
import tomllib

import cv2
import pytest

from linescan.acquire.simulator.mill import simulate_coil
from linescan.inference.model import load_model
from tests.manual.pages import ROOT, blocks
from tests.rig import PATIENCE, until
from tests.servers import free_port, program

README = ROOT / "README.md"
COMMANDS = [
    words
    for block in blocks(README, "sh")
    for line in block.splitlines()
    if (words := shlex.split(line, comments=True))
]
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
    "LINESCAN_HTTP__LISTEN": "127.0.0.1:0",
    "LINESCAN_PUBLISH__BIND": "tcp://127.0.0.1:*",
}


def command(*start):
    [words] = [words for words in COMMANDS if tuple(words[: len(start)]) == start]
    return words


def run(words, folder):
    result = subprocess.run(
        words, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def events(words, folder, kind):
    printed = map(json.loads, run(words, folder).splitlines())
    return [event for event in printed if event["type"] == kind]


def recipe(target):
    """What `make` would run in a fresh clone."""
    make, *arguments = command("make", target)
    plan = run([program(make), "-n", "--always-make", "--no-print-directory", *arguments], ROOT)
    return plan.splitlines()


@pytest.fixture(scope="module")
def coil():
    return cv2.vconcat([*simulate_coil(seed=1, lines=1024, patches=1).stretches()])


def test_no_command_is_left_out_of_these_tests():
    assert {" ".join(words[:2]) for words in COMMANDS} == {
        *("make demo", "make test", "uv tool"),
        *(f"linescan {name}" for name in ("inspect", "train", "run", "send", "events")),
    }


def test_what_is_installed_exists():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (ROOT / command("uv", "tool", "install")[-1] / "pyproject.toml").is_file()
    assert (ROOT / ".python-version").read_text().strip() in command("uv", "tool", "install")
    assert "linescan" in project["scripts"]
    named = re.findall(r"'\.\[([\w,]+)\]'", "\n".join([README.read_text(), *recipe("test")]))
    assert named and {*",".join(named).split(",")} <= project["optional-dependencies"].keys()


def test_make_test_installs_the_tools_and_runs_pytest():
    *preparing, last = recipe("test")
    assert any("install" in line and "[dev]" in line for line in preparing)
    assert last.startswith(".venv/bin/pytest")


def test_make_demo_installs_and_then_finds_cavities(tmp_path):
    *preparing, last = recipe("demo")
    assert any("install" in line and "--editable ." in line for line in preparing)
    assert "planted cavities" in run(shlex.split(last.removeprefix(".venv/bin/")), tmp_path)


def test_train_makes_a_model_of_class_folders(tmp_path, coil):
    for row, name in enumerate(("clean", "patch")):
        (tmp_path / "labelled" / name).mkdir(parents=True)
        for index in range(5):
            pixels = coil[48 * row :, 200 + 48 * index :][:40, :40] // (1 + row)
            cv2.imwrite(str(tmp_path / "labelled" / name / f"{index}.png"), pixels)
    run([*command("linescan", "train"), "--set", "steps=10", "--backbone", "none"], tmp_path)
    [model] = tmp_path.glob("*.onnx")
    assert load_model(model).spec.classes == ("clean", "patch")


def test_pictures_give_the_same_defects_through_inspect_and_through_the_daemon(tmp_path, coil):
    (tmp_path / "pictures").mkdir()
    cv2.imwrite(str(tmp_path / "pictures" / "coil.png"), coil)
    inspected = events(command("linescan", "inspect"), tmp_path, "defect")
    assert inspected and any((tmp_path / "drawn").rglob("*.png"))

    [settings], free = blocks(README, "toml"), f"tcp://127.0.0.1:{free_port()}"
    endpoint = tomllib.loads(settings)["cameras"][0]["bind"]
    name = settings.splitlines()[0].removeprefix("# ")
    (tmp_path / name).write_text(settings.replace(endpoint, free))
    send = command("linescan", "send")
    assert endpoint in send
    with subprocess.Popen(
        command("linescan", "run"), cwd=tmp_path, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True
    ) as daemon:
        try:
            assert any("ready" in line for line in daemon.stderr)
            run([free if word == endpoint else word for word in send], tmp_path)
            until(lambda: events(command("linescan", "events"), tmp_path, "piece"))
        finally:
            daemon.terminate()
        assert daemon.wait(PATIENCE) == 0

    def found(defects):
        return sorted((d["piece"], d["lines"], d["columns"], d["class"]) for d in defects)

    assert found(events(command("linescan", "events"), tmp_path, "defect")) == found(inspected)
