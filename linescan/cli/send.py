"""`linescan send`: play files as a line camera."""

import logging
import time
from typing import Annotated

from typer import Exit, Option

from linescan.cli.keys import KeyFile
from linescan.cli.options import Bits, Endpoint, Sources
from linescan.core.errors import InputError

MAX_SENT_BYTES = 1 << 24

log = logging.getLogger(__name__)


def send(
    paths: Sources,
    to: Endpoint,
    key: KeyFile = None,
    bits: Bits = None,
    frame_lines: Annotated[int, Option(min=1, help="The most lines in a frame.")] = 256,
    line_rate: Annotated[
        float | None, Option(min=1, help="Lines a second. By default, as fast as they are taken.")
    ] = None,
    timeout: Annotated[
        float, Option(min=0.1, max=1e6, help="Seconds to wait for the daemon.")
    ] = 10,
) -> None:
    """Play image files, each a stream and a piece, or recordings as a line camera."""
    from linescan.acquire.sources import find_sources
    from linescan.acquire.transport.sender import Sender
    from linescan.acquire.wire.messages import encode
    from linescan.core.frame import Control

    sender, sent, failed = Sender(to, timeout=timeout, key=key), 0, 0
    lines, started = 0, time.monotonic()
    for source in find_sources(paths):
        try:
            last = None
            for last in source.messages(bits):
                if isinstance(last, Control):
                    sender.forward(encode(last))
                    continue
                height = max(1, min(frame_lines, MAX_SENT_BYTES // max(last.pixels[:1].nbytes, 1)))
                for top in range(0, len(last.pixels), height):
                    frame = last.part(top, top + height)
                    lines += len(frame.pixels)
                    if line_rate:
                        time.sleep(max(0, started + lines / line_rate - time.monotonic()))
                    sender.forward(encode(frame, bits=bool(bits or source.label)))
            if last and not (isinstance(last, Control) and last.kind == "end"):
                sender.forward(encode(Control("end", last.stream)))
            sent += len(source.paths)
        except InputError as error:
            log.error("%s", error)
            failed += 1
    sender.close()
    log.info("sent %d lines from %d %s", lines, sent, "file" if sent == 1 else "files")
    raise Exit(1 if failed else 0)
