"""Options that several commands share. It imports nothing heavy, so that help is quick."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

ConfigFile = Annotated[Path, Option("--config", "-c", metavar="FILE", help="The settings file.")]
Sources = Annotated[list[Path], Argument(help="Image files, recordings, or folders of them.")]
Endpoint = Annotated[
    str, Option(metavar="ENDPOINT", help="Where the daemon listens, such as tcp://127.0.0.1:5555.")
]
Bits = Annotated[int | None, Option(min=8, max=16, help="Significant bits of 16-bit pictures.")]
CleanClasses = Annotated[
    list[str] | None, Option(help="A folder or a label that is no defect. May be repeated.")
]
AssumeClean = Annotated[
    bool, Option("--assume-clean", help="Count pictures without labels as clean.")
]
FormatOption = Annotated[
    Literal["jsonl", "csv", "geojson", "table"] | None,
    Option("--format", help="By default a table on a terminal, and JSON Lines elsewhere."),
]
