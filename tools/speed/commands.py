"""Time the commands and the Python API, on small and large inputs."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import linescan
from linescan.acquire.wire.framing import Framing
from linescan.acquire.wire.messages import Dialect, decode
from linescan.acquire.wire.pixel_formats import PIXEL_FORMATS
from linescan.pipeline.tiles.preprocess import planes_of
from speed import scenes


def breadth():
    """Give a title and a figure for each."""
    rail, steel = scenes.rail(), scenes.steel(width=1000)[:, :, 0]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (many := folder / "many").mkdir()
        for number in range(10_000):
            top, left = number * 37 % 7900, number % 800
            cv2.imwrite(str(many / f"{number:05}.bmp"), steel[top : top + 200, left : left + 200])
        cv2.imwrite(str(folder / "rail.bmp"), np.tile(rail[:, :, [1, 0, 0]], (8, 1, 1)))
        one = ("inspect", many / "00000.bmp", "--model", "steel")
        yield "`--help`", _command("--help", rounds=3)
        yield "`inspect`, one 200x200 file", _command(*one, rounds=3)
        yield "`inspect`, 10,000 such files", _command("inspect", many, "--model", "steel")
        yield (
            "`inspect`, one 512x65,536 colour file",
            _command("inspect", folder / "rail.bmp", "-m", "rail"),
        )
        yield "`demo`", _command("demo")
    with linescan.Inspector("rail") as inspector:
        for title, pixels in (
            ("rail", rail),
            ("rail with 60 defects in 1,000 lines", scenes.pitted()),
        ):
            seconds = _best(lambda pixels=pixels: inspector.inspect(pixels))
            yield (
                f"`Inspector.inspect`, {title}",
                f"{pixels[:, :, 0].size / seconds / 1e6:.0f} Mpx/s",
            )
    for name in (
        "Mono8",
        "Mono12",
        "Mono10p",
        "Mono12p",
        "Mono12Packed",
        "RGB8",
        "RGB8_Planar",
        "BiColorRGBG8",
    ):
        yield f"Unpacking {name}", f"{_unpacking(name) / 1e6:,.0f} Mpx/s"


def _command(*arguments, rounds=1):
    command = [sys.executable, "-m", "linescan", *arguments]
    return (
        f"{_best(lambda: subprocess.run(command, capture_output=True, check=True), rounds):.2f} s"
    )


def _unpacking(name, lines=256, width=2048):
    layout = PIXEL_FORMATS[name]
    payload = np.zeros(lines * width * layout.stored_bits * layout.planes // 8, np.uint8)
    parts = Framing().frame(payload, shape=(lines, width), pixel_format=name)
    wanted = ("red", "blue") if layout.channels else ("grey",)
    return lines * width / _best(lambda: planes_of(decode(parts, Dialect()), wanted), 50)


def _best(work, rounds=3):
    def timed():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(timed() for _ in range(rounds))
