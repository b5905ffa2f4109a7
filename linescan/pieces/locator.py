"""Give one camera's defects a place on the Earth, and a better one when the next fix has come."""

from collections import deque
from datetime import datetime

from msgspec.structs import replace

from linescan.core.events import Defect
from linescan.core.fix import Fix
from linescan.pieces.gnss_trace import Trace
from linescan.pieces.ledger import Ledger
from linescan.pipeline.report import Accounted

MAX_WAITING = 50_000  # In a long tunnel. Older ones keep the last fix, with its age.


class Locator:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._trace = ledger, Trace()
        self._waiting: deque[tuple[str, float | None, int]] = deque(maxlen=MAX_WAITING)
        self._along_mm: float | None = None
        self._time_ns: int | None = None

    def add_lines(self, lines: Accounted) -> None:
        along = lines.ends_mm[0] if lines.ends_mm else self._along_mm
        # A frame may be reported in parts, and only the first lies at the frame's time.
        if along is not None and lines.time_ns is not None and lines.time_ns != self._time_ns:
            self._trace.add_odometer(lines.time_ns, along)
        self._along_mm, self._time_ns = lines.ends_mm[1] if lines.ends_mm else along, lines.time_ns

    def located(self, defect: Defect) -> Defect:
        if defect.time is None or defect.revision:
            return defect
        time_ns = round(datetime.fromisoformat(defect.time).timestamp() * 1e6) * 1000
        along = defect.along_mm[0] if defect.along_mm else None
        location, is_final = self._trace.locate(along, time_ns)
        if not is_final:
            self._waiting.append((defect.id, along, time_ns))
        return replace(defect, location=location)

    def add_fix(self, fix: Fix) -> None:
        self._trace.add_fix(fix)
        while self._waiting:
            event_id, along, time_ns = self._waiting[0]
            location, is_final = self._trace.locate(along, time_ns)
            if not is_final:
                return
            self._waiting.popleft()
            defect = self._ledger.event(event_id)
            if isinstance(defect, Defect) and defect.location != location:
                self._ledger.revise(replace(defect, location=location))
