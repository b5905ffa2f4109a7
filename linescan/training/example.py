"""One labelled picture: what every data format is read into, and every method trains on."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import USUAL_CHANNELS, Bytes, Channel, Frame
from linescan.core.geometry import Box


@dataclass(frozen=True, eq=False)
class Label:
    name: str
    box: Box  # Inside the picture, and not empty.
    mask: NDArray[np.bool_] | None = None  # The size of the box, where the outline is known.


@dataclass(frozen=True, eq=False)
class Example:
    """A picture with neither labels nor a class is clean."""

    name: str  # Its path, for messages and reports.
    source: str  # Copies and crops of one picture share this, and stay on one side of a split.
    pixels: Bytes  # [lines, width, channels]: grey; red and blue; or red, green and blue.
    labels: tuple[Label, ...] = ()
    picture_class: str | None = None  # The defect class of the whole picture, where it has one.
    reviewed: bool = False  # Cut around an event, and so no sample of the surface at large.

    @property
    def channels(self) -> tuple[Channel, ...]:
        return USUAL_CHANNELS[self.pixels.shape[2]]

    @property
    def is_clean(self) -> bool:
        return not self.labels and self.picture_class is None

    @property
    def names(self) -> set[str]:
        """The classes that it shows."""
        return {label.name for label in self.labels} | ({self.picture_class or ""} - {""})

    def without(self, names: Collection[str]) -> Example:
        """The same picture, with these classes taken for no defect."""
        labels = tuple(label for label in self.labels if label.name not in names)
        own = None if self.picture_class in names else self.picture_class
        return replace(self, labels=labels, picture_class=own)

    @property
    def frame(self) -> Frame:
        name = self.name.encode(errors="backslashreplace").decode()  # A file's may not be UTF-8.
        return Frame(self.pixels, self.channels, stream=name, line=0, piece=name)
