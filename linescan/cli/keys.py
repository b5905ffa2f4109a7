"""`linescan keys`: make CurveZMQ keys."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

KeyFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="This sender's .key_secret file, made by `linescan keys`."),
]


def keys(
    folder: Annotated[Path, Argument(help="The folder that the setting `keys` will name.")],
    peers: Annotated[list[str], Argument(help="A name for each sender or subscriber to admit.")],
) -> None:
    """Make keys that let senders and subscribers reach the daemon over a network."""
    from linescan.acquire.transport.keys import make_keys

    for path in make_keys(folder, peers):
        print(f"Move {path} to the machine of {path.stem}")
    print(f'Set keys = "{folder.absolute()}" for the camera, or under [publish]')
