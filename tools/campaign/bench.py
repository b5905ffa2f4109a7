"""The daemon's pipeline, pieces and store, driven as it drives them, with no socket or thread."""

from dataclasses import replace
from functools import partial

from linescan.core.camera import Camera
from linescan.core.errors import BackendError
from linescan.core.tables import Tables
from linescan.pieces.machine import Pieces, Viewpoint
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.recipe import LoadedRecipe
from linescan.store.scratch import ScratchStore

TROUBLED_MESSAGES = 4  # For how long a backend or a store fails.


class FailingScorer:
    def __init__(self, scorer):
        self._scorer, self.failing = scorer, 0

    def __getattr__(self, name):
        return getattr(self._scorer, name)

    def score(self, *block):
        if self.failing:
            raise BackendError("it was made to fail")
        return self._scorer.score(*block)


class Bench:
    def __init__(self, scorer, rng):
        self._scorer, self._camera, self._rng = FailingScorer(scorer), Camera(), rng
        self._store, self._store_failing = ScratchStore(), 0
        self._published = {}  # The last revision, by id.
        self._start()

    def play(self, messages):
        """Give the last revision of each event."""
        for message in messages:
            if isinstance(message, str):
                getattr(self, message.replace(" ", "_"))()
            else:
                self._pipeline.push(message)
                if self._rng.random() < 0.1:
                    self._pipeline.flush()
                self._scorer.failing = max(0, self._scorer.failing - 1)
            self._write()
        self._stop()
        self._store.close()
        return [*self._published.values()]

    def rejected(self):
        self._pipeline.add_rejected()

    def restart(self):
        self._stop()
        self._start()

    def crash(self):
        self._store_failing = 0
        self._start()

    def reload(self):
        self._camera = replace(self._camera, offset_mm=self._camera.offset_mm + 1)
        self._pipeline.change([LoadedRecipe(self._scorer, self._camera)])

    def backend_failure(self):
        self._scorer.failing = TROUBLED_MESSAGES

    def store_failure(self):
        self._store_failing = TROUBLED_MESSAGES

    def store_deleted(self):
        self._store.db.rollback()
        self._store.db.execute("INSERT INTO replacements VALUES (0)")
        self._pieces.store_failed()

    def damaged_record(self):
        self._pipeline.flush()
        self._write()
        self._store.db.execute("UPDATE events SET json = replace(json, 'defect', 'defekt')")

    def _start(self):
        name = self._camera.name
        self._pieces = Pieces(self._store, [Viewpoint(name)], Tables())
        self._pipeline = Pipeline(
            [LoadedRecipe(self._scorer, self._camera)],
            partial(self._pieces.handle, name),
            partial(self._store.progress, name),
        )
        self._pipeline.resume(self._store.saved(name))

    def _stop(self):
        self._pipeline.stop()
        self._pieces.stop()
        self._store_failing = 0
        self._write()

    def _write(self):
        pieces = self._pieces
        if self._store_failing:
            self._store_failing -= 1
            pieces.store_failed()
            self._published |= {event.id: event for event in pieces.changes.events}
            return
        while pieces.changes or pieces.is_judging:
            self._published |= {event.id: event for event in self._store.append(pieces.changes)}
            pieces.committed()
            pieces.judge()
