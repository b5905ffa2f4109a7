"""`linescan serve`: the console on a store, without cameras."""

import logging
import signal
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from linescan.core.errors import InputError, SettingsError

if TYPE_CHECKING:
    from linescan.settings.schema import HttpSettings

OptionalConfig = Annotated[
    Path | None, Option("--config", "-c", metavar="FILE", help="The settings file.")
]

log = logging.getLogger(__name__)


def serve(
    store: Annotated[
        Path | None, Argument(help="A state_dir, or its events.sqlite. By default the settings'.")
    ] = None,
    config: OptionalConfig = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="By default 127.0.0.1:9478, or the settings'.")
    ] = None,
) -> None:
    """Open the console on a store, such as one copied from a train, until Ctrl-C."""
    from pydantic import ValidationError

    from linescan.console.app import console
    from linescan.daemon.http import access_of, serving
    from linescan.daemon.store_only import StoreOnly
    from linescan.settings.schema import HttpSettings
    from linescan.store.view import StoreView
    from linescan.threads.health import Health
    from linescan.threads.supervisor import Supervisor

    state_dir, http, codes = locate(store, config)
    if listen:
        try:
            http = HttpSettings.model_validate(dict(http) | {"listen": listen})
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise SettingsError(f"--listen: {cause}") from None
    StoreView(state_dir).close()  # A damaged store is better refused now.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app, stopping = console(state_dir, StoreOnly(state_dir, codes), access_of(http)), Event()
    with serving(http, app, Supervisor(Health(), stopping)) as url:
        log.info("console at %s/", url)
        with suppress(KeyboardInterrupt):
            stopping.wait()
        stopping.set()


def locate(store: Path | None, config: Path | None) -> tuple[Path, HttpSettings, dict[str, str]]:
    """Give the store's folder, and what the settings, if any, say of access and codes."""
    from linescan.files.plant_tables import read_codes
    from linescan.settings.file import load_settings
    from linescan.settings.schema import HttpSettings
    from linescan.store.reader import FILE_NAME

    settings = load_settings(config) if config else None
    if (folder := store or (settings.state_dir if settings else None)) is None:
        raise InputError("give the folder of a store, or --config")
    folder = folder.parent if folder.name == FILE_NAME else folder
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"{folder} is not a folder with a store, {FILE_NAME}, in it")
    codes = read_codes(settings.codes) if settings and settings.codes else {}
    return folder, settings.http if settings else HttpSettings(), codes
