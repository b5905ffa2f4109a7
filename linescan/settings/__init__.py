"""The settings file, and what it gives each camera."""
