"""Close the loop once, on simulated rail: review, retrain, reload. See docs/console.md.

python tools/review_loop.py [-- TRAIN OPTIONS]

The rail has oil stains, of a kind that the model has never seen. A script stands in for the
reviewer: it knows where the cavities were planted, and says so through the API.
"""

import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np

from linescan import Sender
from linescan.acquire.simulator import simulate_rail
from linescan.core.geometry import Box, Span
from linescan.inference.model import load_model, save_model

COMMAND = [sys.executable, "-m", "linescan"]
SETTINGS = """
state_dir = "state"
http = { listen = "127.0.0.1:0" }
publish = { bind = "tcp://127.0.0.1:*" }
cameras = [{ name = "rail", bind = "tcp://127.0.0.1:*", model = "model.onnx" }]
"""
LINES, WIDTH, CAVITIES, STAINS = 512, 320, 5, 5
FIRST = 1 << 44  # Far from the seeds that the shipped models learned from.
REVIEWED, FRESH = range(FIRST, FIRST + 120), range(FIRST + 1000, FIRST + 1120)


def stained_rail(seed):
    """A film of oil reflects red at its front and blue at its back, and darkens neither."""
    strip, rng = simulate_rail(seed, LINES, WIDTH, cavities=CAVITIES), np.random.default_rng(seed)
    light, taken = strip.pixels.astype(np.float32), list(strip.cavities)
    while len(taken) < len(strip.cavities) + STAINS:
        size = rng.integers(10, 26, 2)
        corner = rng.integers(0, [LINES, WIDTH] - size)
        box = Box(*map(Span, corner.tolist(), (corner + size).tolist(), strict=True))
        if not any(map(Box(*(span.widened(16) for span in box)).overlaps, taken)):
            y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in size), indexing="ij")
            film = np.clip(3 - 3 * np.hypot(y, x), 0, 1) * rng.uniform(0.5, 1)
            colours = np.dstack([np.clip(0.2 - 2 * y, 0, 1), np.clip(0.2 + 2 * y, 0, 1)])
            light[box.lines.slice, box.columns.slice] *= 1 + film[:, :, None] * colours
            taken.append(box)
    return light.clip(0, 255).astype(np.uint8), strip.cavities


class Line:
    """The daemon, seen only through its sockets."""

    def __init__(self, process):
        self._process = process
        log = self.log_until("ready")
        self._endpoint, self._url = (re.search(rf"{s}://[\d.:]+", log)[0] for s in ("tcp", "http"))

    def log_until(self, word):
        log = ""
        while word not in log:
            if not (line := self._process.stderr.readline()):
                raise SystemExit(log)
            log += line
        return log

    def api(self, path, body=None):
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self._url}/api/{path}", data, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def inspect(self, name, strips):
        """Give each defect's id with whether it is a cavity, and how many cavities were found."""
        real, found = {}, 0
        with Sender(self._endpoint, timeout=60) as camera:
            for number, (pixels, _) in enumerate(strips):
                camera.send(pixels, piece=f"{name}-{number}")
        while not self.api(f"pieces?name={name}-{len(strips) - 1}")["items"]:
            time.sleep(0.2)
        for number, (_, cavities) in enumerate(strips):
            boxes = {
                defect["id"]: Box(
                    Span(*(line - number * LINES for line in defect["lines"])),
                    Span(*defect["columns"]),
                )
                for defect in self.api(f"defects?piece={name}-{number}&limit=1000")["items"]
            }
            real |= {key: any(map(box.overlaps, cavities)) for key, box in boxes.items()}
            found += sum(any(map(cavity.overlaps, boxes.values())) for cavity in cavities)
        return real, found

    def review(self, real):
        words = {True: "confirmed", False: "rejected"}
        reviews = [{"id": key, "decision": words[is_real]} for key, is_real in real.items()]
        for first in range(0, len(reviews), 1000):
            self.api("reviews", {"by": "script", "reviews": reviews[first : first + 1000]})


def close_the_loop(folder, process):
    line, fresh = Line(process), list(map(stained_rail, FRESH))
    real, _ = line.inspect("reviewed", list(map(stained_rail, REVIEWED)))
    line.review(real)
    print(f"Reviewed {len(real)} defects, and confirmed {sum(real.values())}", flush=True)
    results = {"before": line.inspect("before", fresh)}
    train = ["train", folder / "state", "--from", "rail", "--out", folder / "new.onnx"]
    subprocess.run([*COMMAND, *train, *sys.argv[2:]], check=True)
    shutil.move(folder / "new.onnx", folder / "model.onnx")
    process.send_signal(signal.SIGHUP)
    line.log_until("reloaded")
    results["after"] = line.inspect("after", fresh)
    planted = sum(len(cavities) for _, cavities in fresh)
    print(f"\nOn fresh rail with {planted} cavities and {STAINS * len(fresh)} stains:\n")
    print("| | False events | Cavities found |\n| --- | --- | --- |")
    for when, (real, found) in results.items():
        print(f"| {when} | {len(real) - sum(real.values())} | {found} ({found / planted:.1%}) |")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_model(load_model("rail"), folder / "model.onnx")
        (folder / "linescan.toml").write_text(SETTINGS)
        run = [*COMMAND, "run", "--config", folder / "linescan.toml"]
        with subprocess.Popen(run, stderr=subprocess.PIPE, text=True) as process:
            try:
                close_the_loop(folder, process)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
