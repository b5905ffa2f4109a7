"""Cut a block into panels of whole tiles, which the dense form scores one at a time."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec
from linescan.inference.graph.layers import Pair

# What a GPU could score in the time that it takes to queue a panel. An estimate, not a measurement.
LAUNCH_PIXELS = 1 << 17


class Panel(NamedTuple):
    first_row: int
    pixels: Bytes  # [channels, lines, columns]
    logits: Scores  # [classes, rows, cells]: its part of the block's.


def extent_of(tiles: int, spec: ModelSpec) -> int:
    """The pixels that lie under so many neighbouring tiles."""
    return (tiles - 1) * spec.stride + spec.tile


def cheapest_size(sizes: Iterable[Pair], logits: Scores, spec: ModelSpec) -> Pair:
    """Sizes are in tiles. Large ones waste work on padding, small ones on margins and launches."""

    def cost(size: Pair) -> int:
        rows, cells = size
        count: int = -(-logits.shape[1] // rows) * -(-logits.shape[2] // cells)
        return count * (extent_of(rows, spec) * extent_of(cells, spec) + LAUNCH_PIXELS)

    return min(sizes, key=cost)


def panels_of(block: Bytes, logits: Scores, spec: ModelSpec, rows: int, cells: int) -> list[Panel]:
    panels = []
    for row, cell in product(range(0, logits.shape[1], rows), range(0, logits.shape[2], cells)):
        part = logits[:, row : row + rows, cell : cell + cells]
        lines, columns = (extent_of(tiles, spec) for tiles in part.shape[1:])
        pixels = block[:, row * spec.stride :, cell * spec.stride :][:, :lines, :columns]
        panels.append(Panel(row, pixels, part))
    return panels
