"""Time a whole daemon, fed over TCP."""

import json
import tempfile
import threading
import time
from contextlib import ExitStack
from itertools import count, cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zmq

from linescan import Sender
from linescan.files.calibration import save_calibration
from linescan.inference.model import load_model
from speed import scenes
from speed.running import camera, running


class Case(NamedTuple):
    title: str
    model: str
    scene: str
    frame_lines: int = 256
    settings: str = ""
    apart: bool = False  # A message for each channel.
    raw: bool = False  # Packed pixels and a calibration, as a real camera needs.
    cameras: int = 1
    cores: str | None = None
    length: int = 1  # Times the usual.
    backend: str = "cpu"


class Timing(NamedTuple):
    pixels_per_cpu_second: float
    pixels_per_second: float
    ready_seconds: float
    peak_bytes: int
    defects_per_1000_lines: float


def time_daemon(case, pixels, seconds, rounds=3):
    """The best of some rounds, after one to warm up."""
    with ExitStack() as stack:
        extra = case.settings
        if case.raw:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "calibration.json")
            channels = load_model(case.model).spec.channels
            save_calibration(scenes.calibration(pixels.shape[1], channels), path)
            extra += f'\ncalibration = "{path}"'
        cameras = "".join(
            camera(number, case.model, extra, case.backend) for number in range(case.cameras)
        )
        daemon = stack.enter_context(running(cameras, case.cores))
        senders = [stack.enter_context(Sender(end, timeout=60)) for end in daemon.endpoints]
        frames = cycle(_frames(case, pixels))
        rates = [_round(senders, frames, daemon, seconds * case.length) for _ in range(rounds + 1)]
        defects = 1000 * daemon.metric("defects_total") / sum(sender.line for sender in senders)
        speeds = np.max(rates[1:], axis=0) * pixels.shape[1]
        return Timing(*speeds, daemon.ready_seconds, daemon.peak_bytes, defects)


def latencies(model, pixels, line_rate, seconds, frame_lines=64, state_dir="state", beside=None):
    """Seconds from the moment that a defect's last line is taken until its event is received.

    `beside` is given the daemon, on a thread of its own, and the lines go on until it returns.
    """
    delays, lines = [], int(line_rate * seconds)
    with running(camera("top", model), state_dir=state_dir) as daemon, zmq.Context() as context:
        subscriber = context.socket(zmq.SUB)
        subscriber.subscribe(b"defect")
        subscriber.connect(daemon.published)

        def listen():
            with subscriber:
                while subscriber.poll(2000):
                    event = subscriber.recv_multipart()[1]
                    if b'"stream":"timed"' in event:
                        last_line = json.loads(event)["lines"][1]
                        delays.append(time.monotonic() - started - last_line / line_rate)

        listener, started = threading.Thread(target=listen), time.monotonic() + 0.3
        other = threading.Thread(target=beside, args=[daemon])
        listener.start()
        other.start()
        with Sender(daemon.endpoints[0], stream="timed") as sender:
            for top in count(0, frame_lines):
                if top >= lines and not other.is_alive():
                    break
                time.sleep(max(0, started + (top + frame_lines) / line_rate - time.monotonic()))
                sender.send(pixels[top % len(pixels) :][:frame_lines])
        listener.join()
    return delays


def _frames(case, pixels):
    """Each item holds what `Sender.send` takes, once for each message of a frame."""
    for top in range(0, len(pixels), case.frame_lines):
        part = pixels[top : top + case.frame_lines]
        if not (case.raw or case.apart):
            yield [(part, {})]
            continue
        names = ("red", "blue") if part.shape[2] == 2 else ("grey",)
        keys = {"shape": part.shape[:2], "pixel_format": "Mono12p" if case.raw else "Mono8"}
        pack = scenes.mono12p if case.raw else np.ascontiguousarray
        yield [
            (pack(part[:, :, index]), keys | {"channels": [name]})
            for index, name in enumerate(names)
        ]


def _round(senders, frames, daemon, seconds):
    """Lines for each CPU-second and each second, until the last is accounted for."""
    first, spent, started = sum(each.line for each in senders), daemon.cpu_seconds, time.monotonic()
    while time.monotonic() < started + seconds:
        for pixels, keys in next(frames):
            for sender in senders:
                sender.send(pixels, **keys)
    for sender in senders:
        sender.end()
    daemon.wait_for_lines(sent := sum(sender.line for sender in senders))
    spent, elapsed = daemon.cpu_seconds - spent, time.monotonic() - started
    if daemon.metric("lines_total", "inspected") < sent:
        raise SystemExit("the daemon left lines uninspected, so its speed means nothing")
    return (sent - first) / spent, (sent - first) / elapsed
