"""Find missing metal by its shape, with no model."""
