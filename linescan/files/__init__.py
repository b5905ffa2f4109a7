"""Read and write users' files, apart from pictures, models and settings."""
