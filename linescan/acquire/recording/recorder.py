"""Choose which of a camera's messages to record, without ever making inspection wait."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from typing import Literal

from linescan.acquire.recording.folder import RecordingFolder
from linescan.acquire.recording.format import Entry
from linescan.core.events import Defect, Event
from linescan.core.frame import Control
from linescan.core.geometry import Span
from linescan.core.progress import Progress
from linescan.threads.backlog import Backlog

Keep = Literal["always", "defects"]

MARGIN_LINES = 1792  # On both sides of a defect: as much as finding the surface looks at.
HELD_BYTES = 24 << 20  # Waiting for a defect to be found.
QUEUED_BYTES = 32 << 20  # Waiting for the disk; as much again may be in the writing.

log = logging.getLogger(__name__)


class Recorder:
    """The inspecting thread adds to it, and another runs it."""

    def __init__(self, folder: RecordingFolder, keep: Keep, on_drop: Callable[[], None]) -> None:
        self.folder, self._always, self._on_drop = folder, keep == "always", on_drop
        self._held: deque[Entry] = deque()
        self._held_bytes = 0
        self._wanted: tuple[str, int] | None = None  # A stream, and the line to keep it up to.
        self._unbroken = False  # Whether all since the last entry queued has been queued.
        self._queue: Backlog[tuple[Entry, bool]] = Backlog(QUEUED_BYTES)
        self._defects: list[tuple[str, Span]] = []

    def run(self) -> None:
        failing = False
        while True:
            last = self._queue.closed
            for entry, unbroken in self._queue.take_all(timeout=1):
                try:
                    self.folder.write(entry, unbroken=unbroken)
                    failing = False
                except OSError as error:
                    if not failing:
                        log.error("cannot record in %s: %s", self.folder.folder, error.strerror)
                    failing = True
                    self.folder.close()
                    self._on_drop()
            if last:
                return self.folder.close()

    def stop(self) -> None:
        self._queue.close()

    def add(self, entry: Entry) -> None:
        if self._always or (not self._held and self._is_wanted(entry)):
            self._enqueue(entry)
            return
        self._held.append(entry)
        self._held_bytes += entry.size
        while self._held_bytes > HELD_BYTES and len(self._held) > 1:
            self._release()
            self._unbroken = False

    def add_events(self, events: Iterable[Event], progress: Progress | None) -> None:
        for event in events:
            if isinstance(event, Defect) and not event.nuisance:
                # A defect that is still open may have begun earlier, and needs its lines too.
                start = min(event.lines.start, progress.accounted if progress else 2**64)
                self._defects.append((event.stream, Span(start, event.lines.stop)))

    def keep_defects(self) -> None:
        """Call it once the frame that showed them has been added too."""
        for stream, lines in self._defects:
            self._keep(stream, lines)
        self._defects.clear()

    def _keep(self, stream: str, lines: Span) -> None:
        """Keep these lines and their margins, as far as they are still held."""
        start, stop = lines.widened(MARGIN_LINES)
        if self._wanted and self._wanted[0] == stream:
            stop = max(stop, self._wanted[1])
        self._wanted = stream, stop
        reaching = (_reaches(entry, stream, start) for entry in self._held)
        for _ in range(next((index for index, yes in enumerate(reaching) if yes), 0)):
            self._release()
            self._unbroken = False
        while self._held and self._is_wanted(self._held[0]):
            self._enqueue(self._release())

    def _is_wanted(self, entry: Entry) -> bool:
        if self._wanted is None:
            return False
        stream, stop = self._wanted
        if isinstance(entry.content, Control) or entry.resume is None or entry.line is None:
            return self._unbroken
        return entry.content.stream == stream and entry.line < stop

    def _release(self) -> Entry:
        self._held_bytes -= self._held[0].size
        return self._held.popleft()

    def _enqueue(self, entry: Entry) -> None:
        queued = self._queue.put((entry, self._unbroken), entry.size, wait=False)
        self._unbroken = queued or (self._always and self._unbroken)
        if not queued:
            self._on_drop()


def _reaches(entry: Entry, stream: str, line: int) -> bool:
    frame = entry.content
    if isinstance(frame, Control) or entry.line is None:
        return False
    return frame.stream == stream and entry.line + len(frame.pixels) > line
