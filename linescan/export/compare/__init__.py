"""Compare two runs over one track."""
