import os
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import reduce
from itertools import count, islice

import pytest

from linescan.acquire.gnss import reader as gnss
from linescan.acquire.gnss.messages import Nmea, gpsd_fix
from linescan.acquire.gnss.reader import check_source, read_fixes
from linescan.core.errors import SettingsError

PLACE = "4807.5000,S,01130.0000,W"


def ns(*moment):
    return int(datetime(*moment, tzinfo=UTC).timestamp()) * 10**9


def sentence(text):
    return f"${text}*{reduce(int.__xor__, text.encode()):02X}\r\n".encode()


def gga(time="120000.00", place=PLACE, quality=4):
    return sentence(f"GNGGA,{time},{place},{quality},08,0.9,545.4,M,46.9,M,,")


def rmc(time="120000.00", status="A", mode=",D"):
    return sentence(f"GPRMC,{time},{status},{PLACE},22.4,84.4,310127,,{mode}")


@pytest.fixture
def stopping(monkeypatch):
    """Set at the end, or sooner if a test would otherwise wait for ever."""
    monkeypatch.setattr(gnss, "RETRY_S", 0.01)
    event = threading.Event()
    deadline = threading.Timer(60, event.set)
    deadline.start()
    yield event
    deadline.cancel()
    event.set()


def in_background(work):
    def until_closed():
        with suppress(OSError):
            work()

    threading.Thread(target=until_closed, daemon=True).start()


@pytest.fixture
def serve():
    with socket.create_server(("127.0.0.1", 0)) as server, ExitStack() as links:

        def start(*talks):
            def answer():
                for talk in talks:
                    talk(links.enter_context(server.accept()[0]))

            in_background(answer)
            return f"tcp://127.0.0.1:{server.getsockname()[1]}"

        yield start


def chatter(write, stopping):
    for second in count():
        time = f"12{second // 60 % 60:02}{second % 60:02}.00"
        write(rmc(time) + gga(time))
        if stopping.wait(0.05):
            return


def test_rmc_gives_the_date_and_gga_the_quality_across_midnight():
    parse, host = Nmea(), ns(2020, 1, 1)
    first = parse(rmc("235959.00"), host)
    assert first == (ns(2027, 1, 31, 23, 59, 59), -48.125, -11.5, "dgnss", host)
    second = parse(b"\xb5b\x01" + gga("000000.50"), host + 10**9)
    assert (second.time_ns, second.quality) == (ns(2027, 2, 1) + 5 * 10**8, "rtk")
    assert parse(rmc("000000.50"), host + 10**9) is None


def test_old_receivers_and_gga_alone_will_do():
    assert Nmea()(rmc(mode=""), 0).quality == "gnss"
    assert Nmea()(gga("235959"), ns(2027, 2, 1, 0, 0, 1)).time_ns == ns(2027, 1, 31, 23, 59, 59)


@pytest.mark.parametrize(
    "line",
    [
        gga().replace(b"4807", b"4907"),
        gga()[:-5],
        gga(quality=0),
        gga(place=",,,"),
        gga(place="4807.5,,01130.0,W"),
        gga(place="9907.5,N,01130.0,W"),
        gga(place="north,N,01130.0,W"),
        gga(time="noon"),
        rmc(status="V"),
        rmc(mode=",N"),
        sentence("GPRMC"),
        sentence("PUBX"),
        b"\xff$\xfe",
        b'{"class":"TPV","mode":1,"time":"2027-01-31T12:00:00Z","lat":1,"lon":2}',
        b'{"class":"TPV","mode":3,"time":"2027-01-31T12:00:00Z"}',
    ],
)
def test_a_damaged_line_or_a_lost_sky_gives_no_fix(line):
    assert Nmea()(line, 0) is None and gpsd_fix(line, 0) is None


@pytest.mark.parametrize("source", ["ttyUSB0", "tcp://host", "gpsd://h:99999", "/dev/a?baud=x"])
def test_a_mistyped_source_is_refused(source):
    with pytest.raises(SettingsError, match="not a GNSS source"):
        check_source(source)


def test_reading_survives_junk_a_closed_link_and_a_silent_one(serve, stopping, monkeypatch):
    monkeypatch.setattr(gnss, "SILENT_S", 1)

    def hang_up(link):
        link.sendall(gga(quality=1) + b"x" * 100_000 + gga(quality=2) + gga()[:20])
        link.close()

    source = serve(hang_up, lambda link: None, lambda link: link.sendall(gga()))
    with closing(read_fixes(source, stopping)) as fixes:
        assert [fix.quality for fix in islice(fixes, 3)] == ["gnss", "dgnss", "rtk"]
        stopping.set()
        assert list(fixes) == []


def test_a_serial_port_is_read(stopping):
    receiver, port = os.openpty()
    with os.fdopen(receiver, "wb", buffering=0) as wire, os.fdopen(port, "rb"):
        in_background(lambda: chatter(wire.write, stopping))
        with closing(read_fixes(f"{os.ttyname(port)}?baud=4800", stopping)) as fixes:
            assert next(fixes).latitude == -48.125
        stopping.set()


@pytest.mark.skipif(not shutil.which("gpsd"), reason="gpsd is not installed")
def test_a_real_gpsd_is_read(serve, stopping):
    receiver = serve(lambda link: chatter(link.sendall, stopping))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen(["gpsd", "-N", "-b", "-S", str(port), receiver]) as gpsd:
        try:
            with closing(read_fixes(f"gpsd://127.0.0.1:{port}", stopping)) as fixes:
                fix = next(fix for fix in fixes if fix.quality == "rtk")
        finally:
            gpsd.kill()
    assert (fix.latitude, fix.longitude) == (-48.125, -11.5)
    assert 0 <= fix.time_ns - ns(2027, 1, 31, 12) < 3600 * 10**9
