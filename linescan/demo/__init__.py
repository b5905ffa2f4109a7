"""The scenes of `linescan demo`: simulated cameras, and the real daemon."""
