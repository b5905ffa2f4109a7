"""What the console may see of the daemon, and ask of it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from linescan.console.live import LiveView
from linescan.core.camera_state import CameraState
from linescan.core.notice import Notice
from linescan.pieces.reviews import Decision


class DaemonHandle(Protocol):
    @property
    def codes(self) -> Mapping[str, str]:
        """The user's code for each class. A reload changes them."""

    @property
    def views(self) -> Mapping[str, LiveView]: ...

    def states(self) -> Mapping[str, CameraState]: ...

    def faults(self) -> list[str]: ...

    def notify(self, notice: Notice) -> list[str]: ...

    def review(self, decisions: Sequence[Decision]) -> None:
        """All are on disk when it returns, and none ever will be if it raises."""
