"""Read pictures as bytes, with the channels that they really have."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from linescan.acquire.images import read_image
from linescan.core.frame import USUAL_CHANNELS, Bytes
from linescan.pipeline.tiles.preprocess import planes_of, to_bytes
from linescan.training.example import Example

EMPTY_GREEN = 0.05  # Of the weaker other channel. JPEG leaks a little colour into it.

log = logging.getLogger(__name__)


def read_pages(file: Path, bits: int | None) -> list[Bytes]:
    pages = read_image(file, bits)
    return [_without_empty_green(to_bytes(page.pixels, page.bits)) for page in pages]


def with_common_channels(examples: Sequence[Example]) -> list[Example]:
    """Give every picture the channels that most have, since a model has one kind of input."""
    [(usual, count)] = Counter(example.pixels.shape[2] for example in examples).most_common(1)
    if count < len(examples):
        odd = next(example for example in examples if example.pixels.shape[2] != usual)
        log.warning(
            "most pictures are %s; converting the %d that are not, such as %s",
            "/".join(USUAL_CHANNELS[usual]),
            len(examples) - count,
            odd.name,
        )
    return [replace(example, pixels=_converted(example, usual)) for example in examples]


def _without_empty_green(pixels: Bytes) -> Bytes:
    """A file cannot hold two channels, so red and blue are saved with green left empty."""
    red, green, blue, _ = cv2.mean(pixels)
    if pixels.shape[2] == 3 and green <= EMPTY_GREEN * min(red, blue):
        return np.ascontiguousarray(pixels[:, :, ::2])
    return pixels


def _converted(example: Example, channels: int) -> Bytes:
    match example.pixels.shape[2], channels:
        case have, want if have == want:
            return example.pixels
        case 3, 2:
            return np.ascontiguousarray(example.pixels[:, :, ::2])
        case 2, 3:
            return np.insert(example.pixels, 1, 0, axis=2)
    return np.dstack([planes_of(example.frame, ["grey"])["grey"]] * channels)
