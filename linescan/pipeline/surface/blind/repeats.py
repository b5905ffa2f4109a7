"""Find runs of lines that recur exactly. A sensor's noise never does."""

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes

RECALLED_LINES = 4096
RUN_LINES = 4
# Lines that hardly differ from their neighbours, as black ones do, recur by chance.
CHANGED_PIXELS = 8

Checksums = NDArray[np.uint32]  # [channels, lines]


class Repeats:
    """Of one stream."""

    def __init__(self, channels: int) -> None:
        self._recalled = np.empty((channels, 0), np.uint32)

    def push(self, checksums: Checksums, planes: Bytes) -> NDArray[np.intp]:
        """Take the checksums of the last lines of `planes`, and give those lines that recur.

        They are counted from the top of `planes`. A run may begin before the new lines.
        """
        held = np.concatenate([self._recalled, checksums], axis=1)
        self._recalled = held[:, 1 - RECALLED_LINES - RUN_LINES :]
        repeated = [np.empty(0, np.intp)]
        for plane, own, ordered in zip(planes, held, np.sort(held), strict=True):
            twice = ordered[1:][ordered[1:] == ordered[:-1]]
            if len(twice) < RUN_LINES:
                continue
            lasts = _ends_of_recurring_runs(own, twice) + len(plane) - len(own)
            lasts = lasts[lasts >= max(len(plane) - checksums.shape[1], RUN_LINES - 1)]
            if len(lasts):
                runs = lasts[:, None] - np.arange(RUN_LINES)
                repeated.append(runs[_changes(plane, runs[:, :-1]).all(axis=1)].ravel())
        return np.concatenate(repeated)


def _ends_of_recurring_runs(checksums: Checksums, twice: Checksums) -> NDArray[np.intp]:
    lasts = np.flatnonzero(np.isin(checksums[RUN_LINES - 1 :], twice)) + RUN_LINES - 1
    keys = np.zeros(len(lasts), np.uint64)
    for back in range(RUN_LINES):
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + checksums[lasts - back]
    order = np.argsort(keys, kind="stable")
    lasts = lasts[order]
    return np.asarray(lasts[1:][(np.diff(keys[order]) == 0) & (np.diff(lasts) <= RECALLED_LINES)])


def _changes(plane: Bytes, lines: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether each of the lines differs enough from the one before it."""
    first, last = lines.min(), lines.max()
    changed = np.count_nonzero(plane[first : last + 1] != plane[first - 1 : last], axis=1)
    return np.asarray(changed[lines - first] >= CHANGED_PIXELS)
