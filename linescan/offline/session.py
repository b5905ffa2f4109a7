"""One camera's pipeline and pieces, with no daemon. All offline inspection goes through here."""

from collections.abc import Iterator, Sequence
from typing import Self

from msgspec.structs import replace

from linescan.core.events import Event
from linescan.core.frame import Control, Frame
from linescan.core.tables import Tables
from linescan.pieces.machine import Pieces, Viewpoint
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.report import Output, Report, Start
from linescan.pipeline.stitch.stitcher import Recall
from linescan.store.query import Query
from linescan.store.scratch import ScratchStore

WAITING_RECORDS = 256  # Before they are put in the store.


class Session:
    """Its events lie in a temporary store, so memory does not grow with the input."""

    def __init__(
        self,
        recipes: Sequence[LoadedRecipe],
        tables: Tables = Tables(),  # noqa: B008 - it is frozen
        recall: Recall = lambda stream: None,
    ) -> None:
        self._camera, self._store = recipes[0].camera.name, ScratchStore()
        self._pieces = Pieces(self._store, [Viewpoint(self._camera)], tables)
        self._pipeline = Pipeline(recipes, self._handle, recall)
        self._given = 0  # The last `seq`.
        self._has_begun = False  # A piece, since then.
        self.failures: dict[str, None] = {}  # Why the backend left lines unscored.

    def push(self, message: Frame | Control) -> None:
        self._pipeline.push(message)

    def flush(self) -> None:
        self._pipeline.flush()

    def finish(self) -> None:
        """Account for every line. A piece that has had no `end` is reported as cut short."""
        self._pipeline.finish()
        self._pieces.stop()

    def final_events(self) -> Iterator[Event]:
        """The last revision of each."""
        self._commit()
        return (replace(event, seq=None) for event in self._store.events(Query()))

    def take_revisions(self) -> list[Event]:
        """Those since the last call. It forgets all but the last two pieces."""
        self._commit()
        revisions = self._store.log(self._given, 1 << 62)
        self._given = revisions.next
        if self._has_begun:
            self._has_begun = False
            pieces = self._store.last_piece(self._camera), self._pieces.open_piece(self._camera)
            self._store.forget_all_but([*filter(None, pieces), *self._store.unjudged()])
        return [replace(event, seq=None) for event in revisions.events]

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _handle(self, output: Output) -> None:
        self._pieces.handle(self._camera, output)
        self._has_begun |= isinstance(output, Start)
        if isinstance(output, Report) and output.failure and len(self.failures) < 16:
            self.failures[output.failure] = None
        changes = self._pieces.changes
        waiting = len(changes.events) + len(changes.legs) + len(changes.progress)
        if waiting > WAITING_RECORDS or self._pieces.is_judging:
            self._commit()

    def _commit(self) -> None:
        changes = self._pieces.changes
        changes.progress.clear()  # Nothing will start again from these.
        changes.open_pieces.clear()
        changes.saved.clear()
        self._store.settle(self._pieces)
