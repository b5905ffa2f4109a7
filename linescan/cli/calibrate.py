"""`linescan calibrate`: measure a camera's columns, and the offset between red and blue."""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, cast, get_args

from typer import Option
from typer.core import TyperCommand

from linescan.cli.options import Bits
from linescan.core.errors import InputError

log = logging.getLogger(__name__)

Paths = list[Path] | None
WAIT_SECONDS = 10


class CalibrateCommand(TyperCommand):
    """Lets one option take several paths, as a shell's `--flat flat/*.png` needs."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        for word in args:
            option = spelled_out[-2] if len(spelled_out) > 1 else None
            if option in ("--dark", "--flat", "--texture") and not word.startswith("-"):
                spelled_out.append(option)
            spelled_out.append(word)
        return super().parse_args(ctx, spelled_out)


def calibrate(
    out: Annotated[
        Path, Option(metavar="FILE", help="The file to write. Its plot goes beside it, as .svg.")
    ],
    dark: Annotated[
        Paths,
        Option(
            metavar="PATH...", help="Images, folders or recordings, taken with the lens covered."
        ),
    ] = None,
    flat: Annotated[
        Paths, Option(metavar="PATH...", help="The same, of an even, moving surface.")
    ] = None,
    texture: Annotated[
        Paths,
        Option(
            metavar="PATH...",
            help="The same, of a speckled, moving surface: for the red/blue offset.",
        ),
    ] = None,
    bits: Bits = None,
    live: Annotated[
        list[str] | None,
        Option(
            metavar="ENDPOINT",
            help="Take the steps that have no files from here. Repeat for a socket a channel.",
        ),
    ] = None,
    lines: Annotated[
        int, Option(min=32, max=32_768, help="Live: lines to take in each step.")
    ] = 4096,
    wait: Annotated[
        float | None,
        Option(
            min=0,
            max=3600,
            help=f"Live: seconds before each step. Default: until Enter, or {WAIT_SECONDS} "
            "without a terminal.",
        ),
    ] = None,
    connect: Annotated[bool, Option("--connect", help="Live: connect, rather than bind.")] = False,
    keys: Annotated[
        Path | None, Option(metavar="FOLDER", help="Live: admit only the keys in this folder.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="ADDRESS", help="Live: admit only this address or network. Repeat it."),
    ] = None,
    socket: Annotated[
        Literal["pull", "sub", "rep"] | None,
        Option(help="Live: by default pull, or rep for imageZMQ."),
    ] = None,
    protocol: Annotated[
        Literal["linescan", "imagezmq"], Option(help="Live: what the camera speaks.")
    ] = "linescan",
    channels: Annotated[
        str | None,
        Option(help="Live: such as blue,red, if headers do not say."),
    ] = None,
) -> None:
    """Measure a camera's dark and flat field, its dead columns and its red/blue line offset."""
    from linescan.acquire.transport.access import SocketAccess
    from linescan.acquire.transport.receiver import Link, Receiver
    from linescan.acquire.wire.messages import Dialect
    from linescan.calibration.capture import read_capture
    from linescan.calibration.estimate import estimate, measure_channels
    from linescan.calibration.live import take
    from linescan.calibration.results import check_destination, write_results
    from linescan.calibration.summary import summarise
    from linescan.core.frame import Channel
    from linescan.threads.throttle import Throttle

    check_destination(out)
    if not live and not (dark and flat):
        raise InputError("give --dark and --flat captures, or a camera with --live ENDPOINT")
    names = tuple(name.strip() for name in channels.split(",")) if channels else None
    if not set(names or ()) <= set(get_args(Channel)):
        raise InputError(f"--channels is {channels}; it takes red, green, blue and grey")
    if wait is None and not (sys.stdin and sys.stdin.isatty()):
        wait = WAIT_SECONDS
    dialect = Dialect(protocol, cast(tuple[Channel, ...] | None, names), bits)
    pattern = socket or ("rep" if protocol == "imagezmq" else "pull")
    links = [Link(at, "connect" if connect else "bind", pattern, dialect) for at in live or ()]
    access = SocketAccess(keys, tuple(allow or ()))
    for link in links:
        access.check(link.role, link.endpoint, "--")

    given = {"dark": dark, "flat": flat, "texture": texture}
    captures = {step: read_capture(step, paths, bits) for step, paths in given.items() if paths}
    if links:
        warn = partial(Throttle("camera").warn, "refused")
        with Receiver(links, access=access, on_refusal=warn) as receiver:
            for step in (step for step in given if step not in captures):
                # Measuring now spares the user the last step when the first two cannot serve.
                if step != "texture" or {"red", "blue"} <= set(measure_channels(**captures)):
                    captures[step] = take(step, receiver, lines, wait)
    found = estimate(**captures)
    plot = write_results(found, out)
    print(f"Wrote calibration {found.calibration.id} to {out}, and its plot to {plot}")
    print(summarise(found), flush=True)
    for warning in found.warnings:
        log.warning("%s", warning)
