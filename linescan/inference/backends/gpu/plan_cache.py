"""Keep TensorRT's plans between starts, since building one takes far longer than loading it.

The cache only saves time: nothing that goes wrong with it stops a backend from opening.
"""

import hashlib
import logging
import os
from pathlib import Path

import onnx

from linescan.files.atomic import write_atomically

DIGEST_BYTES = hashlib.sha256().digest_size

log = logging.getLogger(__name__)


def plan_path(folder: Path | None, graph: onnx.ModelProto, version: str, gpu: str) -> Path:
    """Name a plan by all that it depends on. A prepared graph holds its shape and precision."""
    if folder is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "linescan")
    key = hashlib.sha256(repr((version, gpu)).encode() + graph.SerializeToString())
    return folder / f"{key.hexdigest()[:32]}.plan"


def read_plan(path: Path) -> bytes | None:
    """A plan holds machine code, so a damaged one must never reach TensorRT."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, plan = content[:DIGEST_BYTES], content[DIGEST_BYTES:]
    return plan if hashlib.sha256(plan).digest() == digest else None


def write_plan(path: Path, plan: bytes) -> None:
    try:
        write_atomically(path, hashlib.sha256(plan).digest() + plan)
    except OSError as error:
        log.warning(
            "cannot keep TensorRT's plan in %s (%s), so every start will build it again",
            path.parent,
            error.strerror,
        )
