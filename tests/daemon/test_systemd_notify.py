"""What the daemon tells systemd, over a real notification socket."""

import os
import socket
import tempfile

from tests.rig import PATIENCE


def lines_from(link):
    while True:
        yield from link.recv(4096).decode().splitlines()


def test_it_says_ready_then_keeps_feeding_the_watchdog_then_says_stopping(rig):
    # pytest's own folders may be too long for a socket's address.
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(address := f"{folder}/notify")
        systemd.settimeout(PATIENCE)
        rig.spawn(env=os.environ | {"NOTIFY_SOCKET": address})
        told = lines_from(systemd)

        assert next(told) == "READY=1"
        assert rig.get("/readyz")[0] == 200
        assert [next(told), next(told)] == ["WATCHDOG=1"] * 2
        rig.process.terminate()
        assert next(line for line in told if line != "WATCHDOG=1") == "STOPPING=1"
        assert rig.process.wait(PATIENCE) == 0
