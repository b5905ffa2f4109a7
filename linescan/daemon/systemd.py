"""Report the daemon's state to systemd, if that is what started it."""

import os
import socket
from contextlib import suppress


def notify_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
