"""Streaming line-scan inspection of rail and steel strip. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from linescan.acquire.transport.sender import Sender
    from linescan.api import Inspector
    from linescan.core.errors import LinescanError
    from linescan.core.events import Defect, Gap, Periodic, Piece, Storm, Surface

__all__ = [
    "Defect",
    "Gap",
    "Inspector",
    "LinescanError",
    "Periodic",
    "Piece",
    "Sender",
    "Storm",
    "Surface",
]

# Imported on first use, so that a grabber loads no runtime and `--help` loads nothing.
_HOMES = {"Inspector": "api", "LinescanError": "core.errors", "Sender": "acquire.transport.sender"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'linescan' has no attribute {name!r}")
    return getattr(import_module(f"linescan.{_HOMES.get(name, 'core.events')}"), name)
