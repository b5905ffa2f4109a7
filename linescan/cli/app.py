"""The `linescan` command. A user's mistake ends in one line, never a traceback."""

import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from linescan.cli.bridge import bridge
from linescan.cli.calibrate import CalibrateCommand, calibrate
from linescan.cli.check import check
from linescan.cli.compare import compare
from linescan.cli.demo import demo
from linescan.cli.evaluate import evaluate
from linescan.cli.events import events
from linescan.cli.import_model import import_model
from linescan.cli.inspect import inspect
from linescan.cli.keys import keys
from linescan.cli.logs import start_logging
from linescan.cli.report import report
from linescan.cli.run import run
from linescan.cli.send import send
from linescan.cli.serve import serve
from linescan.cli.train import train
from linescan.core.errors import LinescanError, SettingsError

BAD_SETTINGS = 78  # EX_CONFIG, after which systemd does not try again.

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
COMMANDS: list[Callable[..., None]] = [demo, run, check, keys, bridge, send, inspect]
COMMANDS += [events, report, serve, compare, train, evaluate]
for command in COMMANDS:
    app.command()(command)
app.command("import")(import_model)
app.command(cls=CalibrateCommand)(calibrate)

log = logging.getLogger("linescan")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Inspect rail and steel strip, as a line camera sees it."""
    if version:
        from importlib import metadata

        print("linescan", metadata.version("linescan"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> None:
    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.exit(_exit_status())


def _exit_status() -> int:
    try:
        status = app(standalone_mode=False, prog_name="linescan")
        sys.stdout.flush()
    except typer.TyperException as error:
        log.error("%s", " ".join(error.format_message().split()))
        return error.exit_code
    except typer.Abort:
        return 130
    except LinescanError as error:
        log.error("%s", error)
        return BAD_SETTINGS if isinstance(error, SettingsError) else 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            log.error("%s", error)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits.
        return 1
    return status if isinstance(status, int) else 0
