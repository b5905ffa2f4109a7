"""One camera's folder of recordings, under a quota. The oldest make way for the newest."""

import secrets
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from linescan.acquire.recording.format import SUFFIX, Entry, RecordingInfo, RecordingWriter
from linescan.core.camera import Camera
from linescan.core.frame import Control, Frame

MAX_FILE_BYTES = 1 << 30
FILES_IN_QUOTA = 8  # At the least, so that deleting one does not lose too much.


class RecordingFolder:
    def __init__(self, folder: Path, quota_bytes: int, camera: Camera) -> None:
        self.folder, self._quota = folder, quota_bytes
        self.describe(camera)
        # Files are numbered, since a clock can jump back.
        paths = sorted(folder.glob(f"{'[0-9]' * 9}-*Z{SUFFIX}"))
        self._serial = int(paths[-1].name[:9]) if paths else 0
        self._closed = deque((path, path.stat().st_size) for path in paths)
        self._closed_bytes = sum(size for _, size in self._closed)
        self._open: tuple[Path, RecordingWriter] | None = None
        self._last_id: str | None = None
        self._piece_ended = False

    def describe(self, camera: Camera) -> None:
        """For the files that begin from now on."""
        self._camera = msgspec.Raw(msgspec.json.encode(camera))

    def write(self, entry: Entry, *, unbroken: bool) -> None:
        is_frame = isinstance(entry.content, Frame)
        size = self._open[1].size if self._open else 0
        full = size + entry.size > min(self._quota // FILES_IN_QUOTA, MAX_FILE_BYTES)
        if not unbroken or full or (self._piece_ended and is_frame):
            self.close()
        self._make_room(entry.size + len(memoryview(self._camera)))
        if self._open is None:
            self._open = self._begin(follows=self._last_id if unbroken else None)
        self._open[1].write(entry)
        if isinstance(entry.content, Control) and entry.content.kind == "end":
            self._piece_ended = True

    def close(self) -> None:
        if self._open:
            (path, writer), self._open, self._piece_ended = self._open, None, False
            with suppress(OSError):  # Unfinished, it can still be read.
                writer.close()
            with suppress(OSError):
                self._closed.append((path, path.stat().st_size))
                self._closed_bytes += self._closed[-1][1]

    def _begin(self, follows: str | None) -> tuple[Path, RecordingWriter]:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._serial += 1
        self._last_id = secrets.token_hex(8)
        path = self.folder / f"{self._serial:09}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}{SUFFIX}"
        return path, RecordingWriter(path, RecordingInfo(self._last_id, follows, self._camera))

    def _make_room(self, needed: int) -> None:
        needed += self._open[1].size if self._open else 0
        while self._closed and self._closed_bytes + needed > self._quota:
            path, size = self._closed.popleft()
            self._closed_bytes -= size
            path.unlink(missing_ok=True)
