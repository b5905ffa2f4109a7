"""How long a heartbeat's word that the surface stands still holds."""

from linescan.core.frame import Frame

REST_NS = 5 * 10**9  # Heartbeats come each second.


class RestClaim:
    """`"moving": false` holds for its own stream, from its line on, for a few seconds."""

    def __init__(self, stream: str | None, line: int, time_ns: int | None) -> None:
        self._stream, self._line, self._since_ns = stream, line, time_ns

    def covers(self, frame: Frame, line: int) -> bool:
        self._stream = frame.stream if self._stream is None else self._stream
        if frame.stream != self._stream or line < self._line:
            return False
        if not (times := frame.times_ns):
            return True
        # The frames' clock may be behind that of the heartbeats.
        self._since_ns = times[0] if self._since_ns is None else min(self._since_ns, times[0])
        return times[-1] - self._since_ns <= REST_NS
