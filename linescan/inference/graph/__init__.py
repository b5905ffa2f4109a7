"""Read, rewrite and write the graphs of networks."""
