"""Cameras' pipelines and the state machine of pieces, driven as the daemon drives them."""

from functools import partial

from linescan.core.camera import Camera
from linescan.core.events import Review, final_revisions
from linescan.core.frame import Control
from linescan.core.notice import Notice
from linescan.core.tables import Tables
from linescan.inference.scorer import Scorer
from linescan.pieces.machine import Pieces, Viewpoint
from linescan.pieces.reviews import Decision
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.recipe import LoadedRecipe
from linescan.store.scratch import ScratchStore
from tests.toy import spot_model

SCORER = Scorer(spot_model())
END = Control("end")


def notice(**keys):
    return Control("notice", notice=Notice(**keys))


def spots(*tops, size=8, left=24):
    return [(top, top + size, left, left + size) for top in tops]


class Line:
    """Several cameras are one group, on one side. `recipes` maps patterns to scorers."""

    def __init__(
        self, scorer=SCORER, names=("camera",), store=None, recipes=None, tables=None, **camera
    ):
        self.store, self.log, self.settles = store or ScratchStore(), [], True
        self.recipes, self.awaits_seams = {}, False  # Otherwise each push ends in a pause.
        self._tables = tables or Tables()
        for name in names:
            partners = tuple(other for other in names if other != name)
            keys = {"name": name, "partners": partners, "mm_per_line": 1, "mm_per_column": 1}
            self.recipes[name] = [LoadedRecipe(scorer, Camera(**keys | camera))] + [
                LoadedRecipe(other, Camera(**keys | camera, recipe=pattern), (pattern,))
                for pattern, other in (recipes or {}).items()
            ]
        self.start()

    def start(self):
        """Without `stop` before it, this is a crash."""
        cameras = [Viewpoint(name, "group") for name in self.recipes]
        self.machine = Pieces(self.store, cameras, self._tables)
        self.pipelines = {
            name: Pipeline(
                recipes, partial(self.machine.handle, name), partial(self.store.progress, name)
            )
            for name, recipes in self.recipes.items()
        }
        for name, pipeline in self.pipelines.items():
            pipeline.resume(self.store.saved(name))
        return self.commit()

    def stop(self):
        for pipeline in self.pipelines.values():
            pipeline.stop()
        self.machine.stop()
        return self.commit()

    def push(self, *messages, camera="camera"):
        for message in messages:
            self.pipelines[camera].push(message)
        if not self.awaits_seams:
            self.pipelines[camera].stop_awaiting()
        return self.commit()

    def flush(self):
        for pipeline in self.pipelines.values():
            pipeline.flush()
        return self.commit()

    def review(self, decision, *defects, label=None):
        review = decision and Review(decision=decision, label=label, by="inspector", time="t")
        changes = self.machine.reviewed([Decision(defect.id, review) for defect in defects])
        self.log += self.store.append(changes)
        self.machine.accept(changes)
        return self.commit()

    def commit(self):
        while True:
            self.log += self.store.append(self.machine.changes)
            self.machine.committed()
            if not (self.settles and self.machine.is_judging):
                return self
            self.machine.judge()

    def of(self, kind):
        events = [event for event in final_revisions(self.log) if event.type == kind]
        return sorted(events, key=lambda event: (event.stream, event.lines, event.camera))

    @property
    def pieces(self):
        return [(piece.piece, *piece.lines, piece.verdict) for piece in self.of("piece")]

    @property
    def verdicts(self):
        return [piece.verdict for piece in self.of("piece")]
