"""What the console gets in place of a daemon, under `linescan serve`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock

from linescan.console.live import LiveView
from linescan.core.camera_state import CameraState
from linescan.core.errors import LinkError, StoreError
from linescan.core.notice import Notice
from linescan.core.tables import Tables
from linescan.pieces.machine import Pieces
from linescan.pieces.reviews import Decision
from linescan.store.lock import locked
from linescan.store.store import Store


class StoreOnly:
    def __init__(self, state_dir: Path, codes: Mapping[str, str]) -> None:
        self._state_dir, self._one_at_a_time = state_dir, Lock()
        self.codes, self.views = codes, dict[str, LiveView]()

    def faults(self) -> list[str]:
        return []

    def states(self) -> dict[str, CameraState]:
        return {}

    def notify(self, notice: Notice) -> list[str]:
        raise LinkError("there are no cameras here")

    def review(self, decisions: Sequence[Decision]) -> None:
        """It is the store's writer only meanwhile, so it keeps no daemon out."""
        folder = self._state_dir
        with self._one_at_a_time, locked(folder), Store(folder, replaces_damaged=False) as store:
            pieces = Pieces(store, [], Tables())
            store.settle(pieces)
            store.append(changes := pieces.reviewed(decisions))
            pieces.accept(changes)
            with suppress(StoreError):  # The review is saved, and the next writer will judge it.
                store.settle(pieces)
