"""A daemon with one camera, on ports and in a folder of its own."""

import logging
import signal
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event as Flag

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.acquire.transport.sender import Sender
from linescan.core.events import Event
from linescan.core.frame import Channel
from linescan.daemon.daemon import Daemon
from linescan.export.pictures import visible, with_events
from linescan.files.atomic import write_atomically
from linescan.settings.schema import Settings
from linescan.store.query import Query
from linescan.store.reader import StoreReader

ANY_PORT = "tcp://127.0.0.1:*"
CAMERA = "demo"
FRAMES_PER_SECOND = 10

Scene = Iterable[tuple[str | None, NDArray[np.uint8]]]  # Pixels, and the piece that they show.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemoDaemon:
    camera: Sender
    folder: Path
    url: str
    failed: Flag

    def events(self) -> list[Event]:
        """End the piece, and give what the daemon has in its store once it has caught up."""
        camera = self.camera
        camera.end()
        with StoreReader(self.folder) as store:
            while not self.failed.wait(0.02):
                progress = store.progress(CAMERA, camera.stream)
                is_judged = not (store.saved_piece(CAMERA) or store.unjudged())
                if progress and progress.accounted >= camera.line and is_judged:
                    break
            return list(store.events(Query()))

    def stay(self, scene: Scene, lines_per_second: int) -> None:
        """Play on until Ctrl-C, slowly enough to watch."""
        log.info("The camera plays on. Open %s/ to watch, and press Ctrl-C to stop.", self.url)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        height, due, last = lines_per_second // FRAMES_PER_SECOND, time.monotonic(), None
        with suppress(KeyboardInterrupt):
            for piece, pixels in scene:
                if last and piece != last:
                    self.camera.end()
                for top in range(0, len(pixels), height):
                    self.camera.send(frame := pixels[top : top + height], piece=piece)
                    due = max(due + len(frame) / lines_per_second, time.monotonic() - 1)
                    if self.failed.wait(due - time.monotonic()):
                        return
                last = piece


@contextmanager
def staged(model: str, mm_per_pixel: float, rolls_csv: str | None = None) -> Iterator[DemoDaemon]:
    scale = {"mm_per_line": mm_per_pixel, "mm_per_column": mm_per_pixel}
    with tempfile.TemporaryDirectory() as name:
        folder, failed = Path(name), Flag()
        if rolls_csv:
            (folder / "rolls.csv").write_text(rolls_csv)
        settings = Settings.model_validate(
            {
                "state_dir": folder,
                "http": {"listen": "127.0.0.1:0"},
                "publish": {"bind": ANY_PORT},
                "cameras": [{"name": CAMERA, "bind": ANY_PORT, "model": model, **scale}],
                "rolls": folder / "rolls.csv" if rolls_csv else None,
            }
        )
        with Daemon(settings, failed) as daemon, Sender(daemon.endpoints[CAMERA][0]) as camera:
            log.info("console at %s/", daemon.url)
            yield DemoDaemon(camera, folder, daemon.url, failed)


def draw(
    path: Path, planes: NDArray[np.uint8], channels: tuple[Channel, ...], events: Sequence[Event]
) -> None:
    drawing = with_events(visible(planes, channels), events)
    write_atomically(path, cv2.imencode(".png", drawing)[1].tobytes())
