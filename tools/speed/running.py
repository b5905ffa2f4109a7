"""A daemon in a process of its own, on loopback, for the tools that measure one."""

import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import psutil

ANY_PORT = "tcp://127.0.0.1:*"
SOCKETS = f'[http]\nlisten = "127.0.0.1:0"\n[publish]\nbind = "{ANY_PORT}"\n'
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def camera(name, model, extra="", backend="cpu"):
    keys = f'name = "{name}"\nbind = "{ANY_PORT}"\nmodel = "{model}"\nbackend = "{backend}"\n'
    return f"[[cameras]]\n{keys}{extra}\n"


class Running:
    def __init__(self, folder, process, started):
        self.folder, self.process = folder, psutil.Process(process.pid)
        while "ready:" not in (log := self.log):
            if process.poll() is not None:
                raise SystemExit(log)
            time.sleep(0.02)
        self.ready_seconds = time.monotonic() - started
        *self.endpoints, self.published = re.findall(r"tcp://[\d.:]+", log)
        self.url = re.search(r"http://[\d.:]+", log)[0]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    @property
    def peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    def metric(self, name, label=""):
        with _DIRECT.open(f"{self.url}/metrics") as response:
            text = response.read().decode()
        return sum(
            map(float, re.findall(rf"^linescan_{name}(?:{{.*{label}.*}})? (.+)", text, re.M))
        )

    def wait_for_lines(self, count, seconds=120):
        deadline = time.monotonic() + seconds
        while (lines := self.metric("lines_total")) < count and time.monotonic() < deadline:
            time.sleep(0.05)
        return lines


@contextmanager
def running(settings, cores=None, state_dir="state"):
    with tempfile.TemporaryDirectory() as name:
        folder, started = Path(name), time.monotonic()
        (folder / "linescan.toml").write_text(f'state_dir = "{state_dir}"\n{SOCKETS}{settings}')
        command = [sys.executable, "-m", "linescan", "run", "--config", folder / "linescan.toml"]
        pinned = ["taskset", "--cpu-list", cores] if cores else []
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen([*pinned, *command], stderr=log) as process,
        ):
            try:
                yield Running(folder, process, started)
            finally:
                process.terminate()
