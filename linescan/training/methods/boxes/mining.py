"""Find the sound places that the network is most inclined to flag, and the defects least."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from linescan.core.frame import Scores
from linescan.core.spec import ModelSpec
from linescan.pipeline.tiles.preprocess import normalise, pad
from linescan.training.methods.boxes.canvas import Canvas
from linescan.training.methods.boxes.crops import Hard, Mark, Place
from linescan.training.methods.boxes.loss import alarm_logits

PIXELS_PER_PLACE = 40_000  # One hard place is kept for this many pixels searched,
DEFECTS_PER_MARK = 10  # and one hard defect for this many.
FEWEST = 100
MOST_PER_PICTURE = 4  # Times its share: a picture with unlabelled defects must not fill the list.


def mine(
    network: nn.Module, canvases: Sequence[Canvas], spec: ModelSpec, pixels: int, rng: Generator
) -> Hard:
    """Search pictures drawn at random, until about this many pixels have been seen."""
    order = rng.permutation(len(canvases))
    sizes = np.array([canvases[index].targets.size for index in order.tolist()])
    searched = sizes.cumsum() - sizes < pixels
    wanted = max(FEWEST, int(sizes[searched].sum()) // PIXELS_PER_PLACE)
    most = MOST_PER_PICTURE * -(-wanted // int(searched.sum()))
    places: list[tuple[float, Place]] = []
    marks: list[tuple[float, Mark]] = []
    network.eval()
    for index in order[searched].tolist():
        alarm = _alarm_map(network, canvases[index], spec)
        places += _false_peaks(alarm, canvases[index], spec, most)
        marks += _doubts(alarm, canvases[index], spec)
    network.train()
    return Hard(_worst(places, wanted), _worst(marks, max(FEWEST, len(marks) // DEFECTS_PER_MARK)))


@torch.no_grad()
def _alarm_map(network: nn.Module, canvas: Canvas, spec: ModelSpec) -> Scores:
    """The log odds of a defect, for the tiles centred on every `stride`-th pixel."""
    half = (spec.tile // 2, spec.tile - 1 - spec.tile // 2)
    planes = normalise(pad(canvas.pixels.transpose(2, 0, 1), half, half), spec.normalisation)
    pixels = torch.tensor(planes[None], device=next(network.parameters()).device).float()
    return alarm_logits(network(pixels), len(spec.clean))[0].numpy(force=True)


def _false_peaks(
    alarm: Scores, canvas: Canvas, spec: ModelSpec, most: int
) -> Iterator[tuple[float, Place]]:
    sound = canvas.targets[:: spec.stride, :: spec.stride] < len(spec.clean)
    # The skirt of a defect is no peak, and is seen often enough in that defect's own crops.
    peaks = np.argwhere(sound & (alarm == cv2.dilate(alarm, np.ones((3, 3), np.uint8))))
    for row, cell in peaks[np.argsort(-alarm[*peaks.T])[:most]].tolist():
        yield float(alarm[row, cell]), Place(canvas, row * spec.stride, cell * spec.stride)


def _doubts(alarm: Scores, canvas: Canvas, spec: ModelSpec) -> Iterator[tuple[float, Mark]]:
    for number, box in canvas.marks:
        if number >= len(spec.clean):
            cells = (slice(start // spec.stride, stop // spec.stride + 1) for start, stop in box)
            yield -float(alarm[*cells].max()), Mark(canvas, number, box)


def _worst[Item](scored: list[tuple[float, Item]], count: int) -> list[Item]:
    return [item for _, item in sorted(scored, key=itemgetter(0), reverse=True)[:count]]
