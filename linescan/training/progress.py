"""Show how far long work has come, on standard error."""

import logging
import time
from collections.abc import Collection, Iterator

from rich.console import Console
from rich.progress import track

LOG_EVERY_SECONDS = 30

log = logging.getLogger(__name__)


def progress[Item](items: Collection[Item], title: str) -> Iterator[Item]:
    """Draw a bar on a terminal. Elsewhere, log a line now and then."""
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, title, console=console, transient=True)
        return
    logged = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - logged > LOG_EVERY_SECONDS:
            log.info("%s: %d of %d", title, done, len(items))
            logged = time.monotonic()
        yield item
