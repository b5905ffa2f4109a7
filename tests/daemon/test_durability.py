"""An event is on the disk, and not only in the kernel's cache, before anyone is told of it.

SIGKILL cannot show the difference, and a power cut would.
"""

import re
import subprocess

import psutil
import pytest

from linescan import Sender
from linescan.store.store import Store
from tests import rig as rigging
from tests.rig import COMMAND, PATIENCE
from tests.servers import program
from tests.toy import strip

FULL = 2  # With a write-ahead log, NORMAL may lose the last commits.
WRITES = "write,writev,pwrite64,pwritev,sendto,sendmsg"


def test_a_new_store_and_a_reopened_one_sync_every_commit(tmp_path):
    for _ in range(2):
        with Store(tmp_path) as store:
            assert store.db.execute("PRAGMA synchronous").fetchone()[0] >= FULL


def test_the_daemon_syncs_an_event_between_writing_and_publishing_it(rig, monkeypatch):
    trace = rig.folder / "trace"
    strace = [program("strace"), "-f", "--seccomp-bpf", "-yy", "-s8192", f"-o{trace}"]
    strace += [f"-etrace={WRITES},fsync,fdatasync"]
    if (tried := subprocess.run([*strace, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"this machine does not let a process be traced: {tried.stderr}")
    monkeypatch.setattr(rigging, "COMMAND", [*strace, *COMMAND])
    [daemon] = psutil.Process(rig.spawn().process.pid).children()
    try:
        subscriber = rig.subscriber()
        with Sender(rig.endpoints[0]) as sender:
            sender.send(strip(256, 64, spots=[(40, 48, 8, 16)]))
        assert subscriber.recv_multipart()[0] == b"defect"
    finally:
        daemon.terminate()  # strace would not pass the signal on.
        rig.process.wait(PATIENCE)

    [defect], calls = rig.events(type="defect"), trace.read_text().splitlines()
    naming = [(at, call) for at, call in enumerate(calls) if defect["id"] in call]
    written = next(at for at, call in naming if re.search(r"\(\d+<[^>]*events\.sqlite", call))
    published = next(at for at, call in naming if re.search(r"\(\d+<(TCP|socket)", call))
    synced = re.compile(r"sync\(\d+<[^>]*events\.sqlite")
    assert any(map(synced.search, calls[written:published]))
