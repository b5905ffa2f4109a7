"""Commands spell their choices out, since importing the owners would slow `--help`."""

from typing import get_args

import pytest
from typer.main import get_command

from linescan.acquire.transport.receiver import Pattern
from linescan.acquire.wire.messages import Protocol
from linescan.cli.app import app
from linescan.core.camera import SurfaceChoice
from linescan.core.events import Decide
from linescan.export.events import Format
from linescan.inference.engine import BackendChoice
from linescan.store.query import TYPES


@pytest.mark.parametrize(
    ("command", "option", "known"),
    [
        ("inspect", "--backend", get_args(BackendChoice)),
        ("inspect", "--decide", get_args(Decide)),
        ("inspect", "--surface", get_args(SurfaceChoice)),
        ("inspect", "--format", get_args(Format)),
        ("evaluate", "--backend", get_args(BackendChoice)),
        ("evaluate", "--surface", get_args(SurfaceChoice)),
        ("events", "--type", TYPES),
        ("calibrate", "--protocol", get_args(Protocol)),
        ("calibrate", "--socket", get_args(Pattern)),
    ],
)
def test_an_option_offers_what_its_owner_knows(command, option, known):
    [found] = (each for each in get_command(app).commands[command].params if option in each.opts)
    assert set(get_args(found.type_descriptor.annotation)) == set(known)
