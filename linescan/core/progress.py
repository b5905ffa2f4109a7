"""How far a stream has been dealt with. Stored with the events, it outlives the daemon."""

import msgspec

from linescan.core.frame import Direction


class Progress(msgspec.Struct, frozen=True):
    stream: str
    restart: int  # How often this stream's line counter has stepped back.
    accounted: int  # Every line before this is in an event, or needs none.
    seen: int  # A frame that starts before this is a restart.
    piece: str | None = None  # The name that its frames last gave.
    sense: Direction | None = None  # 1 if its encoder counts up when travelling forwards.
