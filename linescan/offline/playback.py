"""Drive the pipeline from files. One that cannot be used is named, and the rest go on."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from linescan.acquire.images import DRAWING_SUFFIX
from linescan.acquire.sources import Source
from linescan.core.camera import Camera
from linescan.core.errors import FrameError, InputError
from linescan.core.events import Event, final_revisions
from linescan.core.frame import Frame
from linescan.export.pictures import visible, with_events
from linescan.files.atomic import write_atomically
from linescan.inference.scorer import Scorer
from linescan.offline.session import Notebook
from linescan.pipeline.pipeline import Choose, Pipeline
from linescan.pipeline.report import Report
from linescan.pipeline.tiles.flat_field import check_fit
from linescan.pipeline.tiles.preprocess import to_bytes

log = logging.getLogger(__name__)


class Playback:
    def __init__(
        self,
        scorer: Scorer,
        changes: Mapping[str, Any],
        bits: int | None = None,
        drawings: Path | None = None,
        choose: Choose | None = None,
    ) -> None:
        """`changes` holds fields of `Camera`. They override `choose`, or what was recorded."""
        self.scorer, self._bits, self._drawings, self._choose = scorer, bits, drawings, choose
        self._changes = {"pictures": False, "partners": (), **changes}
        self.notebook = Notebook()
        self._drawn: set[Path] = set()
        self.failures = 0
        if calibration := changes.get("calibration"):
            check_fit(calibration, scorer.model.spec)

    def events(self, sources: Iterable[Source]) -> Iterator[Event]:
        """Give the final revision of every event."""
        for source in sources:
            try:
                yield from self._play(source)
            except InputError as error:
                self._fail(str(error))
            except FrameError as error:
                self._fail(f"{source.paths[0]}: {error}")

    def _play(self, source: Source) -> Iterator[Event]:
        faults: set[str] = set()

        def take(report: Report) -> None:
            self.notebook.take(report)
            if report.failure and report.failure not in faults:
                faults.add(report.failure)
                self._fail(f"{source.paths[0]}: {report.failure}")

        camera = self._camera_of(source)
        self.notebook.open(camera.name)
        choose = self._choose and self._chosen
        inspector = Pipeline(self.scorer, camera, take, source.recall, choose)
        pages: list[Frame] = []
        try:
            for message in source.messages(self._bits):
                inspector.push(message)
                if isinstance(message, Frame) and not source.label:
                    pages.append(message)
        finally:  # What was read before a fault still counts.
            inspector.finish()
            self.notebook.cut_short()
            events = final_revisions(self.notebook.new_events())
            yield from events
        if self._drawings and pages:
            self._draw(self._drawings, source.paths[0], pages, events)
        elif self._drawings:
            log.warning("%s is a recording, which --draw does not draw", source.paths[0])

    def _chosen(self, piece: str | None, recipe: str | None) -> tuple[Scorer, Camera]:
        scorer, camera = self._choose(piece, recipe) if self._choose else (self.scorer, Camera())
        return scorer, replace(camera, **self._changes)

    def _camera_of(self, source: Source) -> Camera:
        if self._choose or not source.label:
            return self._chosen(None, None)[1]
        try:
            return replace(msgspec.json.decode(source.label.camera, type=Camera), **self._changes)
        except msgspec.DecodeError as error:
            raise InputError(f"{source.paths[0]} has damaged settings: {error}") from error

    def _draw(self, folder: Path, source: Path, pages: list[Frame], events: list[Event]) -> None:
        for page in pages:
            target, copy = folder / f"{source.stem}{DRAWING_SUFFIX}", 1
            while target in self._drawn:
                copy += 1
                target = folder / f"{source.stem}.{copy}{DRAWING_SUFFIX}"
            self._drawn.add(target)
            planes = np.moveaxis(to_bytes(page.pixels, page.bits), 2, 0)
            drawing = with_events(visible(planes, page.channels), events, page.line or 0)
            try:
                write_atomically(target, cv2.imencode(".png", drawing)[1].tobytes())
            except OSError as error:
                raise InputError(f"cannot write {target}: {error.strerror}") from error

    def _fail(self, message: str) -> None:
        log.error("%s", message)
        self.failures += 1
