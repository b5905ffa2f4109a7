"""`linescan bridge`: grab from a camera and send to the daemon."""

import signal
from pathlib import Path
from threading import Event, Thread
from typing import Annotated, Literal

from typer import BadParameter, Option

from linescan.cli.keys import KeyFile

MAX_PIECE_LENGTH = 4096


def bridge(
    to: Annotated[
        str | None,
        Option(metavar="ENDPOINT", help="Where the daemon listens, such as tcp://127.0.0.1:5555."),
    ] = None,
    key: KeyFile = None,
    list_cameras: Annotated[bool, Option("--list", help="List the cameras, and stop.")] = False,
    serial: Annotated[str | None, Option(help="Which camera, if there are several.")] = None,
    features: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Set a camera feature. Repeat it, in order."),
    ] = None,
    piece: Annotated[str | None, Option(help="The id of the coil or run.")] = None,
    channel: Annotated[
        Literal["red", "green", "blue"] | None,
        Option(help="The light that a monochrome camera sees, where each has its own."),
    ] = None,
    mm_per_tick: Annotated[
        float | None, Option(help="Send encoder positions. Negative if it counts down forwards.")
    ] = None,
    encoder_chunk: Annotated[
        str | None, Option(metavar="NAME", help="The chunk with the count, if it is unusual.")
    ] = None,
    encoder_bits: Annotated[
        int | None, Option(min=8, max=64, help="The width of the counter, if it is unusual.")
    ] = None,
    transport: Annotated[
        str | None,
        Option(metavar="NAME", help="Ask only this pylon transport, such as BaslerGigE."),
    ] = None,
    producers: Annotated[
        list[Path] | None, Option("--producer", metavar="FILE", help="Ask only this GenTL .cti.")
    ] = None,
) -> None:
    """Grab from a Basler or GenTL camera, and send its lines to the daemon."""
    from linescan.acquire.bridge.bridge import Bridge
    from linescan.acquire.bridge.device import Found
    from linescan.acquire.bridge.discovery import choose, find_cameras
    from linescan.acquire.bridge.preparation import Encoder, Wishes
    from linescan.acquire.transport.sockets import check_endpoint
    from linescan.threads.throttle import Throttle

    def cameras() -> list[Found]:
        return find_cameras(transport, producers or ())

    if list_cameras:
        found = cameras()
        for camera in found or [choose(found, None)]:
            print(camera.serial, camera.model, camera.through, sep="\t")
        return
    if to is None:
        raise BadParameter("give --to ENDPOINT, or --list")
    if mm_per_tick is None and (encoder_chunk or encoder_bits):
        raise BadParameter("an encoder needs --mm-per-tick")
    if mm_per_tick is not None and not 0 < abs(mm_per_tick) <= 1000:
        raise BadParameter("--mm-per-tick must be from -1000 to 1000, and not 0")
    if piece is not None and not (0 < len(piece) <= MAX_PIECE_LENGTH and piece.isprintable()):
        raise BadParameter(f"--piece must be 1 to {MAX_PIECE_LENGTH} printable characters")
    check_endpoint(to)

    stopping = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: Thread(target=stopping.set).start())  # As in `run`.
    chosen = choose(cameras(), serial).serial
    encoder = Encoder(mm_per_tick, encoder_chunk, encoder_bits) if mm_per_tick else None
    wishes = Wishes(features or (), encoder, channel, piece)
    warn = Throttle(f"camera {chosen}").warn
    Bridge(lambda: choose(cameras(), chosen).open(), to, wishes, warn, key).run(stopping)
