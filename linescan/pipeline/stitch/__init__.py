"""From frames to unbroken lines."""
