"""The daemon's pipeline, for programs that hold their pixels in NumPy arrays."""

from pathlib import Path
from typing import Any, Self, Unpack, get_args

from numpy.typing import NDArray

from linescan.acquire.wire.framing import Framing, Keys
from linescan.acquire.wire.messages import Dialect, decode
from linescan.core.camera import Camera, SurfaceChoice, check_pitch
from linescan.core.errors import InputError
from linescan.core.events import Decide, Event
from linescan.core.frame import Control
from linescan.files.calibration import load_calibration
from linescan.inference.engine import BackendChoice, EngineOptions
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import events_in
from linescan.offline.session import Session
from linescan.pipeline.recipe import LoadedRecipe


class Inspector:
    """Inspects the lines of one camera. Use it from one thread at a time."""

    def __init__(
        self,
        model: str | Path,
        *,
        camera: str = "camera",
        stream: str | None = None,
        backend: BackendChoice = "auto",
        compile: bool = True,
        decide: Decide = "cnn",
        surface: SurfaceChoice = "auto",
        calibration: str | Path | None = None,
        mm_per_line: float | None = None,
        mm_per_column: float | None = None,
    ) -> None:
        self._camera = Camera(
            name=camera,
            decide=decide,
            surface=surface,
            calibration=load_calibration(Path(calibration)) if calibration else None,
            mm_per_line=mm_per_line,
            mm_per_column=mm_per_column,
        )
        for name, value, kind in (
            ("backend", backend, BackendChoice),
            ("decide", decide, Decide),
            ("surface", surface, SurfaceChoice),
        ):
            if value not in get_args(kind):
                raise InputError(f"{name} is {value!r}, not one of {', '.join(get_args(kind))}")
        check_pitch("mm_per_line", mm_per_line)
        check_pitch("mm_per_column", mm_per_column)
        self._framing = Framing(stream)
        self._scorer = Scorer(load_model(model), EngineOptions(backend, compile=compile))
        self._session = Session([LoadedRecipe(self._scorer, self._camera)])

    def inspect(self, pixels: NDArray[Any], **keys: Unpack[Keys]) -> list[Event]:
        """Inspect a whole picture by itself, and give each event's final revision."""
        frame = decode(Framing().frame(pixels, **keys), Dialect())
        return events_in([frame, Control("end")], self._scorer, self._camera)

    def push(self, pixels: NDArray[Any], **keys: Unpack[Keys]) -> list[Event]:
        """Take the next lines, and give the events that are now known. The array may be reused."""
        self._session.push(decode(self._framing.frame(pixels, **keys), Dialect()))
        return self._session.take_revisions()

    def flush(self) -> list[Event]:
        """Score the lines that are waiting for a full block. It changes no result."""
        self._session.flush()
        return self._session.take_revisions()

    def end(self) -> list[Event]:
        """Finish the piece, and give the rest of its events."""
        self._session.push(decode(self._framing.control("end"), Dialect()))
        self._session.finish()
        return self._session.take_revisions()

    def close(self) -> None:
        self._scorer.close()
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
