"""`linescan demo`: a simulated camera, and the real daemon."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option


def demo(
    scene: Annotated[
        Literal["rail", "mill"], Option(help="A rail with cavities, or two coils and a bad roll.")
    ] = "rail",
    seed: Annotated[int, Option(min=0, help="Another seed gives other steel.")] = 1,
    metres: Annotated[
        float | None, Option(min=0.1, max=100, help="By default 2 of rail, or 16 of each coil.")
    ] = None,
    picture: Annotated[
        Path | None,
        Option(metavar="FILE.png", help="Draw the start of the rail or marked coil, with events."),
    ] = None,
    stay: Annotated[
        bool | None,
        Option(help="Play on, for the console, until Ctrl-C. The default on a terminal."),
    ] = None,
) -> None:
    """Send simulated steel through the real daemon, and show what was planted and found."""
    from linescan.demo import mill, rail

    stay = sys.stdin.isatty() and sys.stdout.isatty() if stay is None else stay
    {"rail": rail.demonstrate, "mill": mill.demonstrate}[scene](seed, metres, picture, stay=stay)
