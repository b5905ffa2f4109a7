"""`linescan report`: one page about one piece."""

import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from linescan.cli.serve import OptionalConfig, locate
from linescan.core.errors import InputError

log = logging.getLogger(__name__)


def report(
    piece: Annotated[str, Argument(help="A piece's name, or the id of its `piece` event.")],
    config: OptionalConfig = None,
    store: Annotated[
        Path | None, Option(metavar="FOLDER", help="A copied state_dir, in place of the settings'.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="By default PIECE.html on a terminal, else standard output."),
    ] = None,
) -> None:
    """Write a piece's report: one printable HTML page with its map, verdict and worst defects."""
    from linescan.export.report import file_name, report
    from linescan.files.atomic import write_atomically
    from linescan.store.pieces import named, piece_summary
    from linescan.store.view import StoreView

    state_dir, _, codes = locate(store, config)
    with StoreView(state_dir) as view:
        namesakes = named(view, piece)
        found = piece_summary(view, namesakes[0].id if namesakes else piece)
        if found is None:
            latest = {each.piece: 0 for each in view.pieces(None, None, None, 5).items}
            known = ", ".join(map(repr, filter(None, latest)))
            raise InputError(
                f"there is no piece {piece!r}" + f"; the latest: {known}" * bool(known)
            )
        shown = {each.id for each in found.views}
        if earlier := [each.id for each in namesakes if each.id not in shown]:
            log.warning(
                "this is the latest piece of that name; for the one before, give %s", earlier[0]
            )
        page = report(view, found, codes)
    if out is None and not sys.stdout.isatty():
        sys.stdout.write(page)
        return
    out = out or Path(file_name(found.name, "html"))
    try:
        write_atomically(out, page.encode())
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from error
    log.info("Wrote %s", out)
