"""Drive the pipeline from files. One that cannot be used is named, and the rest go on."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from linescan.core.events import Event
from linescan.core.frame import Frame
from linescan.core.tables import Tables
from linescan.export.pictures import visible, with_events
from linescan.files.atomic import write_atomically
from linescan.offline.session import Session
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.tiles.flat_field import check_fit
from linescan.pipeline.tiles.preprocess import to_bytes

log = logging.getLogger(__name__)


class Playback:
    def __init__(
        self,
        recipes: Sequence[LoadedRecipe],
        changes: Mapping[str, Any],
        bits: int | None = None,
        drawings: Path | None = None,
        tables: Tables | None = None,
    ) -> None:
        """`changes` holds fields of `Camera`, which override the recipes'.

        Without `tables` there are no settings, so a recording's own are used.
        """
        self.scorer, self._recipes, self._tables = recipes[0].scorer, recipes, tables
        self._bits, self._drawings = bits, drawings
        self._changes = {"pictures": False, "partners": (), **changes}
        self._drawn: set[Path] = set()
        self.failures = 0
        if calibration := changes.get("calibration"):
            check_fit(calibration, self.scorer.model.spec)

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
        pages: list[Frame] = []
        with Session(self._recipes_for(source), self._tables or Tables(), source.recall) as session:
            try:
                for message in source.messages(self._bits):
                    session.push(message)
                    if self._drawings and isinstance(message, Frame) and not source.label:
                        pages.append(message)
            finally:  # What was read before a fault still counts.
                session.finish()
                for failure in session.failures:
                    self._fail(f"{source.paths[0]}: {failure}")
                yield from session.final_events()
            if self._drawings and pages:
                self._draw(self._drawings, source.paths[0], pages, [*session.final_events()])
            elif self._drawings:
                log.warning("%s is a recording, which --draw does not draw", source.paths[0])

    def _recipes_for(self, source: Source) -> list[LoadedRecipe]:
        recipes = self._recipes
        if source.label and self._tables is None:
            try:
                recorded = msgspec.json.decode(source.label.camera, type=Camera)
            except msgspec.DecodeError as error:
                raise InputError(f"{source.paths[0]} has damaged settings: {error}") from error
            recipes = [LoadedRecipe(self.scorer, recorded)]
        return [each._replace(camera=replace(each.camera, **self._changes)) for each in recipes]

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
