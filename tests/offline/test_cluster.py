"""`inspect --ray`, on a real Ray with one node on loopback."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import psutil
import pytest

from tests.rig import COMMAND, linescan, until
from tests.toy import strip

HEAD = """
import ray, sys
context = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cluster():
    with tempfile.TemporaryDirectory() as home:  # Short, for the sake of its sockets' paths.
        # Without this file Ray asks cloud metadata services where it is, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        env = os.environ | {"HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}
        env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Keeps it on loopback.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", HEAD], env=env, **pipes) as head:
            yield head.stdout.readline().strip(), psutil.Process(head.pid), env


def test_a_cluster_that_loses_a_worker_gives_exactly_the_events_of_a_local_run(rig, cluster):
    address, head, env = cluster
    (folder := rig.folder / "coils").mkdir()
    for number in range(24):
        pixels = strip(256, 64, spots=[(8 * number, 8 * number + 8, 8, 16)] * (number % 3))
        cv2.imwrite(str(folder / f"{number:02}.png"), pixels)
    (folder / "07.png").write_text("damaged")
    arguments = ["inspect", "coils", "last.png", "--model", "grey.onnx"]
    last, picture = rig.folder / "last.png", (folder / "01.png").read_bytes()
    last.write_bytes(picture)
    local = linescan(*arguments, cwd=rig.folder)

    last.unlink()
    os.mkfifo(last)  # The worker that opens this waits, and can be caught in the act.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    spread = subprocess.Popen(
        [*COMMAND, *arguments, "--ray", address], cwd=rig.folder, env=env, **pipes
    )

    def waiting_worker():
        for process in head.children(recursive=True):
            wchan = Path(f"/proc/{process.pid}/wchan")
            if wchan.exists() and wchan.read_text() in ("wait_for_partner", "fifo_open"):
                return process
        return None

    worker = until(waiting_worker)
    last.unlink()
    last.write_bytes(picture)
    worker.kill()
    out, err = spread.communicate(timeout=120)
    assert out.count('"type":"piece"') == 24
    assert (out.splitlines(), spread.returncode) == (local.stdout.splitlines(), 1)
    assert local.stderr.strip() in err
