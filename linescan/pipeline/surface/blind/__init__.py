"""Notice a camera that sends lit, changing lines, and yet does not show the surface."""
