"""Whether the loops are turning, and whether the daemon can do its job."""

import os
import socket
import time
from contextlib import suppress

STALL_SECONDS = 10


class Health:
    """Each thread writes only its own keys."""

    def __init__(self) -> None:
        self._beats: dict[str, float] = {}
        self._faults: dict[str, str] = {"daemon": "starting"}

    def beat(self, loop: str) -> None:
        self._beats[loop] = time.monotonic()

    def set_fault(self, part: str, fault: str | None) -> None:
        if fault is None:
            self._faults.pop(part, None)
        else:
            self._faults[part] = fault

    @property
    def stalls(self) -> list[str]:
        return self.stalled_for(STALL_SECONDS)

    def stalled_for(self, seconds: float) -> list[str]:
        now = time.monotonic()
        return [
            f"{loop}: stalled for {now - beat:.0f} s"
            for loop, beat in self._beats.copy().items()
            if now - beat > seconds
        ]

    @property
    def faults(self) -> list[str]:
        return [f"{part}: {fault}" for part, fault in self._faults.copy().items()] + self.stalls


def tell_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
