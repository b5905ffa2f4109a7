"""Inspect frames that are already in memory."""

from collections.abc import Iterable

from linescan.core.camera import Camera
from linescan.core.errors import BackendError
from linescan.core.events import Decide, Defect, Event, Gap
from linescan.core.frame import Control, Frame
from linescan.inference.scorer import Scorer
from linescan.offline.session import Session
from linescan.pipeline.recipe import LoadedRecipe


def events_in(messages: Iterable[Frame | Control], scorer: Scorer, camera: Camera) -> list[Event]:
    """The final revision of every event."""
    with Session([LoadedRecipe(scorer, camera)]) as session:
        for message in messages:
            session.push(message)
        session.finish()
        return [*session.final_events()]


def defects_in(frame: Frame, scorer: Scorer, decide: Decide = "cnn") -> list[Defect]:
    """The defects of one picture. Raises `BackendError` if the backend left any of it unscored."""
    defects = []
    for event in events_in([frame], scorer, Camera(decide=decide)):
        if isinstance(event, Gap) and event.reason == "engine":
            start, stop = event.lines
            raise BackendError(
                f"lines {start} to {stop} of {frame.stream} were not inspected: {event.reason}"
            )
        if isinstance(event, Defect) and event.state == "closed":
            defects.append(event)
    return defects
