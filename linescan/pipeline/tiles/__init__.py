"""From lines to the blocks that the detectors see."""
