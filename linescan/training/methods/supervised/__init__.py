"""Learn a screen and a verifier from class folders, boxes, masks and reviews, mixed as they come.

See docs/training.md.
"""

from linescan.training.methods.supervised.method import train
from linescan.training.methods.supervised.recipe import Recipe

__all__ = ["Recipe", "train"]
