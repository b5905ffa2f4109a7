"""Read fixes from gpsd, from NMEA over TCP or from a serial port, for as long as asked."""

import logging
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from threading import Event

import serial

from linescan.acquire.gnss.messages import Nmea, gpsd_fix
from linescan.core.errors import SettingsError
from linescan.core.fix import Fix

LONGEST_LINE = 16_384
POLL_S, CONNECT_S, RETRY_S = 0.2, 2.0, 1.0
SILENT_S = 10.0  # A peer that loses power never closes its end.
GPSD_PORT, BAUD = 2947, 9600
_WATCH = b'?WATCH={"enable":true,"json":true};\n'
_NETWORK = re.compile(r"(gpsd|tcp)://(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?/?", re.ASCII)
_SERIAL = re.compile(r"(/[^?\0]+)(?:\?baud=([1-9]\d{2,6}))?")

Read = Callable[[], bytes]  # Gives nothing if nothing came in a short while.

log = logging.getLogger(__name__)


def check_source(source: str) -> None:
    _opener(source)


def read_fixes(source: str, stopping: Event) -> Iterator[Fix]:
    """A receiver that is away is tried again, with one warning until it gives a fix."""
    open_source = _opener(source)
    warned = False
    while not stopping.is_set():
        parse = gpsd_fix if source.startswith("gpsd:") else Nmea()
        try:
            with open_source() as read:
                for line in _lines(read, stopping):
                    if fix := parse(line, time.time_ns()):
                        if warned:
                            log.info("GNSS fixes are coming from %s", source)
                        warned = False
                        yield fix
        except (OSError, ValueError) as error:
            if not warned:
                log.warning("no GNSS from %s: %s; trying again", source, error)
            warned = True
        stopping.wait(RETRY_S)


def _opener(source: str) -> Callable[[], AbstractContextManager[Read]]:
    if form := _SERIAL.fullmatch(source):
        return partial(_serial_port, form[1], int(form[2] or BAUD))
    if form := _NETWORK.fullmatch(source):
        is_gpsd = form[1] == "gpsd"
        port = int(form[3] or (GPSD_PORT if is_gpsd else 0))
        if 0 < port < 65536:
            return partial(_connection, form[2].strip("[]"), port, _WATCH if is_gpsd else b"")
    raise SettingsError(
        f"{source!r} is not a GNSS source such as gpsd://127.0.0.1:2947, tcp://HOST:PORT or "
        "/dev/ttyUSB0?baud=4800"
    )


@contextmanager
def _connection(host: str, port: int, greeting: bytes) -> Iterator[Read]:
    def read() -> bytes:
        try:
            received = link.recv(LONGEST_LINE)
        except TimeoutError:
            return b""
        if not received:
            raise ConnectionError("it closed the connection")
        return received

    with socket.create_connection((host, port), CONNECT_S) as link:
        link.sendall(greeting)
        link.settimeout(POLL_S)
        yield read


@contextmanager
def _serial_port(device: str, baud: int) -> Iterator[Read]:
    with serial.Serial(device, baud, timeout=POLL_S) as port:
        yield lambda: port.read(port.in_waiting or 1)


def _lines(read: Read, stopping: Event) -> Iterator[bytes]:
    rest, readable_at = b"", time.monotonic()
    while not stopping.is_set():
        *lines, rest = re.split(rb"[\r\n]+", rest[-LONGEST_LINE:] + read())
        if any(line.startswith((b"$", b"{")) or b"$G" in line for line in lines):
            readable_at = time.monotonic()
        elif time.monotonic() - readable_at > SILENT_S:
            raise TimeoutError(f"nothing readable for {SILENT_S:g} s (is the baud rate right?)")
        yield from lines
