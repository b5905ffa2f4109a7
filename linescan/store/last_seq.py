"""Remember the last `seq` outside the store, so that no store that replaces it uses one again."""

import os
from contextlib import suppress
from pathlib import Path

FILE_NAME = "last-seq"


def read_last_seq(state_dir: Path) -> int:
    try:
        return int((state_dir / FILE_NAME).read_bytes())
    except OSError, ValueError:
        return 0


def write_last_seq(state_dir: Path, seq: int) -> None:
    """In place and with no sync, since it is for every commit. A power cut leaves it behind."""
    with suppress(OSError):
        file = os.open(state_dir / FILE_NAME, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.write(file, b"%019d\n" % seq)
        finally:
            os.close(file)
