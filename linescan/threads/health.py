"""Whether the daemon's threads are working, and whether it can do its job."""

import time
from typing import Literal, NamedTuple

STALL_SECONDS = 10


class Stall(NamedTuple):
    thread: str
    problem: Literal["stalled", "dead"]
    seconds: float  # Since it was last known to work.

    def __str__(self) -> str:
        return f"{self.thread}: {self.problem} for {self.seconds:.0f} s"


class Health:
    """Each thread writes only its own keys."""

    def __init__(self) -> None:
        self._beats: dict[str, float] = {}
        self._deaths: dict[str, float] = {}
        self._faults: dict[str, str] = {"daemon": "starting"}

    def beat(self, thread: str) -> None:
        """Once it has begun to, a thread must go on beating."""
        self._beats[thread] = time.monotonic()

    def died(self, thread: str) -> None:
        self._deaths[thread] = time.monotonic()

    def set_fault(self, part: str, fault: str | None) -> None:
        if fault is None:
            self._faults.pop(part, None)
        else:
            self._faults[part] = fault

    @property
    def stalls(self) -> list[Stall]:
        now, deaths = time.monotonic(), self._deaths.copy()
        return [Stall(thread, "dead", now - death) for thread, death in deaths.items()] + [
            Stall(thread, "stalled", now - beat)
            for thread, beat in self._beats.copy().items()
            if now - beat > STALL_SECONDS and thread not in deaths
        ]

    @property
    def faults(self) -> list[str]:
        own = [f"{part}: {fault}" for part, fault in self._faults.copy().items()]
        return [*own, *map(str, self.stalls)]
