"""Feed a recorder from a camera's thread, with what a replay needs to give the same events."""

from msgspec.structs import replace

from linescan.acquire.recording.format import Entry
from linescan.acquire.recording.recorder import Recorder
from linescan.acquire.transport.receiver import Message
from linescan.core.events import Defect
from linescan.core.frame import Control, Frame
from linescan.core.geometry import Span
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.report import Report


class Tape:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._wanted: list[tuple[str, Span]] = []

    def add(self, message: Message, content: Frame | Control, inspector: Pipeline) -> None:
        """Call it once the inspector has had the message."""
        entry, arrival = Entry(message, content), inspector.stitcher.arrival
        if isinstance(content, Frame) and arrival:
            line = inspector.on_grid(arrival.before.accounted)
            resume = replace(arrival.before, accounted=line, seen=line)
            entry = Entry(message, content, arrival.line, resume)
        self.recorder.add(entry)

    def note(self, report: Report) -> None:
        for event in report.events:
            if isinstance(event, Defect) and not event.nuisance:
                # A defect that is still open may have begun earlier, and needs its lines too.
                start = min(
                    event.lines.start, report.progress.accounted if report.progress else 2**64
                )
                self._wanted.append((event.stream, Span(start, event.lines.stop)))

    def keep_defects(self) -> None:
        """Not in `note`, since the recorder has yet to get the frame that showed them."""
        for stream, lines in self._wanted:
            self.recorder.keep(stream, lines)
        self._wanted.clear()
