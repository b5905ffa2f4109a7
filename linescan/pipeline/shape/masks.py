"""Grow and clean masks of [lines, columns]."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes

Mask = NDArray[np.bool_]

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


def grown(mask: Mask, lines: int, columns: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), square(lines, columns)).view(np.bool_)


def without_specks(mask: Mask) -> Mask:
    """Drop what is under three pixels wide, such as the sliver that a wandering edge leaves."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _CROSS).view(np.bool_)


def thick_part(mask: Mask) -> Mask:
    """Drop what is under seven pixels wide."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _DISC).view(np.bool_)


@cache
def square(lines: int, columns: int) -> Bytes:
    """A kernel that reaches so far each way."""
    return np.ones((2 * lines + 1, 2 * columns + 1), np.uint8)
