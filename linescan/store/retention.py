"""Keep the state folder within its age and size: recordings go first, then pictures, then events.

It runs on the writer's thread, in steps short enough to delay no event.
"""

import logging
import math
import shutil
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from linescan.acquire.recording.format import SUFFIX
from linescan.store.pruning import Pruning
from linescan.store.store import Store

SWEEP_SECONDS = 10.0
RESERVE_BYTES = 256 << 20  # Of the disk. Recordings give way to leave this much for events.
LONGEST_SLEEP_SECONDS = 31 * 86_400  # Longer between two runs is more likely a wrong clock.

log = logging.getLogger(__name__)


class Limits(NamedTuple):
    bytes: float
    event_seconds: float = math.inf
    picture_seconds: float = math.inf  # Also of recordings.


class _Recording(NamedTuple):
    modified: float
    size: int
    path: Path


class Retention:
    def __init__(
        self, store: Store, limits: Limits, delivered: Callable[[], float] = lambda: math.inf
    ) -> None:
        """`delivered` gives the `seq` that a consumer has."""
        self._pruning, self._folder, self.limits = Pruning(store), store.path.parent, limits
        self._delivered = delivered
        self.dropped: Counter[str] = Counter()
        self.used: dict[str, int] = {}
        self.disk_bytes, _, self.free_bytes = shutil.disk_usage(self._folder)
        self._due = 0.0
        self._epoch: float | None = None

    def step(self) -> None:
        """Raises `StoreError`."""
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + SWEEP_SECONDS
        limits, pruning = self.limits, self._pruning
        # Recordings need no working store, and dropping them may be what mends it.
        excess = self._drop_recordings(-math.inf)
        age = self._age()
        old_pictures, saved_at = pruning.reached_by(age - limits.picture_seconds)
        old_events, _ = pruning.reached_by(age - limits.event_seconds)
        if old_pictures:
            excess = self._drop_recordings(saved_at)
        delivered = self._delivered()
        if (dropped := pruning.drop_pictures(math.inf if excess > 0 else old_pictures)) is not None:
            self.dropped["pictures"] += dropped
        elif dropped := pruning.drop_events(
            delivered if excess > 0 else min(old_events, delivered)
        ):
            self.dropped["events"] += dropped
        elif excess > 0 and (dropped := pruning.drop_events(math.inf)):
            self.dropped["undelivered_events"] += dropped
            log.error("retention: the store is full, and %d undelivered events are gone", dropped)
        if dropped is not None:
            self._due = 0  # There may be more.

    def _age(self) -> float:
        """Seconds on a clock of the store's own, which a jump of the real one does not move."""
        if self._epoch is None:
            age, wall = self._pruning.last_checkpoint() or (0, time.time())
            asleep = time.time() - wall
            self._epoch = time.monotonic() - age - asleep * (0 < asleep < LONGEST_SLEEP_SECONDS)
        age = time.monotonic() - self._epoch
        self._pruning.checkpoint(age, time.time())
        return age

    def _drop_recordings(self, saved_before: float) -> float:
        """Give the bytes by which the folder is still too large."""
        finished, in_use = self._recordings()
        self.used = {"store": self._pruning.size(), "recordings": in_use}
        self.used["recordings"] += sum(recording.size for recording in finished)
        with suppress(OSError):  # The folder may have been deleted.
            self.disk_bytes, _, self.free_bytes = shutil.disk_usage(self._folder)
        short = RESERVE_BYTES - self.free_bytes
        for modified, size, path in sorted(finished):
            if sum(self.used.values()) > self.limits.bytes or short > 0 or modified < saved_before:
                with suppress(OSError):
                    path.unlink()
                    self.used["recordings"] -= size
                    self.dropped["recordings"] += 1
                    short -= size
        return self.used["store"] - self.limits.bytes

    def _recordings(self) -> tuple[list[_Recording], int]:
        """Each camera's newest may still be written to."""
        finished, in_use = [], 0
        for folder in self._folder.glob("recordings/*/"):
            found = []
            for path in sorted(folder.glob(f"*Z{SUFFIX}")):
                with suppress(OSError):
                    found.append(_Recording(path.stat().st_mtime, path.stat().st_size, path))
            finished += found[:-1]
            in_use += found[-1].size if found else 0
        return finished, in_use
