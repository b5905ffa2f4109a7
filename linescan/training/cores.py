"""Train on no more threads than there are cores free.

torch's threads spin while they wait for each other, so one without a core stalls them all.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

LOOK_EVERY_SECONDS = 1
RETRY_SECONDS = 60
CROWDED = 0.4  # Threads that wait for a core, on average.


class Threads:
    """Gives up as many threads as have had to wait, and now and then tries them all again."""

    def __init__(self) -> None:
        self.most = torch.get_num_threads()
        self._looked = self._changed = time.monotonic()
        self._waited = seconds_waited()

    def adjust(self) -> None:
        now = time.monotonic()
        if self.most == 1 or now - self._looked < LOOK_EVERY_SECONDS:
            return
        waited, count = seconds_waited(), torch.get_num_threads()
        waiting = (waited - self._waited) / (now - self._looked)
        self._looked, self._waited = now, waited
        if waiting > CROWDED and count > 1:
            count = max(count - max(round(waiting), 1), 1)
        elif now - self._changed > RETRY_SECONDS:
            count = self.most
        else:
            return
        self._changed = now
        torch.set_num_threads(count)


@contextmanager
def free_threads() -> Iterator[Threads]:
    threads = Threads()
    try:
        yield threads
    finally:
        torch.set_num_threads(threads.most)


def seconds_waited() -> float:
    """How long this process's threads have been ready to run with no core. Only Linux tells."""
    total = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # The thread has ended.
            total += int(file.read_text().split()[1])
    return total / 1e9
