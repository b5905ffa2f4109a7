"""Carry messages over ZeroMQ."""
