"""Where one segment ends and the surface goes on in another, look at both sides together."""
