"""The `tensorrt` and `cuda` backends. Only `backends.py` knows when torch may be imported."""
