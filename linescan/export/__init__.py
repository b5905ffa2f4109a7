"""Events, pictures, maps and reports, for people and other programs."""
