"""`linescan events`: read the store."""

import logging
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from linescan.cli.options import Config, Format
from linescan.core.errors import InputError, StoreError
from linescan.core.times import time_text

if TYPE_CHECKING:
    from linescan.core.events import Event
    from linescan.store.reader import StoreReader

Time = Annotated[
    str | None, Option(metavar="TIME", help="Such as 2027-01-31T06:00; UTC unless it says.")
]

log = logging.getLogger(__name__)


def events(
    config: Config,
    kind: Annotated[
        Literal["defect", "gap", "piece", "periodic", "storm", "surface"] | None, Option("--type")
    ] = None,
    camera: str | None = None,
    piece: str | None = None,
    label: Annotated[str | None, Option("--class")] = None,
    min_score: Annotated[float | None, Option(min=0, max=1)] = None,
    since: Time = None,
    until: Time = None,
    from_m: Annotated[
        float | None, Option(help="Chainage or, with no track, from the head.")
    ] = None,
    to_m: float | None = None,
    after: Annotated[
        int | None, Option(metavar="SEQ", min=0, max=2**63 - 1, help="Only records after this.")
    ] = None,
    revisions: Annotated[
        bool, Option("--revisions", help="Every revision, not only the final ones.")
    ] = False,
    pictures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save each defect's picture here, as ID.png.")
    ] = None,
    style: Format = None,
) -> None:
    """Print stored events, whether or not the daemon runs."""
    from linescan.export.events import write_events
    from linescan.files.plant_tables import read_codes
    from linescan.settings.file import load_settings
    from linescan.store.query import Query
    from linescan.store.reader import FILE_NAME, StoreReader

    settings = load_settings(config)
    state_dir, codes = settings.state_dir, settings.codes and read_codes(settings.codes)
    query = Query(
        type=kind,
        camera=camera,
        piece=piece,
        label=label,
        min_score=min_score,
        since=_stored_time("--since", since),
        until=_stored_time("--until", until),
        from_m=from_m,
        to_m=to_m,
        after=after,
        every_revision=revisions,
    )
    if not (state_dir / FILE_NAME).exists():
        log.warning("%s holds no store: the daemon has not run with these settings", state_dir)
        return
    with StoreReader(state_dir) as store:
        found = store.events(query)
        if (first := next(found, None)) is None and after is None:
            log.info("no stored event matches; names must match exactly, in case too")
        found = chain([first] if first else [], found)
        found = _saving(found, store, pictures) if pictures else found
        write_events(found, sys.stdout, style, codes or None)
    if store.damaged:
        raise StoreError(f"{len(store.damaged)} damaged records were passed over")


def _saving(found: Iterable[Event], store: StoreReader, folder: Path) -> Iterator[Event]:
    folder.mkdir(parents=True, exist_ok=True)
    for event in found:
        if png := store.picture(event.id):
            (folder / f"{event.id}.png").write_bytes(png)
        yield event


def _stored_time(option: str, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        return time_text(datetime.fromisoformat(text))
    except ValueError, OverflowError:
        raise InputError(f"{option} is {text!r}; give a time such as 2027-01-31T06:00") from None
