"""Take captures from a camera that keeps sending while its user prepares each step."""

import select
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from linescan.acquire.transport.receiver import Receiver
from linescan.calibration.capture import Capture, gather
from linescan.core.errors import FrameError, InputError
from linescan.core.frame import Frame

PATIENCE_SECONDS = 30
AFTER_END_SECONDS = 1  # For a channel that is sent apart, and comes later.
POLL_SECONDS = 0.05

PROMPTS = {
    "dark": "Dark: cover the lens",
    "flat": "Flat: with the lights on, keep an even target moving across the whole view",
    "texture": "Texture: keep a flat, speckled surface moving at working speed",
}


def take(step: str, receiver: Receiver, lines: int, wait: float | None) -> Capture:
    """Start after `wait` seconds or, if that is None, when the user presses Enter."""
    when = "then press Enter" if wait is None else f"starting in {wait:g} s"
    print(f"{PROMPTS[step]}; {when}", file=sys.stderr, flush=True)
    start = time.monotonic()
    # Unread frames would wait in the sender's queue, and pass for this step's.
    while not (_enter_was_pressed() if wait is None else time.monotonic() - start >= wait):
        with suppress(FrameError):
            receiver.receive(POLL_SECONDS)
    return gather(step, _frames(step, receiver), lines)


def _enter_was_pressed() -> bool:
    if not select.select([sys.stdin], [], [], 0)[0]:
        return False
    if not sys.stdin.readline():
        raise InputError("input has ended, so nothing was calibrated")
    return True


def _frames(step: str, receiver: Receiver) -> Iterator[Frame]:
    """Until the sender ends its stream, or falls silent."""
    deadline, rejected = time.monotonic() + PATIENCE_SECONDS, ""
    last: Frame | None = None
    while time.monotonic() < deadline:
        try:
            message = receiver.receive(POLL_SECONDS)
            item = message.decode() if message else None
        except FrameError as error:
            rejected = f"; the last message was rejected: {error}"
            continue
        if isinstance(item, Frame):
            yield item
            deadline, last = time.monotonic() + PATIENCE_SECONDS, item
        elif item and item.kind == "end" and last:
            if last.channels not in (("red",), ("green",), ("blue",)):
                return
            deadline = time.monotonic() + AFTER_END_SECONDS
    if last is None:
        where = " or ".join(receiver.endpoints)
        raise InputError(f"no {step} frame came to {where} in {PATIENCE_SECONDS} s{rejected}")
