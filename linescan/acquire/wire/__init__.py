"""Frames and control messages as bytes, with no I/O: see docs/frames.md."""
