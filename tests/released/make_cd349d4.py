"""Make the files in cd349d4/, as the release of that name wrote them.

Run it with commit cd349d4 installed, from the root of a checkout of that commit, whose `tests`
package it uses:

    PYTHONPATH=. .venv/bin/python PATH/TO/make_cd349d4.py PATH/TO/cd349d4

The files stand for what users have on disk, so never make them again with a later commit.
"""

import hashlib
import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from tests.rig import Rig, control_parts, frame_parts, linescan, until
from tests.toy import strip

WIDTH = 48
SCALE = {"mm_per_line": 1, "mm_per_column": 1}
PAIRED = SCALE | {"group": "pair", "side": "top"}
CAMERAS = [
    SCALE | {"name": "taped", "calibration": "taped.json", "record": {"keep": "always"}},
    SCALE | {"name": "mill"},
    PAIRED | {"name": "drive"},
    PAIRED | {"name": "operator", "offset_mm": 24},
]
# By this recipe, only the periodic mark holds the piece that has one.
LENIENT = {"pieces": ["marked"], "rules": [{"max_count": 100}]}
SETTINGS = {"rolls": "rolls.csv", "recipes": {"lenient": LENIENT}}


def steel(lines, *tops, left=16):
    return strip(lines, WIDTH, spots=[(top, top + 8, left, left + 8) for top in tops])


def output(*arguments):
    result = linescan(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Camera:
    """Numbers its lines, and waits until the daemon has taken each message."""

    def __init__(self, rig, name):
        self.rig, self.name = rig, name
        self.socket = rig.pusher([camera["name"] for camera in CAMERAS].index(name))

    def begin(self, stream):
        self.stream, self.line = stream, 0
        return self

    def send(self, pixels, **header):
        self._put(frame_parts(pixels, stream=self.stream, line=self.line, **header))
        self.line += len(pixels)
        return self

    def end(self):
        self._put(control_parts("end", stream=self.stream, line=self.line))
        return self

    def _put(self, parts):
        before = self.rig.metric("messages_total", camera=self.name)
        self.socket.send_multipart(parts)
        until(lambda: self.rig.metric("messages_total", camera=self.name) > before)


def calibrate(folder):
    rng = np.random.default_rng(0)
    for name, level in (("dark", 3), ("flat", np.linspace(196, 200, WIDTH))):
        pixels = rng.normal(level, 0.5, (64, WIDTH)).round().astype(np.uint8)
        cv2.imwrite(str(folder / f"{name}.png"), pixels)
    captures = "--dark", folder / "dark.png", "--flat", folder / "flat.png"
    output("calibrate", *captures, "--out", folder / "taped.json")


def play_until_stopped(rig):
    taped = Camera(rig, "taped").begin("a")
    taped.send(steel(256, 40, 120, 200), piece="reviewed", position_mm=[0, 256]).end()
    taped.send(np.zeros((128, WIDTH, 1), np.uint8), position_mm=[256, 384])
    taped.send(steel(128, 40), piece="stopped", position_mm=[384, 512])
    taped.send(steel(64), position_mm=[512, 512])
    taped.send(steel(128), position_mm=[512, 576])
    taped.send(steel(32), position_mm=[576, 576])
    taped.send(steel(128, 64), position_mm=[576, 704]).end()
    taped.begin("b").send(steel(128, 40), piece="restarted")
    taped.begin("c").send(steel(128), piece="restarted").end()

    mill = Camera(rig, "mill")
    mill.begin("d").send(steel(3000, *range(200, 3000, 400)), piece="marked").end()
    mill.begin("e").send(steel(1000, 640), piece="two coils").end()
    mill.begin("f").send(steel(256), piece="clean").end()
    mill.begin("g").send(steel(128), piece="holed")
    mill.line += 64
    mill.send(steel(128, 40)).end()
    mill.begin("k").send(steel(128), piece="lost its tail")
    mill.line += 64
    mill.send(steel(128, 40), piece="lost its head").end()

    Camera(rig, "drive").begin("h").send(steel(256, 80, left=32), piece="seen twice").end()
    until(lambda: rig.events(type="piece", camera="drive"))
    Camera(rig, "operator").begin("h").send(steel(256, 80, left=8), piece="seen twice").end()
    until(lambda: rig.events(type="piece", camera="operator"))

    decisions = [
        {"decision": "confirmed"},
        {"decision": "rejected"},
        {"decision": "reclassified", "class": "dent"},
    ]
    defects = rig.events(type="defect", piece="reviewed")
    reviews = [{"id": d["id"]} | each for d, each in zip(defects, decisions, strict=True)]
    assert rig.post("/api/reviews", {"by": "shift inspector", "reviews": reviews})[0] == 200

    mill.begin("i").send(steel(256, 40), piece="cut short")
    taped.begin("l").send(steel(128, 40), piece="resumed")


def main(out, scratch):
    rig = Rig(scratch)
    calibrate(scratch)
    (scratch / "rolls.csv").write_text("name,diameter_mm\nF6,95.5\nF7,127.3\n")
    try:
        play_until_stopped(rig.spawn(*CAMERAS, **SETTINGS))
        assert rig.stop() == 0
        rig.spawn(*CAMERAS, **SETTINGS)
        Camera(rig, "taped").begin("m").send(steel(128), piece="resumed").end()
        until(lambda: rig.events(type="piece", piece="resumed")[0]["revision"])
        Camera(rig, "mill").begin("j").send(steel(512, 40), piece="killed")
        until(lambda: rig.events(type="defect", piece="killed"))
        rig.wait_for_lines(1, camera="mill")
        rig.process.kill()
    finally:
        rig.close()

    # Not `state`, which git ignores. A backup folds in the write-ahead log that the kill left.
    shutil.copytree(rig.state / "recordings", out / "stored" / "recordings")
    with (
        closing(sqlite3.connect(rig.state / "events.sqlite")) as store,
        closing(sqlite3.connect(out / "stored" / "events.sqlite")) as copy,
    ):
        store.backup(copy)
    for name in ("grey.onnx", "taped.json", "rolls.csv", "linescan.toml"):
        shutil.copy(scratch / name, out)
    (out / "events.jsonl").write_text(output("events", "--config", rig.config, "--revisions"))
    output("events", "--config", rig.config, "--pictures", scratch / "pictures")
    digests = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted((scratch / "pictures").iterdir())
    }
    (out / "pictures.json").write_text(json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
