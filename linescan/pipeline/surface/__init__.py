"""Find which lines and columns there are to inspect."""
