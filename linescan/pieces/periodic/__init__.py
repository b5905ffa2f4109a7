"""Periodic marks: see docs/periodic-marks.md."""
