"""Fixes from a GNSS receiver."""
