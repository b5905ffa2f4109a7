"""Start every thread of the daemon, so that none can die unnoticed."""

import logging
from collections.abc import Callable
from threading import Event as Flag
from threading import Thread

from linescan.core.errors import LinescanError
from linescan.threads.health import Health

JOIN_SECONDS = 10

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, health: Health, stopping: Flag) -> None:
        self._health, self._stopping = health, stopping
        self.errors: list[BaseException] = []

    def start(self, name: str, work: Callable[[], None], *, essential: bool = False) -> Thread:
        """`work` must go on until the daemon stops. The death of an essential one stops it."""

        def guarded() -> None:
            try:
                work()
                if self._stopping.is_set():
                    return
                raise LinescanError(f"{name} has stopped by itself")
            except BaseException as error:
                self.errors.append(error)
                self._health.died(name)
                if essential:
                    self._stopping.set()
                else:
                    log.exception("%s has died", name)

        thread = Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    def join(self, thread: Thread) -> None:
        thread.join(JOIN_SECONDS)
        if thread.is_alive():
            self.errors.append(LinescanError(f"{thread.name} is stuck, and was left behind"))
