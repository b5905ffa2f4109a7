"""Keep a camera's frames flowing to the daemon until asked to stop."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event

from linescan.acquire.bridge.device import Device
from linescan.acquire.bridge.encoder import TickCounter
from linescan.acquire.bridge.preparation import ENCODER_CHUNKS, Wishes, set_up
from linescan.acquire.bridge.relay import Relay
from linescan.acquire.bridge.uplink import Uplink, Warn
from linescan.acquire.wire.framing import Keys
from linescan.core.errors import LinescanError, LinkError

GRAB_SECONDS = 0.1
PROBE_SECONDS = 1.0  # Of silence, before the camera is asked whether it is still there.
RETRY_SECONDS = 1.0
DRAIN_SECONDS = 1.0  # For the frames that wait in buffers when the bridge is asked to stop.
PAIRED_STREAM = "paired"  # Two cameras that send a channel each must name their streams alike.

log = logging.getLogger(__name__)


class Bridge:
    def __init__(
        self,
        open_camera: Callable[[], Device],
        endpoint: str,
        wishes: Wishes,
        warn: Warn,
        key: Path | None = None,
    ) -> None:
        self._open_camera, self._endpoint = open_camera, endpoint
        self._wishes, self._warn, self._key = wishes, warn, key
        self._odometer: TickCounter | None = None

    def run(self, stopping: Event) -> None:
        """Only the first connection to the camera may fail. After that, it is waited for."""
        stream = PAIRED_STREAM if self._wishes.channel else None
        uplink = Uplink(self._endpoint, stream, self._warn, self._key)
        try:
            connection: tuple[Device, Relay] | None = self._connect(uplink, log.info)
            while connection and not self._serve(*connection, stopping):
                connection = self._reconnect(uplink, stopping)
            if not connection:
                uplink.end_at(0)
        finally:
            uplink.close()

    def _connect(self, uplink: Uplink, say: Callable[[str], None]) -> tuple[Device, Relay]:
        device, wishes = self._open_camera(), self._wishes
        try:
            setup = set_up(device, wishes)
            device.start(setup.encoder_chunk)
        except BaseException:
            device.close()
            raise
        if wishes.encoder and not self._odometer:
            bits = wishes.encoder.bits or ENCODER_CHUNKS.get(setup.encoder_chunk or "", 32)
            self._odometer = TickCounter(wishes.encoder.mm_per_tick, bits)
        frames = f"{setup.frame_lines} lines of {setup.width} px, {setup.pixel_format}"
        say(f"sending frames of {frames}, to {self._endpoint} as stream {uplink.stream}")
        return device, Relay(
            uplink,
            self._odometer,
            self._warn,
            Keys(piece=wishes.piece, channels=(wishes.channel,) if wishes.channel else None),
            frame_lines=setup.frame_lines,
            triggered=setup.triggered,
            now_ns=time.monotonic_ns(),
        )

    def _serve(self, device: Device, relay: Relay, stopping: Event) -> bool:
        """Say whether the camera lasted until the stop."""
        answered_at = time.monotonic()
        try:
            while not stopping.is_set():
                if _pass_on(device, relay, GRAB_SECONDS):
                    answered_at = time.monotonic()
                elif time.monotonic() - answered_at >= PROBE_SECONDS:
                    if device.read("Width") is None:
                        raise LinkError("it does not answer")
                    answered_at = time.monotonic()
            deadline = time.monotonic() + DRAIN_SECONDS
            while time.monotonic() < deadline and _pass_on(device, relay, 0.001):
                pass
            relay.end()
        except LinkError as error:
            self._warn("lost", f"lost the camera: {error}")
            relay.break_off()
            return False
        finally:
            device.close()
        return True

    def _reconnect(self, uplink: Uplink, stopping: Event) -> tuple[Device, Relay] | None:
        while not stopping.wait(RETRY_SECONDS):
            try:
                return self._connect(uplink, lambda text: self._warn("back", f"is back, {text}"))
            except LinescanError as error:  # A camera that is still starting refuses settings too.
                self._warn("away", f"still trying to reconnect: {error}")
        return None


def _pass_on(device: Device, relay: Relay, timeout: float) -> bool:
    if grab := device.grab(timeout):
        relay.take(grab, time.monotonic_ns(), time.time_ns())
    relay.tick(time.monotonic_ns())
    return grab is not None
