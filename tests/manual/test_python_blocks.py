"""Every Python block of the manual runs. A page's blocks run in order, and share their names."""

import json
import re
import subprocess
import sys
from contextlib import chdir
from types import GeneratorType

import pytest
import zmq

from linescan import Sender
from linescan.inference.model import load_model
from tests.manual.pages import ROOT, blocks
from tests.rig import linescan, until
from tests.toy import strip

PAGES = {page.name: found for page in ROOT.glob("docs/*.md") if (found := blocks(page, "python"))}
ENDPOINT = re.compile(r"tcp://[\w.]+:\d+")
NEED_A_DAEMON = {"access.md", "events.md", "python.md"}
SPOTTED = strip(256, 64, spots=[(40, 48, 8, 16)])


def code_of(page, endpoint):
    """Whatever address the page names, only the test's own is used."""
    code = "\n".join(PAGES[page])
    assert bool(ENDPOINT.search(code)) == bool(endpoint), f"{page} needs a test of its own"
    return ENDPOINT.sub(endpoint or "", code)


def run(page, folder, endpoint=None, **names):
    with chdir(folder):
        exec(compile(code_of(page, endpoint), page, "exec"), names)
    return names


def send_a_defect(rig):
    with Sender(rig.endpoints[0]) as sender:
        sender.send(SPOTTED)


@pytest.mark.parametrize("page", sorted(PAGES.keys() - NEED_A_DAEMON - {"models.md"}))
def test_a_page_that_assumes_nothing_runs(page, tmp_path):
    names = run(page, tmp_path)
    for value in names.values():
        if isinstance(value, GeneratorType):  # Nothing in it has run yet.
            next(value)


def test_a_changed_model_is_saved(tmp_path):
    model = run("models.md", tmp_path)["model"]
    [saved] = tmp_path.glob("*.onnx")
    assert load_model(saved).spec == model.spec != load_model("rail").spec


def test_the_sender_feeds_the_daemon_and_the_inspector_finds_cavities(rig, capsys):
    run("python.md", rig.folder, rig.start().endpoints[0], frames=[SPOTTED] * 2)
    [piece] = until(lambda: rig.events(type="piece"))
    assert piece["counts"] == {"spot": 2}
    *defects, verdict = capsys.readouterr().out.splitlines()
    assert any(line.startswith("cavity ") for line in defects) and verdict.startswith("hold ")


def test_the_subscriber_prints_defects(rig):
    """It never ends, so it has a process of its own."""
    command = [sys.executable, "-u", "-c", code_of("events.md", rig.start().published)]
    printed = rig.folder / "printed"
    with printed.open("w") as out, subprocess.Popen(command, stdout=out) as subscriber:
        try:
            until(lambda: send_a_defect(rig) or subscriber.poll() or "\n" in printed.read_text())
        finally:
            subscriber.kill()
    assert "'type': 'defect'" in printed.read_text()


def test_the_subscriber_with_keys_is_let_in(rig):
    assert linescan("keys", rig.folder / "keys", "mes").returncode == 0
    config = rig.configure()
    config.write_text(config.read_text().replace("[publish]\n", '[publish]\nkeys = "keys"\n'))
    rig.configure = lambda: config
    socket = run("access.md", rig.folder / "keys", rig.start().published)["socket"]
    try:
        assert socket.mechanism == zmq.CURVE
        until(lambda: send_a_defect(rig) or socket.poll(50))
        assert "id" in json.loads(socket.recv_multipart()[1])
    finally:
        socket.context.destroy(linger=0)
