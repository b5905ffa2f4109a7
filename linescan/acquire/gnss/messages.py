"""Turn a receiver's lines, in NMEA 0183 or in gpsd's JSON, into fixes.

A line that is damaged, or that reports no fix, gives None.
"""

from datetime import UTC, datetime, time, timedelta

import msgspec
import pynmea2

from linescan.core.fix import Fix

_GGA_QUALITY = {1: "gnss", 2: "dgnss", 3: "gnss", 4: "rtk", 5: "rtk_float", 6: "estimated"}
_RMC_QUALITY = {"A": "gnss", "D": "dgnss", "P": "gnss", "R": "rtk", "F": "rtk_float"}
_RMC_QUALITY |= {"E": "estimated", "": "gnss"}
_GPSD_QUALITY = {2: "dgnss", 3: "rtk", 4: "rtk_float", 5: "estimated"}
_GPSD_QUALITY |= dict.fromkeys((0, 1, 6, 9), "gnss")
_DAY = timedelta(days=1)
_GGA_AWAITED_NS = 3 * 10**9


class Nmea:
    """GGA reports the quality and RMC the date. Either will do alone."""

    def __init__(self) -> None:
        self._host_behind = timedelta()
        self._last_gga_ns = -_GGA_AWAITED_NS

    def __call__(self, line: bytes, received_ns: int) -> Fix | None:
        try:
            # Some receivers put binary messages between their sentences.
            sentence = pynmea2.parse(line[line.rindex(b"$") :].decode("ascii"), check=True)
            return self._fix_in(sentence, received_ns)
        except ValueError, TypeError, AttributeError, IndexError, OverflowError:
            return None  # The library hands on a malformed field as it stands.

    def _fix_in(self, sentence: pynmea2.NMEASentence, received_ns: int) -> Fix | None:
        now = datetime.fromtimestamp(received_ns / 1e9, UTC)
        if isinstance(sentence, pynmea2.GGA):
            self._last_gga_ns = received_ns
            quality = _GGA_QUALITY.get(sentence.gps_qual)
        elif isinstance(sentence, pynmea2.RMC) and sentence.status == "A":
            self._host_behind = sentence.datetime - now
            if 0 <= received_ns - self._last_gga_ns < _GGA_AWAITED_NS:
                return None
            quality = _RMC_QUALITY.get(sentence.mode_indicator)
        else:
            return None
        sides = sentence.lat_dir in ("N", "S") and sentence.lon_dir in ("E", "W")
        if not (sides and sentence.lat and sentence.lon):
            return None
        moment = _nearest(sentence.timestamp, now + self._host_behind)
        return _fix(moment, sentence.latitude, sentence.longitude, quality, received_ns)


class _GpsdReport(msgspec.Struct):
    kind: str = msgspec.field(name="class")
    time: datetime
    lat: float
    lon: float
    mode: int
    status: int = 1


def gpsd_fix(line: bytes, received_ns: int) -> Fix | None:
    try:
        report = msgspec.json.decode(line, type=_GpsdReport)
    except msgspec.DecodeError, ValueError, RecursionError:
        return None
    if report.kind != "TPV" or report.mode < 2 or report.time.tzinfo is None:
        return None
    return _fix(report.time, report.lat, report.lon, _GPSD_QUALITY.get(report.status), received_ns)


def _nearest(time_of_day: time, moment: datetime) -> datetime:
    today = datetime.combine(moment.date(), time_of_day, UTC)
    return today + round((moment - today) / _DAY) * _DAY


def _fix(
    moment: datetime, latitude: float, longitude: float, quality: str | None, received_ns: int
) -> Fix | None:
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    if quality is None or not on_earth or latitude == longitude == 0:
        return None
    return Fix(round(moment.timestamp() * 1e6) * 1000, latitude, longitude, quality, received_ns)
