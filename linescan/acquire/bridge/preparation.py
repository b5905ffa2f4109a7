"""Set a camera up, and refuse at once what could never work."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from linescan.acquire.bridge.device import Device
from linescan.acquire.transport.receiver import MAX_FRAME_BYTES
from linescan.acquire.wire.pixel_formats import PIXEL_FORMATS
from linescan.core.errors import LinkError, SettingsError
from linescan.core.frame import MAX_WIDTH, Channel

# The standard's name and that of Basler's racer, with the bits that each counts in.
ENCODER_CHUNKS = {"ChunkEncoderValue": 32, "ChunkShaftEncoderCounter": 15}


class Encoder(NamedTuple):
    mm_per_tick: float
    chunk: str | None = None
    bits: int | None = None


class Wishes(NamedTuple):
    features: Sequence[str] = ()  # Each is Name=Value, or the name of a command.
    encoder: Encoder | None = None
    channel: Channel | None = None
    piece: str | None = None


class DeviceSetup(NamedTuple):
    pixel_format: str
    width: int
    frame_lines: int
    triggered: bool
    encoder_chunk: str | None


def set_up(device: Device, wishes: Wishes) -> DeviceSetup:
    for feature in wishes.features:
        name, equals, value = feature.partition("=")
        try:
            device.write(name.strip(), value.strip() if equals else None)
        except LinkError as error:
            choices = ", ".join(device.choices(name.strip()))
            hint = f" (it takes {choices})" if choices else ""
            raise SettingsError(f"cannot set {feature}{hint}: {error}") from error
    if device.read("AcquisitionMode") not in (None, "Continuous"):
        device.write("AcquisitionMode", "Continuous")
    pixel_format = _pixel_format(device, wishes.channel)
    width, lines = (int(device.read(name) or 0) for name in ("Width", "Height"))
    size = lines * width * PIXEL_FORMATS[pixel_format].stored_bits // 8
    if width > MAX_WIDTH or size * PIXEL_FORMATS[pixel_format].planes > MAX_FRAME_BYTES:
        limits = f"{MAX_WIDTH} px a line and {MAX_FRAME_BYTES >> 20} MiB"
        raise SettingsError(
            f"frames of {width} x {lines} px are too large; the limits are {limits}"
        )
    chunk = _enable_chunk(device, wishes.encoder.chunk) if wishes.encoder else None
    return DeviceSetup(pixel_format, width, max(lines, 1), _is_triggered(device), chunk)


def _pixel_format(device: Device, channel: Channel | None) -> str:
    name = device.read("PixelFormat")
    if name not in PIXEL_FORMATS:
        usable = ", ".join(c for c in device.choices("PixelFormat") if c in PIXEL_FORMATS)
        remedy = f"--set PixelFormat= one of {usable}" if usable else "nor is any other of its own"
        raise SettingsError(f"the camera's pixel format, {name}, is not supported; {remedy}")
    if channel and PIXEL_FORMATS[name].channels:
        raise SettingsError(f"--channel is for a monochrome camera, and this one sends {name}")
    return name


def _enable_chunk(device: Device, wanted: str | None) -> str:
    with suppress(LinkError):  # A camera without chunks is refused below.
        device.write("ChunkModeActive", "1")
    offered = {
        "Chunk" + choice.removeprefix("Chunk"): choice for choice in device.choices("ChunkSelector")
    }
    names = ["Chunk" + wanted.removeprefix("Chunk")] if wanted else list(ENCODER_CHUNKS)
    for name in names:
        if name in offered:
            device.write("ChunkSelector", offered[name])
            if device.read("ChunkEnable") != "1":
                device.write("ChunkEnable", "1")
            return name
    others = f"give --encoder-chunk one of {', '.join(offered)}" if offered else "it has no chunks"
    raise SettingsError(f"the camera has no {' or '.join(names)}; {others}")


def _is_triggered(device: Device) -> bool:
    selected = device.read("TriggerSelector")
    modes = [device.read("TriggerMode")]
    if len(selectors := device.choices("TriggerSelector")) > 1:
        for selector in selectors:
            device.write("TriggerSelector", selector)
            modes.append(device.read("TriggerMode"))
        device.write("TriggerSelector", selected)
    return "On" in modes
