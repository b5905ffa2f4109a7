"""Inspect with no daemon: arrays, files and recordings, here or on a cluster."""
