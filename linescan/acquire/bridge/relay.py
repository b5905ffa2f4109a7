"""Give each of a camera's buffers its line number, time and position, and pass it on."""

from dataclasses import dataclass, replace

from linescan.acquire.bridge.blocks import Blocks
from linescan.acquire.bridge.clock import CameraClock
from linescan.acquire.bridge.encoder import Reading, TickCounter
from linescan.acquire.bridge.grab import Grab, Incomplete, fresh_lines
from linescan.acquire.bridge.uplink import PATIENCE_SECONDS, Uplink, Warn
from linescan.acquire.wire.framing import Keys
from linescan.core.errors import FrameError
from linescan.core.frame import Bytes

HEARTBEAT_NS = 1_000_000_000
REST_NS = 2_000_000_000  # With no frame or no tick for this long, the surface stands still.


@dataclass(frozen=True, slots=True)
class Pending:
    line: int
    pixels: Bytes
    keys: Keys
    arrival_ns: int
    mm: float | None = None


class Relay:
    """Serves one connection to a camera. Times are monotonic, except `utc_ns`.

    With an encoder, a frame waits for the next one, whose count says where it ended.
    """

    def __init__(
        self,
        uplink: Uplink,
        odometer: TickCounter | None,
        warn: Warn,
        keys: Keys,
        *,
        frame_lines: int,
        triggered: bool,
        now_ns: int,
    ) -> None:
        self._uplink, self._odometer, self._warn, self._keys = uplink, odometer, warn, keys
        self._frame_lines, self._triggered = frame_lines, triggered
        self._blocks, self._clock = Blocks(), CameraClock()
        self._line = 0
        self._held: Pending | None = None
        self._grabbed_ns = self._moved_ns = self._beat_due_ns = now_ns
        self._has_moved = False

    def take(self, grab: Grab | Incomplete, now_ns: int, utc_ns: int) -> None:
        self._grabbed_ns = now_ns
        if isinstance(grab, Incomplete):
            self._blocks.count_incomplete()
            self._lose(1, "incomplete", "a frame came incomplete", now_ns)
            return
        self._count(grab.block_id, now_ns)
        try:
            pixels, keys = fresh_lines(grab)
        except FrameError as error:
            self._lose(1, "unusable", f"a frame is unusable: {error}", now_ns)
            return
        if not (lines := keys["valid_lines"]):
            return
        keys["time_ns"] = utc_ns - self._clock.age_ns(grab.camera_ns, now_ns)
        line, self._line = self._line, self._line + lines
        if self._odometer and grab.encoder_count is not None:
            self._odometer.read(Reading(line, grab.encoder_count, lines))
            self._release()
            self._held = Pending(line, pixels, keys, now_ns, self._odometer.mm)
            return
        if self._odometer:
            self._warn("encoder", "a frame came without its encoder count")
        self._release()
        self._send(Pending(line, pixels, keys, now_ns))

    def tick(self, now_ns: int) -> None:
        """Call it often, whether frames come or not."""
        if self._held and now_ns - self._held.arrival_ns >= REST_NS:
            if self._odometer and self._odometer.at_rest:  # A guess must not excuse it as idle.
                self._held = replace(self._held, mm=None)
            self._release()
        if now_ns >= self._beat_due_ns:
            self._beat_due_ns = now_ns + HEARTBEAT_NS
            line = self._held.line if self._held else self._line
            self._uplink.heartbeat_at(line, self._moving(now_ns))

    def break_off(self) -> None:
        """Lines went by uncounted. The frame under way stands for them, so that there is a gap."""
        self._release()
        self._uplink.heartbeat_at(self._line + self._frame_lines, None)
        self._uplink.restart(self._uplink.stream if self._keys.get("channels") else None)
        self._line = 0
        if self._odometer:
            self._odometer.restart()

    def end(self) -> None:
        self._release()
        self._uplink.end_at(self._line)

    def _moving(self, now_ns: int) -> bool | None:
        if now_ns - self._moved_ns < REST_NS:
            return self._has_moved or None
        if self._triggered or now_ns - self._grabbed_ns < REST_NS:
            return False
        # A camera that needs no trigger is silent because of a fault, not a standstill.
        self._warn("silent", "no frames come, though no trigger is on")
        return None

    def _count(self, block_id: int | None, now_ns: int) -> None:
        missed = self._blocks.missed_before(block_id)
        if missed is None:
            self._warn("reset", "the block ids began anew, and so does the stream")
            self.break_off()
        elif missed:
            self._lose(missed, "missed", f"{missed} frames never came", now_ns)
        # Waiting for the daemon lets the camera's buffers run out, which only ids would show.
        self._uplink.patience = PATIENCE_SECONDS if self._blocks.show_loss else 0
        if not self._blocks.show_loss:
            self._warn("ids", "frames have no block ids, so a loss on the way here cannot be seen")

    def _lose(self, frames: int, kind: str, message: str, now_ns: int) -> None:
        self._warn(kind, message)
        self._line += frames * self._frame_lines
        self._moved_ns, self._has_moved = now_ns, True  # Nothing says that it stands still.

    def _release(self) -> None:
        held, self._held = self._held, None
        if held:
            self._send(held)

    def _send(self, frame: Pending) -> None:
        keys, position = self._keys | frame.keys, None
        if self._odometer:
            keys["direction"] = self._odometer.direction
            if frame.mm is not None:
                position = self._odometer.span_from(frame.mm, keys["valid_lines"] or 0)
        keys["position_mm"] = position
        moving = position is None or position[0] != position[1]
        if moving:
            self._moved_ns, self._has_moved = self._grabbed_ns, True
        self._uplink.send_at(frame.line, frame.pixels, moving, keys)
