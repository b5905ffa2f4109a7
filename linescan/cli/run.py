"""`linescan run`: the daemon."""

import faulthandler
import logging
import signal
from collections.abc import Callable
from functools import partial
from threading import Event, Thread

from linescan.cli.logs import start_logging
from linescan.cli.options import ConfigFile

log = logging.getLogger(__name__)


def run(config: ConfigFile) -> None:
    """Run the daemon, until SIGTERM or Ctrl-C. SIGHUP reloads models and settings."""
    stopping, reloading = Event(), Event()
    _on(signal.SIGTERM, stopping.set)
    _on(signal.SIGINT, stopping.set)
    _on(signal.SIGHUP, reloading.set)
    faulthandler.enable()  # A watchdog's SIGABRT then shows where each thread was.

    from linescan.daemon.daemon import Daemon
    from linescan.settings.file import load_settings

    settings = load_settings(config)
    start_logging(as_json=settings.log == "json")
    with Daemon(settings, stopping) as daemon:
        daemon.reload_when(reloading, partial(load_settings, config))
        daemon.wait()
    log.info("stopped")


def _on(number: int, action: Callable[[], None]) -> None:
    # From another thread, since this one may hold the event's lock when the signal comes.
    signal.signal(number, lambda *_: Thread(target=action).start())
