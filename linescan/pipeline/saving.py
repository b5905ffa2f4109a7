"""The bytes in which a pipeline's state outlasts its process. The store's format includes them."""

from typing import Any

import msgspec
import numpy as np


def packed(state: object) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_plain)


def unpacked[State](content: bytes, kind: type[State]) -> State:
    """Raises `msgspec.DecodeError`."""
    return msgspec.msgpack.decode(content, type=kind, dec_hook=_plane)


def _plain(value: np.ndarray | np.generic) -> object:
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value.item()


def _plane(_: object, plain: Any) -> np.ndarray:
    shape, pixels = plain
    return np.frombuffer(pixels, np.uint8).reshape(shape)
