"""Keep a camera's messages for replay: see docs/recording.md."""
